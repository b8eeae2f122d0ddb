"""Measure how much noise a release needs before its secret column cannot be rebuilt."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from leakgauge.commands.audit.api import audit_table
    from leakgauge.commands.check import check_outputs
    from leakgauge.commands.protect import protect_outputs
    from leakgauge.core import LeakgaugeError
    from leakgauge.methods.custom import CustomAttack as Attack
    from leakgauge.methods.custom import CustomDataset as Dataset
    from leakgauge.methods.custom import CustomKernel as Kernel
    from leakgauge.methods.custom import CustomNoise as Noise
    from leakgauge.methods.custom import CustomRelease as Release
    from leakgauge.pipeline.jobs.running import SNAKEFILE
    from leakgauge.reports.decision import Decision
    from leakgauge.reports.verdict import Verdict

__all__ = [
    "SNAKEFILE",
    "Attack",
    "Dataset",
    "Decision",
    "Kernel",
    "LeakgaugeError",
    "Noise",
    "Release",
    "Verdict",
    "audit_table",
    "check_outputs",
    "protect_outputs",
]

# Every job imports this file, so it loads nothing until a name is used.
_HOMES = {
    "SNAKEFILE": "pipeline.jobs.running",
    "Decision": "reports.decision",
    "check_outputs": "commands.check",
    "protect_outputs": "commands.protect",
    "LeakgaugeError": "core",
    "Verdict": "reports.verdict",
    "audit_table": "commands.audit.api",
}
_PLUGIN_BASES = ("Attack", "Dataset", "Kernel", "Noise", "Release")


def __getattr__(name: str) -> Any:
    if name in _PLUGIN_BASES:
        return getattr(import_module(f"{__name__}.methods.custom"), f"Custom{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
