"""The audit from Python."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leakgauge.commands.audit.models import model_release
from leakgauge.commands.audit.request import Request
from leakgauge.commands.audit.running import run_audit
from leakgauge.core import LeakgaugeError
from leakgauge.files.tables import TableOptions
from leakgauge.pipeline.jobs.atomic import atomic_file
from leakgauge.pipeline.jobs.layout import cache_folder
from leakgauge.pipeline.study.fields import check_keys
from leakgauge.reports.verdict import Verdict

if TYPE_CHECKING:
    import pandas as pd


def audit_table(
    table: pd.DataFrame | str | os.PathLike[str],
    secret: str,
    *,
    model: Any = None,
    release: str | Mapping[str, Any] | None = None,
    released: str | os.PathLike[str] | None = None,
    noise: str | None = None,
    scale: float | None = None,
    epsilon: float | None = None,
    fail_above: float | None = None,
    max_exposed: int | None = None,
    name: str | None = None,
    cores: int | None = None,
    **options: Any,
) -> Verdict:
    """Do what `leakgauge audit` does, in the current folder, and return the verdict.

    `model` is a fitted scikit-learn `KernelRidge`, or a pipeline that ends in one, whose
    `dual_coef_` is to be published. `options` say how to read the table, as in `positive="yes"`.
    A DataFrame's rows are numbered from 1, and a named index is a column. It is copied, like the
    coefficients, to results/.cache/inputs/, for its owner only. Bad input raises `LeakgaugeError`.
    """
    check_keys(options, TableOptions, ())
    options = {"secret": secret} | {key: _plain(value) for key, value in options.items()}
    if isinstance(table, str | os.PathLike):
        path = Path(table)
    else:
        path, name = _keep(_parquet(table), "parquet"), name or "audit-dataframe"
    settings = {"kind": release} if isinstance(release, str) else release and dict(release)
    if model is not None:
        if release is not None or released is not None:
            raise LeakgaugeError("`model` is the release. Remove `release` and `released`.")
        options, settings, coefficients = model_release(model, path, options)
        released = _keep("\n".join(["estimate", *map(repr, coefficients), ""]).encode(), "csv")
    request = Request(
        table=path,
        options=options,
        release=_plain(settings) or None,
        released=None if released is None else Path(released),
        noise=noise,
        scale=_plain(scale),
        epsilon=_plain(epsilon),
        fail_above=_plain(fail_above),
        max_exposed=_plain(max_exposed),
        name=name,
        cores=cores,
    )
    return run_audit(request)


def _plain(value: Any) -> Any:
    """NumPy's and pandas' numbers and lists as Python's own, which YAML can hold."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _parquet(frame: Any) -> bytes:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise LeakgaugeError("`table` must be a pandas DataFrame or the path of a file.")
    # A named index is a column, unless `set_index(drop=False)` kept that column too.
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = (frame.reset_index(named) if named else frame).rename(columns=str)
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise LeakgaugeError(f"the DataFrame has two columns named {twice!r}. Rename one.")
    # Parquet cannot hold a column of mixed types, and labels are read from their text anyway.
    loose = [name for name, kind in frame.dtypes.items() if str(kind) in ("object", "category")]
    return frame.astype(dict.fromkeys(loose, "string")).to_parquet(index=False)


def _keep(content: bytes, suffix: str) -> Path:
    path = cache_folder("inputs") / f"{hashlib.sha256(content).hexdigest()[:16]}.{suffix}"
    with atomic_file(path, private=True) as file:
        file.write(content)
    return path
