"""What a study asks of its plots. A column that the tables will lack is refused before any job."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from leakgauge.core import Settings, suggest
from leakgauge.pipeline.study.fields import refuse
from leakgauge.pipeline.tables.schema import SPECTRA, SUMMARY, THRESHOLDS


class Plot(Settings):
    """Columns of the result tables. What is left out is chosen from the experiment's axes."""

    x: str | None = None
    y: str | None = None
    hue: str | None = Field(None, description="One colour for each value.")
    col: str | None = Field(None, description="One panel for each value.")
    title: str | None = Field(None, description="In place of the title that states the finding.")

    @property
    def columns(self) -> dict[str, str]:
        """The columns that it names, by key."""
        return {key: name for key in ("x", "y", "hue", "col") if (name := getattr(self, key))}


def check_plots(plots: Mapping[str, Plot], outline: Mapping[str, Any]) -> None:
    """`plots` holds each experiment's, and `outline` the planned cells of each section."""
    for section in ("spectra", "trials"):
        settings: dict[str, set[str]] = {}
        for cell in outline[section]:
            attacks = [attack["columns"] for attack in cell.get("attacks", [])]
            names = settings.setdefault(cell["columns"]["experiment"], {"series"})
            names.update(cell["columns"], *cell.get("variants", []), *attacks)
        for name, names in settings.items():
            known = names | _measures(section, plots[name].y)
            for key, column in plots[name].columns.items():
                if column not in known:
                    place = (section, name, "plot", key)
                    raise refuse(place, f"there is no column {column!r}. {suggest(column, known)}")


def _measures(section: str, y: str | None) -> set[str]:
    """The columns, beyond the parts' settings, of the table that holds y."""
    if section == "spectra":
        return set(SPECTRA)
    if y in THRESHOLDS:
        return set(THRESHOLDS)
    return {"noise_scale", "noise_epsilon", "noise_formula", *SUMMARY}
