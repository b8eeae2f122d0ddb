"""The running totals of a study, held to its limits."""

from leakgauge.pipeline.study.config import Limits
from leakgauge.pipeline.study.costs import Cost, machine_memory
from leakgauge.pipeline.study.fields import Place, refuse

CURES = {
    "cells": "Shorten an axis",
    "trials": "Lower `replicates` or `draws`",
    "jobs": "Lower `replicates`, shorten an axis",
}


class Budget:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.memory = limits.memory_gb * 1e9 if limits.memory_gb else machine_memory()
        self.cells = self.trials = 0

    def check(self, what: str, count: float, place: Place) -> None:
        if count > (limit := getattr(self._limits, what)):
            raise refuse(
                place,
                f"this makes at least {count:,.0f} {what}, and the limit is {limit:,}."
                f" {CURES[what]}, or raise `limits.{what}`.",
            )

    def spend(self, cells: int, trials_each: int, place: Place) -> None:
        self.cells += cells
        self.trials += cells * trials_each
        self.check("cells", self.cells, place)
        self.check("trials", self.trials, place)

    def check_memory(self, cost: Cost, what: str, place: Place) -> None:
        if (needed := cost.bytes_for(1)) > self.memory:
            raise refuse(
                place,
                f"the {what} needs about {needed / 1e9:,.1f} GB, and the limit is"
                f" {self.memory / 1e9:,.1f} GB. Use fewer records (`n`, or `sample` for a table),"
                " a smaller release or another attack, or raise `limits.memory_gb` on a larger"
                " machine.",
            )
