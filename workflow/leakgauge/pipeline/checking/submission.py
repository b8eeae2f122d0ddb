"""A table and the files that are to be released from it, each understood or accounted for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

import yaml

from leakgauge.core import Data, LeakgaugeError, Output, Stream, suggest
from leakgauge.files.outputs.folders import Listed, list_outputs
from leakgauge.files.tables import Reading, about, read_cells
from leakgauge.methods.datasets.real import Table
from leakgauge.methods.datasets.records import build
from leakgauge.methods.noise import DEFAULT_DELTA, Noise, NoNoise, Rounding
from leakgauge.methods.releases import Channel, Mechanism
from leakgauge.methods.releases.released import understand
from leakgauge.methods.releases.released.base import Case, NotUnderstood, Released
from leakgauge.pipeline.study.fields import validated
from leakgauge.pipeline.study.study_file import load_yaml

State = Literal["read", "unrelated", "not_understood", "skipped", "record"]
# A manifest's words for the settings of a released file.
MANIFEST_KEYS = {"filter": "where", "model": "loss"}


@dataclass(frozen=True)
class Entry:
    """One submitted file, and what became of it."""

    file: Listed
    state: State
    note: str = ""
    """Why it was not read."""
    manifest: str = ""
    """The manifest's line that would settle it, where it was not understood."""
    releases: tuple[Released, ...] = ()
    channels: tuple[Channel, ...] = ()
    """One for each release. A channel's `factor` is its noise scale."""
    outputs: tuple[Output, ...] = ()
    """Each channel's numbers, once they were checked against the table."""

    @property
    def name(self) -> str:
        return self.file.name


@dataclass(frozen=True)
class Submission:
    data: Data
    reading: Reading
    spellings: Sequence[str]
    """Each record's secret, as the table writes it."""
    entries: list[Entry] = field(default_factory=list)


def read_submission(
    table: Table, outputs: Sequence[Path], manifest: Path | None = None, skip: Sequence[str] = ()
) -> Submission:
    """Understand every file, and confirm its numbers by recomputing them from the table.

    `skip` and the manifest's keys are names, paths or patterns such as `cohort_*.csv`.
    """
    files = list_outputs(outputs)
    stated = load_yaml(manifest) if manifest else {}
    for option, patterns in (("--skip", skip), (str(manifest), stated)):
        for pattern in patterns:
            if not any(_matches(pattern, file) for file in files):
                cure = suggest(pattern, [file.name for file in files if not file.record][:50])
                raise LeakgaugeError(f"{option}: no output is named {pattern!r}. {cure}")

    submission = _read_table(table)
    filters: list[str] = []
    for file in files:
        if any(_matches(pattern, file) for pattern in skip):
            entry = Entry(file, "skipped")
        elif file.record or (manifest and _is(file, manifest)):
            entry = Entry(file, "record")
        elif _is(file, table.path):
            entry = Entry(file, "not_understood", "it is the table itself, secrets and all")
        else:
            with about(f"{manifest}: {file.name}"):
                settings, noise = _declared(file, stated)
            hints = file.hints | {"where": list(dict.fromkeys(filters))}
            level = noise.level()
            scale = float(level[1]) if level[0] == "scale" else math.nan
            case = Case(submission.data, submission.reading, noise, scale, settings, hints)
            entry = _entry(file, case)
            filters += [release.where for release in entry.releases if release.where]
        submission.entries.append(entry)
    return submission


def _read_table(table: Table) -> Submission:
    cells = read_cells(table.path, table)
    with about(table.path.name):
        data, reading = build(cells, table)
        # An output may well be by a column of many small groups, such as an area code.
        if groups := [c.name for c in reading.columns if c.repeats and c.role != "ignored"]:
            kept = tuple(dict.fromkeys([*reading.names("public"), *groups]))
            data, reading = build(cells, table.model_copy(update={"public": kept}))
    written = dict(zip(cells.rows.tolist(), cells.column(table.secret).cells, strict=True))
    assert data.rows is not None
    return Submission(data, reading, [written[row] for row in data.rows.tolist()])


def _matches(pattern: str, file: Listed) -> bool:
    names = file.name, file.path.name, file.path.as_posix()
    inside = Path(pattern).exists() and file.path.resolve().is_relative_to(Path(pattern).resolve())
    return inside or any(name == pattern or fnmatchcase(name, pattern) for name in names)


def _is(file: Listed, path: Path) -> bool:
    return file.path.is_file() and file.path.samefile(path)


def _declared(file: Listed, manifest: Mapping[str, Any]) -> tuple[dict[str, Any], Noise]:
    """The file's settings and noise. A later line of the manifest is laid over an earlier one."""
    settings: dict[str, Any] = {}
    for pattern, given in manifest.items():
        if _matches(pattern, file):
            if not isinstance(given, dict):
                raise LeakgaugeError("expected keys and values, as in {filter: age < 20}.")
            settings |= {MANIFEST_KEYS.get(key) or key: value for key, value in given.items()}
    known = {key for kind in Released.kinds().values() for key in kind.model_fields}
    known = (known | {"noise", *MANIFEST_KEYS}) - {"path", "simulate"}
    for key in settings.keys() - known:
        raise LeakgaugeError(f"unknown key {key!r}. {suggest(key, known)}")

    given = settings.pop("noise", None)
    if given is None:
        return settings, Rounding(scale=file.rounding) if file.rounding else NoNoise()
    noise = validated(Noise, given, ("noise",))  # type: ignore[type-abstract]
    if noise.level()[1] == "auto" or noise.tail_power is None:
        raise LeakgaugeError(
            "say which noise was added and how much, as in `noise: {kind: laplace, scale: 2}`."
        )
    return settings, noise


def _entry(file: Listed, case: Case) -> Entry:
    try:
        releases = understand(file.path, case)
    except NotUnderstood as error:
        words = {setting: word for word, setting in MANIFEST_KEYS.items()}
        wanted = {words.get(key, key): value for key, value in error.manifest.items()}
        line = yaml.safe_dump(
            {file.name: wanted}, default_flow_style=None, allow_unicode=True, width=math.inf
        )
        cause = str(error).removeprefix(f"{file.path.name}: ").rstrip(".")
        return Entry(file, "not_understood", cause, line.strip() if wanted else "")

    data, stream = case.data, Stream.of("check")
    channels = [
        channel
        for release in releases
        for channel in release.channels(data.public, data.secret_type, case.noise, stream)
    ]
    scale = case.scale
    if channels and math.isnan(scale):  # The declared ε is that of the whole file.
        if (guarantee := Mechanism(channels).guarantee()) is None:
            cause = "its layout leaves no ε, so the noise must be declared by its scale"
            return Entry(file, "not_understood", cause)
        epsilon, delta = float(case.noise.level()[1]), getattr(case.noise, "delta", DEFAULT_DELTA)
        scale = guarantee.scale(epsilon, delta)
    channels = [replace(channel, factor=scale) for channel in channels]
    outputs = [channel.publish(data.secret, channel.draw(stream, 1), 1.0) for channel in channels]
    state: State = "read" if releases else "unrelated"
    return Entry(file, state, "", "", tuple(releases), tuple(channels), tuple(outputs))
