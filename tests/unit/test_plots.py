"""Plots from small made-up tables: what they say, and that no table or text stops them."""

import itertools
import json
import math
from dataclasses import replace

import pandas as pd
import pytest

from leakgauge.pipeline.jobs.parquet import Results
from leakgauge.pipeline.tables import schema
from leakgauge.reports.plots import files, looks, plot_files
from leakgauge.reports.plots.choosing import charts_of
from leakgauge.reports.plots.drawing import draw
from leakgauge.reports.plots.grouping import MOST_CURVES, MOST_PANELS, Request
from leakgauge.reports.plots.lettering import printable
from leakgauge.reports.plots.scales import Scale

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


def table(rows, columns):
    kinds = schema.LEADING | {"series": str} | columns
    frame = pd.DataFrame(rows)
    frame = frame.reindex(columns=list(dict.fromkeys([*kinds, *frame])))
    return frame.astype({name: float for name, kind in kinds.items() if kind is float})


def results(spectra=(), summary=(), thresholds=(), exponents=()):
    return Results(
        table(spectra, schema.SPECTRA),
        table(summary, schema.SUMMARY | {"noise_scale": float}),
        table(thresholds, schema.THRESHOLDS),
        table(exponents, schema.EXPONENTS),
        table([], schema.RECORDS),
        {},
    )


def trials(
    sizes=(100,),
    scales=(0.1, 1.0, 10.0),
    strengths=(("least_squares", 0.5), ("posterior", 2.0)),
    ridges=(1.0,),
    name="e",
    **changes,
):
    """Each attack is exact up to its strength × √n / 10, and blind beyond."""
    summary, thresholds, exponents = [], [], []
    strongest = ("best", max(strength for _, strength in strengths))
    for n, ridge, (attack, strength) in itertools.product(sizes, ridges, (*strengths, strongest)):
        cell = {"experiment": name, "n": n, "d": 2 * n, "attack": attack, "target": 0.95}
        cell |= {"dataset": "gaussian", "release": "kernel_ridge", "noise": "gaussian"}
        cell |= {"release_ridge": ridge, "status": "ok", "release_rms": 4.0}
        cell["series"] = f"dataset=gaussian; d=2*n; release_ridge={ridge:g}; noise=gaussian"
        limit = strength * math.sqrt(n) / 10
        ends = {"threshold": limit, "threshold_low": 0.9 * limit, "threshold_high": 1.1 * limit}
        thresholds.append(cell | ends | {"ceiling_threshold": 30.0})
        if n == sizes[0] and len(sizes) > 1:
            fit = {"quantity": "threshold", "over": "n", "exponent": 0.5, "n": None, "d": None}
            exponents.append(cell | fit | {"exponent_low": 0.45, "exponent_high": 0.55})
        for scale in scales if attack != "best" else ():
            accuracy = 1.0 if scale <= limit else 0.5
            row = {"noise_scale": scale, "trials": 10, "failed": 0, "accuracy": accuracy}
            row |= {"accuracy_low": accuracy - 0.02, "accuracy_high": accuracy, "majority": 0.5}
            summary.append(cell | row | {"ceiling": 1.0, "ceiling_holds": True} | changes)
    return results((), summary, thresholds, exponents)


def norms(factor=3.0):
    """‖K‖ is `factor` times the remark's form, and Theorem 3.2's is ten times that form."""
    cell = {"experiment": "e", "d": 5, "dataset": "gaussian", "kernel": "polynomial"}
    cell |= {"series": "dataset=gaussian; kernel=polynomial", "status": "ok"}
    return results(
        [
            cell
            | {"n": n, "replicate": replicate, "spectral_norm": factor * n, "max_row_norm": 3.0}
            | {"bound_remark_3_2": n, "bound_theorem_3_2": 10 * n}
            for n in (10, 100)
            for replicate in range(3)
        ]
    )


def chart(tables, **request):
    return next(charts_of(tables, "e", Request(**request)))[1]


def lines(figure, label):
    return [line for panel in figure.panels for line in panel.lines if label in line.label]


