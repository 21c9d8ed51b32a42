"""What holds for every kind: defaults, refusals, files, slices, size and users' text."""

import io
import shutil
from xml.etree import ElementTree

import dask.array as da
import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib import font_manager, pyplot
from matplotlib.figure import Figure
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

import dvalid as dv
from dvalid.results.plots.kinds import KINDS, possible
from dvalid.results.plots.reading import opened
from tests.memory import traced
from tests.results.plots.drawn import ALL, IRIS, NAMES, draw, everything, render, rows, study
from tests.results.test_files import reopened

DEFAULTS = {
    "jang": "folds",
    "ridge": "parameter",
    "models": "candidates",
    "leave-one-out": "confusion",
    "score": "candidates",
    "cube": "oob",
    "importance": "importance",
    "learning": "learning_curve",
    "null": "null",
}


def every_plot(result, data=IRIS):
    for kind in possible(opened(result)):
        yield kind, draw(result, kind, **({"data": data} if kind == "misclassified" else {}))


def data_of(name):
    return (IRIS[0], NAMES[IRIS[1]]) if name == "models" else IRIS


@pytest.mark.parametrize("name", DEFAULTS)
def test_the_default_suits_the_result(name):
    ax = dv.plot(study(name))
    assert pyplot.gca() is ax
    assert possible(opened(study(name)))[0] == DEFAULTS[name]
    assert ax.get_ylabel() == draw(study(name), DEFAULTS[name]).get_ylabel()


def test_the_studies_here_reach_every_kind():
    assert {kind for name in DEFAULTS for kind in possible(opened(study(name)))} == set(KINDS)


@pytest.mark.parametrize(
    "file",
    [
        "models.zarr",
        "models.nc",
        "ridge.nc",
        "cube.zarr",
        "importance.zarr",
        "learning.nc",
        "null.nc",
    ],
)
def test_a_result_from_a_file_is_drawn_the_same(file, tmp_path):
    result = study(name := file.partition(".")[0])
    back = reopened(result.to_dataset() if name == "cube" else result, tmp_path / file)
    fresh, read = (
        {kind: everything(ax) for kind, ax in every_plot(own, data_of(name))}
        for own in (result, back)
    )
    np.testing.assert_equal(read, fresh)


@pytest.mark.parametrize("name", ["models", "cube", "importance", "learning", "null"])
def test_any_slice_is_drawn(name):
    result = study(name)
    for dimension in set(result.dims) - {"actual", "predicted", "row"}:
        assert list(every_plot(result.isel({dimension: 0}), data_of(name)))


def test_a_slice_keeps_its_candidates_numbers_and_one_variable_serves():
    result = study("ridge")
    whole, part = (
        draw(own, "folds", candidate=3) for own in (result, result.isel(candidate=[3, 1]))
    )
    np.testing.assert_equal(everything(part), everything(whole))
    np.testing.assert_equal(
        draw(result.score).lines[0].get_xydata(), draw(result).lines[0].get_xydata()
    )


def test_a_result_without_intervals_claims_none():
    for kind, ax in every_plot(study("ridge").drop_vars(["ci_low", "ci_high"])):
        assert "interval" not in ax.get_xlabel() + ax.get_ylabel(), kind


@pytest.mark.parametrize(
    ("name", "kind", "options", "remedy"),
    [
        ("score", "predictions", {}, "predictions=True"),
        ("score", "roc", {}, "predictions=True"),
        ("jang", "parameter", {}, "grid="),
        ("jang", "misclassified", {}, "data="),
        ("jang", "misclassified", {"data": IRIS, "features": ("x0", "y")}, "two numeric features"),
        ("jang", "predictions", {}, "kind='confusion'"),
        ("jang", "roc", {"label": "1"}, r"one of \[0, 1, 2\]"),
        ("jang", "oob", {}, "oob_error"),
        ("jang", "pie", {}, "'roc'"),
        ("jang", None, {"metric": "r2"}, "'kappa'"),
        ("jang", None, {"param": "alpha"}, "'parameter'"),
        ("jang", None, {"ax": "left"}, "Axes"),
        ("ridge", "roc", {}, "kind='predictions'"),
        ("ridge", None, {"param": "tol"}, "'alpha'"),
        ("ridge", "folds", {"candidate": 5}, "coordinate"),
        ("ridge", "folds", {"candidate": "ridge"}, "coordinate"),
        ("ridge", "candidates", {"top": 0}, "1 or more"),
        ("ridge", "predictions", {"target": 1}, "one of 0"),
        ("models", "confusion", {"candidate": 2}, "var_smoothing.*another candidate="),
        ("models", "roc", {"candidate": 2}, "another candidate="),
        ("leave-one-out", "roc", {}, "KFold"),
        ("leave-one-out", "folds", {}, "KFold"),
        ("cube", "null", {}, "y_randomization.*can give 'oob'"),
    ],
)
def test_a_refusal_names_the_remedy_and_leaves_no_figure(name, kind, options, remedy):
    with pytest.raises(dv.DvalidError, match=remedy):
        dv.plot(study(name), kind, **options)
    assert not pyplot.get_fignums()


