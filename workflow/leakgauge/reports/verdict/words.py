"""Numbers, releases and noise in plain words. All of it is text, never markup."""

from pathlib import PurePath

from leakgauge.core import listed
from leakgauge.methods.attacker import Attacker
from leakgauge.methods.noise import Noise
from leakgauge.methods.releases.marginals import NO_BINS
from leakgauge.reports.verdict.cells import Row, secret_name, settings

RELEASES = {
    "kernel_ridge": "Kernel ridge coefficients",
    "regression": "Regression coefficients",
    "marginals": "Tables of counts",
    "released_kernel_ridge": "Kernel ridge coefficients",
    "released_regression": "Regression coefficients",
    "released_counts": "Counts",
    "released_files": "The numbers",
}
NOISES = {
    "gaussian": ("Gaussian noise", "of SD"),
    "optimal_gaussian": ("optimal correlated Gaussian noise", "of RMS"),
    "laplace": ("Laplace noise", "of scale"),
    "cell_key": ("cell key noise", "of SD"),
    "rounding": ("rounding", "to a step of"),
    "input_gaussian": ("Gaussian noise on the secret", "of SD"),
    "randomized_response": ("randomized response", "with flip probability"),
}
# Settings at these values would only lengthen a name.
USUAL = {"cells": ("positive",), "bins": (5, NO_BINS), "penalty": (0,)}
UNSAID = ("statistic",)
# The rest of a file's settings say only how it is laid out.
SAID_OF_FILES = ("part", "where", "weights", "loss", "penalty", "ridge", "kernel")


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e7 else f"{value:.3g}"


def share(value: float) -> str:
    """Never rounds up to 100%."""
    return "100%" if value >= 1 else f"{min(value, 0.999):.1%}".replace(".0%", "%")


def count(value: float) -> str:
    """A mean number of records. One that is not zero never shows as zero."""
    return f"{value:,.1f}".removesuffix(".0") if value >= 1 else f"{value:.2g}"


def majority_words(row: Row) -> str:
    """The best guess that ignores the record."""
    guess = {"binary": "the commoner value", "categorical": "the commonest class"}
    return f"guessing {guess.get(secret_name(row), 'one value for everybody')}"


def positive_words(row: Row) -> str:
    """Which records `exposed_positive` counts."""
    if secret_name(row) == "binary":
        return "with secret 1"
    if secret_name(row) == "continuous":
        return "away from the commonest value"
    return "in a sensitive class" if "dataset_sensitive" in row else "outside the commonest class"


def attacker_of(row: Row) -> Attacker:
    return Attacker(
        **{k.removeprefix("attacker_"): v for k, v in settings(row, "attacker").items()}
    )


def noise_words(kind: str, scale: float | None = None, units: str = "") -> str:
    """`units` are those of the release, in which alone the scale holds."""
    if kind == "none" or scale == 0:
        return "no noise"
    name, unit = NOISES.get(kind, (f"{kind} noise", "of scale"))
    law = Noise.kinds().get(kind)
    # Correlated noise may fall on the sums behind a model, and its RMS is no recipe anyway.
    where = f" on {units}" if units and not (law and (law.on_secret or law.correlated)) else ""
    return name if scale is None else f"{name} {unit} {number(scale)}{where}"


def guarantee_words(epsilon: float, delta: float) -> str:
    return f"ε = {number(epsilon)}" + (f" at δ = {delta:g}" if delta else "")


def release_words(row: Row) -> str:
    name = RELEASES.get(row["release"]) or str(row["release"])
    if row.get("release_statistic") == "mean" or secret_name(row) == "continuous":
        name = name.replace("of counts", f"of {row.get('release_statistic', 'sum')}s")
    named = settings(row, "kernel", "release")
    if files := files_of(row):
        name += f" in {listed(files, 4)}"
        named = {
            k: v for k, v in named.items() if k.removeprefix("release_").startswith(SAID_OF_FILES)
        }
    return name + _details(named, "release")


def files_of(row: Row) -> list[str]:
    """The names of the files of a release that was computed elsewhere."""
    paths = [v for k, v in settings(row, "release").items() if k.endswith("_path")]
    return list(dict.fromkeys(PurePath(path).name for path in paths))


def dataset_words(row: Row) -> str:
    name = PurePath(row["dataset_path"]).name if "dataset_path" in row else row["dataset"]
    shuffled = ", secret shuffled" if row.get("dataset_shuffle") else ""
    planted = f", {share(row['dataset_plant'])} planted" if "dataset_plant" in row else ""
    typed = f", {secret_name(row)} secret" * (secret_name(row) != "binary")
    return f"{name} (n = {row['n']:,}, d = {row['d']:,}{typed}{shuffled}{planted})"


def kernel_words(row: Row) -> str:
    return f"{row['kernel']} kernel" + _details(settings(row, "kernel"), "kernel")


def _details(columns: Row, kind: str) -> str:
    details = []
    for column, value in columns.items():
        key = column.removeprefix("release_").removeprefix("kernel_")
        if column == kind or key in UNSAID or value is False or value in USUAL.get(key, ()):
            continue
        if column == "kernel":
            details.append(f"{value} kernel")
        elif value is True:
            details.append(key)
        else:
            details.append(f"{key} = {value if isinstance(value, str) else number(value)}")
    return f" ({', '.join(details)})" if details else ""