def test_files_have_safe_names_an_index_and_the_same_bytes_each_time():
    names = ["a", "../$x^{ <b> 患者\n" + "y" * 300, "a-utility"]
    parts = [trials(scales=[1.0], name=name) for name in names[1:]]
    parts.append(trials(scales=[1.0], name="a", epsilon=1.0, count_error=2.0))
    tables = replace(
        parts[0],
        summary=pd.concat(part.summary for part in parts),
        thresholds=pd.concat(part.thresholds for part in parts),
    )
    drawn = plot_files(tables, {name: {"title": name} for name in names})
    index = json.loads(drawn["plots/index.json"])
    assert [entry["experiment"] for entry in index] == ["a", *names]
    assert [entry["title"] for entry in index[2:]] == names[1:]
    assert (index[0]["file"], index[-1]["file"]) == ("plots/a.png", "plots/a-utility.png")
    assert len({entry["file"].casefold() for entry in index}) == len(index)
    for entry in index:
        file = entry["file"]
        assert file.isascii() and file.count("/") == 1 and len(file) < 100
        assert drawn[file].startswith(b"\x89PNG") and drawn[file[:-3] + "pdf"].startswith(b"%PDF")
    again = plot_files(tables, {"a-utility": {"title": "a-utility"}})
    assert all(again[name] == drawn[name] for name in again if "index" not in name)


def test_a_plot_that_fails_says_so_and_the_study_goes_on(monkeypatch):
    monkeypatch.setattr(files, "charts_of", lambda *_: 1 / 0)
    (entry,) = json.loads(plot_files(trials(), {"e": {}})["plots/index.json"])
    assert "could not be drawn" in entry["title"] and "ZeroDivisionError" in entry["caption"]


def test_the_bracket_has_every_attack_the_best_and_the_ceiling():
    bracket = chart(trials())
    assert "at 4 times the noise that stops least squares" in bracket.title
    assert lines(bracket, "least squares")[0].y == [1, 0.5, 0.5]
    assert lines(bracket, "best attack")[0].y == [1, 1, 0.5]
    assert lines(bracket, "no attack does better") and lines(bracket, "room for a stronger")
    assert [level for _, level, _ in bracket.panels[0].levels] == [0.95, 0.5]


def test_a_ceiling_that_does_not_hold_is_not_shown_as_a_limit():
    bracket = chart(trials(ceiling_holds=False, imputation=0.97))
    assert lines(bracket, "were unpredictable") and "an attack can pass it" in bracket.caption
    assert not lines(bracket, "no attack does better") and not lines(bracket, "room for")
    assert "with no release, guessing gets 97%" in bracket.title


def test_failed_trials_never_read_as_privacy():
    nothing = dict.fromkeys(("accuracy", "accuracy_low", "accuracy_high"))
    failed = chart(trials(failed=10, **nothing))
    assert "says nothing about the risk" in failed.title
    assert lines(failed, "failed")[0].y == [math.inf] * 3
    assert draw(failed).axes
    assert "6 of 60 trials failed" in chart(trials(failed=1)).title


def test_a_weak_attack_is_not_called_safe():
    weak = chart(trials(scales=[10.0, 20.0]))
    assert weak.title == "The attacks tried rebuild up to 50% of the secret"


def test_an_attack_keeps_its_colour():
    alone = chart(trials(strengths=[("posterior", 2.0)]))
    among = chart(trials(sizes=(25, 100, 400), ridges=(1.0, 2.0)), col="noise")
    colours = {line.look.colour for one in (alone, among) for line in lines(one, "posterior")}
    assert colours == {looks.ATTACKS["posterior"][0]}


def test_sizes_tied_by_a_formula_make_one_curve_of_thresholds():
    tables = trials(sizes=(25, 100, 400))
    growth = chart(tables)
    (line,) = lines(growth, "posterior")
    assert (line.x, line.y) == ([25, 100, 400], [1, 2, 4])
    assert line.note == "∝ n^0.50 (0.45 to 0.55)" and "grows as n^0.50" in growth.title
    assert lines(chart(tables, x="d", y="threshold"), "posterior")[0].x == [50, 200, 800]
    assert "0.25 to 1 times the size" in chart(tables, y="release_rms").title


