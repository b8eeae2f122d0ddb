"""A study's plots as named files, with the index from which the report shows them."""

import hashlib
import json
import re
import traceback
from collections.abc import Iterator, Mapping

from leakgauge.pipeline.jobs.parquet import Results
from leakgauge.reports.plots.chart import Chart, Panel
from leakgauge.reports.plots.choosing import charts_of
from leakgauge.reports.plots.drawing import render
from leakgauge.reports.plots.grouping import Request

PLAIN_NAME = re.compile(r"\w([\w.+-]{0,78}\w)?", re.ASCII)


def plot_files(results: Results, plots: Mapping[str, Mapping[str, str | None]]) -> dict[str, bytes]:
    """`plots` gives each experiment's `plot` settings, in the order of the index."""
    files: dict[str, bytes] = {}
    index = []
    # Main plots are named first, so that an experiment called `a-utility` keeps its name.
    taken: set[str] = set()
    stems = {name: _free_stem(name, taken) for name in plots}
    for name, settings in plots.items():
        for ending, chart, formats in _drawn(results, name, Request(**settings)):
            stem = _free_stem(stems[name] + ending, taken) if ending else stems[name]
            files |= {f"plots/{stem}.{kind}": content for kind, content in formats.items()}
            entry = {"experiment": name, "file": f"plots/{stem}.png"}
            index.append(entry | {"title": chart.title, "caption": chart.caption})
    return files | {"plots/index.json": json.dumps(index, indent=1).encode()}


def _drawn(
    results: Results, name: str, request: Request
) -> Iterator[tuple[str, Chart, dict[str, bytes]]]:
    missing = ""
    try:
        for ending, chart in charts_of(results, name, request):
            missing = ending
            yield ending, chart, render(chart)
            missing = "-utility"
    except Exception as error:
        # The tables may have taken hours. A picture that fails must not withhold them.
        traceback.print_exc()
        caption = f"The tables are complete. The cause was {type(error).__name__}: {error}"
        chart = Chart("This plot could not be drawn", caption, [Panel("", "", "")])
        yield missing, chart, render(chart)


def _free_stem(name: str, taken: set[str]) -> str:
    """The name itself if it is plain and unused, even where file names ignore case."""
    stem = name
    while not PLAIN_NAME.fullmatch(stem) or stem.casefold() in taken:
        mark = hashlib.sha256(stem.encode(errors="backslashreplace")).hexdigest()[:8]
        stem = "-".join([*re.findall(r"\w+", name[:40], re.ASCII), mark])
    taken.add(stem.casefold())
    return stem