def test_what_is_no_result_is_refused():
    for thing in (pd.DataFrame(), xr.DataArray([1]), study("ridge").isel(candidate=[])):
        with pytest.raises(dv.DvalidError):
            dv.plot(thing)
    with pytest.raises(dv.DvalidError, match="predict_proba"):
        dv.plot(dv.cross_validate(LinearSVC(), IRIS, cv=2, predictions=True), "roc")


def test_the_coverage_stays_within_the_axes_that_were_given():
    figure = Figure()
    for ax in (figure.add_subplot(2, 2, 1), figure.add_axes((0.6, 0.1, 0.3, 0.3))):
        room = ax.get_position().padded(1e-9)
        assert dv.plot(study("cube"), ax=ax) is ax
        below = figure.axes[-1].get_position()
        assert all(room.contains(*corner) for corner in below.corners())
        assert below.y1 < ax.get_position().y0


def words(ax):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.BytesIO(), format="svg")
    return [
        text.text or "" for text in ElementTree.fromstring(svg.getvalue()).findall(".//{*}text")
    ]


def test_labels_stay_text_in_every_plot():
    odd = ["$a^$ \\x", "_b \\$", "<i>c</i>&"]
    data = pd.DataFrame(IRIS[0][:, :3], columns=odd), np.array(odd)[IRIS[1]]
    metric = dv.Metric("$m^$", lambda y, made: np.mean(y == made), greater_is_better=True)
    models = dict.fromkeys(odd, GaussianNB())
    grid = dict.fromkeys(odd, {"var_smoothing": [0.1, 0.2]})  # noqa: RUF024
    result = dv.sweep(models, data, grid=grid, cv=2, metrics=metric, **ALL)
    importance = study("importance").isel(feature=slice(3)).assign_coords(feature=odd)
    for kind, ax in [*every_plot(result, data), *every_plot(importance)]:
        drawn = "\n".join(words(ax))
        assert all(text in drawn for text in (odd[:1] if kind == "folds" else odd)), kind
        assert ("$m^$" in drawn) == (kind in ("folds", "parameter", "candidates"))


def test_long_and_unprintable_names_fit_and_stay_distinct():
    long = ["W" * 10**5 + middle + "W" * 10**5 for middle in "ab"]
    names = [*long, "tab\t\x00here", "\U00013000 \U000104b0"]
    ax = render(dv.plot(study("importance").assign_coords(feature=names)))
    assert len(set(rows(ax))) == 4
    assert "tab\\t\\x00here" in rows(ax)
    assert ax.get_position().width > 0.4
    assert ax.figure.get_figwidth() < 10


def test_a_glyph_comes_from_another_font_or_is_spelled_out(tmp_path, monkeypatch):
    own = font_manager.findfont(font_manager.FontProperties(family=["STIXGeneral"]))
    other = font_manager.FontEntry(shutil.copy(own, tmp_path), name="Other", weight=400)
    fonts = [font for font in font_manager.fontManager.ttflist if font.name == "DejaVu Sans"]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", [*fonts, other])
    ax = render(draw(study("importance").isel(feature=[0]).assign_coords(feature=["\u210a\u732b"])))
    assert rows(ax) == ["\u210a\\u732b"]
    assert ax.get_yticklabels()[0].get_fontfamily()[-1] == "Other"


def test_millions_of_lazy_predictions_are_never_held():
    n = 6 * 10**6
    observed = da.arange(n, chunks=2**18, dtype=float)
    variables = {"observed": observed, "prediction": -observed, "tested": observed >= 0}
    result = xr.Dataset({name: ("row", values) for name, values in variables.items()})
    bound = 2 * observed.nbytes / 1.5
    ax, n_bytes = traced(lambda: draw(result), bound)
    assert ax.images[0].get_array().sum() == n
    assert n_bytes < bound


def test_a_hundred_thousand_candidates_make_small_figures():
    n = 10**5
    result = study("ridge")[["score", "ci_low", "ci_high"]].isel(candidate=np.arange(n) % 5)
    result = result.assign_coords(candidate=range(n), param_alpha=("candidate", np.arange(n)))
    assert len(rows(draw(result, "candidates"))) == 20
    ax = draw(result)
    assert len(ax.collections[0].get_paths()[0]) < 5000
    assert ax.lines[0].get_rasterized()