def test_a_threshold_beyond_the_scales_tried_is_flagged():
    tables = trials(sizes=(25, 100, 400))
    tables.thresholds.loc[tables.thresholds["n"] == 400, "threshold"] = None
    growth = chart(tables, y="threshold")
    assert "2 of 6 attacks outlast the largest noise tried" in growth.title
    assert [line.x for line in lines(growth, "beyond")] == [[400], [400]]


def test_norms_are_set_against_the_bounds_with_their_constants():
    within = chart(norms())
    assert "all 6 runs are within" in within.title and lines(within, "C₀ = 1")
    assert lines(within, "fitted constant")[0].note == "3 × the remark's form"
    assert "6 of 6 runs pass the bound drawn, by up to 2 times" in chart(norms(20.0)).title


def test_errors_are_set_against_lemma_4_1():
    errors = chart(trials(hamming_bound=200.0), y="hamming_bound")
    assert "25% of Lemma 4.1's bound" in errors.title
    assert lines(errors, "least squares")[0].y == [0, 50, 50]


def test_utility_is_drawn_only_where_there_is_a_guarantee():
    def endings(**changes):
        return [ending for ending, _ in charts_of(trials(**changes), "e", Request())]

    assert endings(model_accuracy=0.9, epsilon=2.0) == ["", "-utility"]
    assert endings(model_accuracy=0.9) == endings(epsilon=2.0) == [""]


@pytest.mark.parametrize(
    ("tables", "columns"),
    [
        (norms(), ["n", "kernel", "series", "replicate", "status", "least_singular_value"]),
        (trials(), ["attack", "noise_scale", "noise_formula", "ceiling_holds", "auc", "accuracy"]),
        (trials(), ["d", "attack", "threshold", "status", "ceiling_threshold", "release_rms"]),
    ],
)
def test_any_column_can_take_any_role(tables, columns):
    of_thresholds = "threshold" in columns
    for column, role in itertools.product(columns, ("x", "y", "hue", "col")):
        drawn = chart(tables, **({"y": "threshold"} if of_thresholds else {}) | {role: column})
        assert any(line.measured and len(line.x) for line in lines(drawn, ""))
        assert role != "y" or draw(drawn).axes


@pytest.mark.parametrize("scales", [[0.0], [1.0], [0.0, 1e-9, 1e150]])
def test_every_scale_lands_inside_the_panel(scales):
    (axes,) = draw(chart(trials(scales=scales), x="noise_scale")).axes
    (left, right), places = axes.get_xlim(), axes.lines[0].get_xdata()
    assert len(set(places)) == len(scales) and all(left < place < right for place in places)


def test_a_large_grid_is_capped_and_the_caption_says_so():
    tables = trials(ridges=[float(r) for r in range(1, 251)], scales=[2.0**j for j in range(20)])
    panels, curves = chart(tables), chart(tables, hue="release_ridge")
    assert len(tables.summary) == 10_000
    assert len(panels.panels) == MOST_PANELS and "12 of 250 panels" in panels.caption
    assert len(lines(curves, "λ")) == 2 * MOST_CURVES and "12 of 250 series" in curves.caption


def test_a_users_text_stays_text():
    tables = trials(strengths=[("least_squares", 1.0)], dataset_secret="_$a^$")
    figure = chart(tables, hue="dataset_secret")
    figure.panels[0].lines[0].label = "_hidden"
    assert draw(figure).legends[0].get_texts()[0].get_text() == "_hidden"
    assert printable("患者 <é>", 40, 1) == "\\u60a3\\u8005 <é>"
    assert printable("a" * 500 + "z", 30, 1) == "a" * 12 + "…" + "a" * 11 + "z"


def test_an_axis_is_logarithmic_only_over_decades():
    assert Scale([0, 0.01, 100]).logarithmic and Scale([0, 0.01, 100]).ticks()[1][0] == "0"
    assert not Scale([1, 2, 3]).logarithmic and not Scale([-1, 0.01, 100]).logarithmic
