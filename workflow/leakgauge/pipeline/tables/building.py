"""Build all six tables from the planned shards, with one sweep in memory at a time."""

import math
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from leakgauge.core import Array
from leakgauge.pipeline.jobs.cache import load_arrays
from leakgauge.pipeline.jobs.orders import Job, replicate_range
from leakgauge.pipeline.tables import schema
from leakgauge.pipeline.tables.curves import STATUS_NAMES, Curve
from leakgauge.pipeline.tables.exponents import Point, exponent_rows
from leakgauge.pipeline.tables.intervals import half_width, mean_of_known
from leakgauge.pipeline.tables.writing import Block, Row, TableSet, make_schema
from leakgauge.pipeline.trials.replicates import unpack_type

GROWING_NORMS = ("spectral_norm", "off_diagonal_norm", "least_singular_value", "max_row_norm")
PER_VARIANT = ("unit_mu", "spectrum", "entropy")
ONCE = ("rows", "record_mu", "record_cell", "secret_type", "prior_values")


class TableBuilder:
    def __init__(self, job: Job) -> None:
        self._outline = job.settings
        self._paths = defaultdict(list)
        for stage in job.inputs:
            for path in job.paths(stage):
                self._paths[path.name.partition(".")[0]].append(path)
        self._summary: list[Block] = []
        self._thresholds: list[Row] = []
        self._points: list[Point] = []

    def write(self, archive: zipfile.ZipFile) -> None:
        tables, sweeps = TableSet(archive, self._outline["provenance"]), self._outline["trials"]
        spectra = [cell["columns"] for cell in self._outline["spectra"]]
        released = [part for sweep in sweeps for part in (sweep["columns"], *sweep["variants"])]
        attacks = [attack["columns"] for sweep in sweeps for attack in sweep["attacks"]]
        levels = [{"noise_scale": 0.0}, *(level for sweep in sweeps for level in sweep["levels"])]
        cells = released + attacks + levels
        tables.write("spectra", make_schema(spectra, schema.SPECTRA), self._spectra())
        tables.write("trials", make_schema(cells, schema.TRIALS), self._trials())
        tables.write("summary", make_schema(cells, schema.SUMMARY), self._summary)
        tables.write("records", make_schema(released + levels, schema.RECORDS), self._records())
        curves = make_schema(released + attacks, schema.THRESHOLDS)
        tables.write_rows("thresholds", curves, self._thresholds)
        settings = [{k: v for k, v in row.items() if k not in schema.SPECTRA} for row in spectra]
        series = make_schema(settings + released + attacks, schema.EXPONENTS)
        tables.write_rows("exponents", series, list(exponent_rows(self._points)))

    def _load(self, key: str, replicates: int) -> dict[str, Array]:
        """A task's shards joined, without the replicates that this experiment did not ask for."""
        wanted = [p for p in self._paths[key] if replicate_range(p.stem).start < replicates]
        shards = [load_arrays(path) for path in wanted]
        once = {name: array for name, array in shards[0].items() if name in ONCE}
        joined = {n: np.concatenate([s[n] for s in shards]) for n in shards[0] if n not in ONCE}
        keep = joined["replicate"] < replicates
        return once | {n: v if n in PER_VARIANT else v[keep] for n, v in joined.items()}

    def _spectra(self) -> Iterator[Block]:
        for cell in self._outline["spectra"]:
            arrays = self._load(cell["shards"], cell["replicates"])
            columns = cell["columns"] | {"series": cell["series"]}
            for name in GROWING_NORMS:
                if (mean := float(mean_of_known(arrays[name]))) > 0:
                    margin = float(half_width(arrays[name] / mean))
                    self._points.append(Point(columns, cell["tied"], name, mean, margin))
            own = arrays | {"status": STATUS_NAMES[arrays["status"]]}
            yield [columns], np.zeros(cell["replicates"], dtype=int), own

    def _trials(self) -> Iterator[Block]:
        """Streams the trials, and gathers their summaries and thresholds on the way."""
        for sweep in self._outline["trials"]:
            count, variants = sweep["replicates"], sweep["variants"]
            assessed = self._load(sweep["shards"], count)
            limits = [assessed.pop(name) for name in PER_VARIANT]
            scored = [(a["columns"], self._load(a["shards"], count)) for a in sweep["attacks"]]
            for variant, columns in enumerate(variants):
                chosen = np.flatnonzero(assessed["variant"] == variant).reshape(count, -1).T
                curve = Curve(
                    sweep,
                    sweep["columns"] | columns,
                    _arranged(assessed, chosen),
                    unpack_type(assessed["secret_type"]),
                    assessed.get("prior_values"),
                    *(rows[variant :: len(variants)][:count] for rows in limits),
                )
                summaries = []
                for attack, arrays in scored:
                    own = _arranged(arrays, chosen)
                    yield from curve.trial_blocks(attack, own)
                    summaries.append((attack, curve.summary(attack, own)))
                    cells = curve.cells(attack)
                    self._summary.append((cells, np.arange(len(cells)), summaries[-1][1]))
                for row in curve.thresholds(summaries):
                    self._add_threshold(row, sweep["tied"])

    def _add_threshold(self, row: Row, tied: list[str]) -> None:
        self._thresholds.append(row)
        low, high = row["threshold_low"], row["threshold_high"]
        # Failed trials could bias a threshold, and the exponent would hide its flag.
        if row["threshold"] and row["status"] != "attack_failed":
            margin = math.log(high / low) / 2 if high and low > 0 else math.nan
            self._points.append(Point(row, tied, "threshold", row["threshold"], margin))

    def _records(self) -> Iterator[Block]:
        for sweep in self._outline["trials"]:
            if sweep["columns"].get("dataset_shuffle") is None:
                continue
            first = self._load(sweep["shards"], 1)
            for (variant, level, scale), mu in zip(
                first["record_cell"], first["record_mu"], strict=True
            ):
                cell = (
                    sweep["columns"] | sweep["variants"][int(variant)] | sweep["levels"][int(level)]
                )
                own = {"row": first["rows"], "mu": mu}
                yield [cell | {"noise_scale": scale}], np.zeros(len(mu), dtype=int), own


def _arranged(arrays: Mapping[str, Any], chosen: Array) -> dict[str, Array]:
    return {name: values[chosen] for name, values in arrays.items() if name not in ONCE}
