"""A `plot` that names a column which its tables will not have is refused before any job."""

from typing import Any

from leakgauge.core import suggest
from leakgauge.pipeline.study.config import Study
from leakgauge.pipeline.study.fields import refuse
from leakgauge.pipeline.tables.schema import SPECTRA, SUMMARY, THRESHOLDS


def check_plots(study: Study, outline: dict[str, Any]) -> None:
    for section, experiments in (("spectra", study.spectra), ("trials", study.trials)):
        for name, experiment in experiments.items():
            chosen = experiment.plot.settings()
            wanted = {key: chosen[key] for key in ("x", "y", "hue", "col") if chosen[key]}
            if not wanted:
                continue
            known = {"series", *SPECTRA} if section == "spectra" else {"series"}
            for cell in outline[section]:
                if cell["columns"]["experiment"] == name:
                    known |= _settings_of(cell)
            if section == "trials" and wanted.get("y") in THRESHOLDS:
                known |= set(THRESHOLDS)
            elif section == "trials":
                known |= {"noise_scale", "noise_epsilon", "noise_formula", *SUMMARY}
            for key, column in wanted.items():
                if column not in known:
                    place = (section, name, "plot", key)
                    raise refuse(place, f"there is no column {column!r}. {suggest(column, known)}")


def _settings_of(cell: dict[str, Any]) -> set[str]:
    attacks = [attack["columns"] for attack in cell.get("attacks", [])]
    return {
        name for part in (cell["columns"], *cell.get("variants", []), *attacks) for name in part
    }
