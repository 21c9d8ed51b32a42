"""What the report says, and how it is written."""

import html
import os
import re

import fsspec
import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import KFold, cross_val_predict

import dvalid as dv
from dvalid.results.plots.reading import opened
from dvalid.results.report.tables import failures, tables
from dvalid.results.report.verdict import verdict
from tests.results.plots.drawn import DIABETES, IRIS, study
from tests.results.test_files import reopened

PLOTS = {
    "ridge": ["parameter", "candidates", "folds", "predictions"],
    "leave-one-out": ["confusion"],
    "score": ["candidates"],
    "cube": ["oob"],
    "importance": ["importance"],
    "learning": ["learning_curve", "folds"],
    "null": ["null"],
}


def page_of(result, folder, **options):
    dv.report(result, folder / "page.html", **options)
    return (folder / "page.html").read_text("utf-8")


def said(result, metric=None):
    finding = verdict(opened(result), metric)
    return " ".join([finding.headline, *finding.cautions, *finding.sentences])


@pytest.mark.parametrize("name", PLOTS)
def test_every_result_gets_its_plots_and_its_provenance(name, tmp_path):
    page = page_of(study(name), tmp_path)
    assert re.findall('<figure id="(.*?)"', page) == PLOTS[name]
    assert study(name).attrs["data_fingerprint"] in page
    assert "http:" not in page
    assert [path.name for path in tmp_path.iterdir()] == ["page.html"]


@pytest.mark.parametrize("file", ["result.zarr", "result.nc"])
def test_a_saved_result_gives_the_same_page(file, tmp_path):
    result = study("models").drop_dims(["row", "actual"])
    assert page_of(reopened(result, tmp_path / file), tmp_path) == page_of(result, tmp_path)


@pytest.mark.parametrize("name", ["models", "cube", "importance", "learning", "null"])
def test_any_slice_has_a_verdict_and_tables(name):
    for dimension in study(name).dims:
        own = opened(study(name).isel({dimension: 0}))
        assert verdict(own, None).headline
        assert all(listing.rows for listing in tables(own, None))


def test_the_estimate_comes_with_its_interval_and_method():
    result = dv.cross_validate(Ridge(), DIABETES, cv=KFold(5))
    rmse = mean_squared_error(DIABETES[1], cross_val_predict(Ridge(), *DIABETES)) ** 0.5
    words, own = said(result, "rmse"), result.sel(metric="rmse")
    shown = re.match(r"rmse = (\S+) \[(\S+), (\S+)\]", words).groups()
    assert list(map(float, shown)) == pytest.approx(
        [rmse, own.ci_low.item(), own.ci_high.item()], abs=0.05
    )
    assert result.attrs["interval_method"] in words
    assert "optimistic" not in words


def test_the_best_of_many_is_optimistic_and_its_equals_are_named():
    models = {"mean": DummyRegressor(), "a": Ridge(0.01), "b": Ridge(0.011)}
    result = dv.sweep(models, DIABETES)
    words = said(result)
    best, other = sorted("ab", key=lambda name: result.score[list(models).index(name), 0])
    assert words.startswith(f"Best of 3: {best},")
    assert "The best of 3 candidates is optimistic" in words
    assert re.search(rf"cannot tell it apart from 1 of the other 2 \(.*\): {other}\.", words)
    assert "better than every other" in said(result.isel(candidate=[0, 1]))
    assert "If this candidate was picked" in said(result.isel(candidate=1))


@pytest.mark.parametrize(
    ("cv", "words"),
    [
        (dv.Resubstitution(), "no estimate for new rows"),
        (dv.RollingOrigin(2), "ranking may be down to chance"),
        (dv.Bootstrap(3), ".632+ estimate"),
    ],
)
def test_a_scheme_without_intervals_says_so(cv, words):
    told = said(dv.sweep(Ridge(), DIABETES, grid={"alpha": [1, 2]}, cv=cv))
    assert words in told
    assert "There is no interval" in told


def test_a_result_from_before_intervals_is_reported(tmp_path):
    result = study("ridge").drop_vars(["ci_low", "ci_high"]).drop_dims("row").isel(candidate=[0, 1])
    result.attrs = {
        k: v for k, v in result.attrs.items() if k not in ("interval_method", "estimator")
    }
    page = page_of(result, tmp_path)
    assert "There is no interval" in page
    assert "[95% interval]" not in page


def test_a_search_shows_its_choices():
    result = dv.cross_validate(dv.Search(Ridge(), {"alpha": [1e4, 0.1]}, cv=2), DIABETES, cv=3)
    assert "double cross-validation" in said(result)
    assert tables(opened(result), None)[-1].rows == [['{"alpha": 0.1}', "3"]]


def test_failures_are_grouped_by_cause():
    result = dv.sweep(Ridge(), DIABETES, grid=[{"alpha": a} for a in (-1, 1, -2, -1)], cv=2)
    assert "6 of 8 fits failed" in said(result)
    (first, *counts), second = failures(opened(result)).rows
    assert "Got -1" in first
    assert (counts, second[1:]) == (["4", "alpha=-1 and 1 more"], ["2", "alpha=-2"])


@pytest.mark.parametrize("n_finished", [0, 2])
def test_a_partial_sweep_says_so_first(n_finished, tmp_path):
    result = study("models").drop_dims("row").assign_attrs(partial=1)
    for name in ("score", "ci_low", "ci_high", "confusion"):
        result[name] = result[name].where(result.candidate < n_finished)
    page = page_of(result, tmp_path)
    assert page.index("This run is partial") < page.index("Tables")
    assert ("Best of 2:" if n_finished else "There is no value") in page
    assert ('id="confusion"' in page) == bool(n_finished)


def test_a_cube_is_judged_with_its_coverage():
    cube = study("cube")
    error = cube.sel(metric="error", mode="cumulative")
    assert f"= {error[-1].item():.4g}, for all trees" in said(cube)
    partial = cube.where((cube.tree < 2) & (cube.mode != "ensemble")).assign_attrs(partial=1)
    words = said(partial)
    assert f"= {error[1].item():.4g}, for the trees up to number 1" in words
    assert f"is {error.coverage[1].item():.0%}" in words
    assert "were given the default prediction" in words


def test_chance_is_judged_by_the_p_value():
    assert "is better than chance (p = 0.05)" in said(study("null"))
    words = said(dv.y_randomization(Ridge(), DIABETES, n_permutations=4))
    assert "cannot be told from chance (p = 0.2)" in words
    assert "too few" in words


def test_the_page_of_a_vast_sweep_is_small(tmp_path):
    n = 3000
    result = study("ridge").drop_dims("row").isel(candidate=np.arange(n) % 5)
    result = result.assign_coords(candidate=range(n), param_alpha=("candidate", np.arange(n)))
    result["failure"][-100:, 0] = [f"{i} " + "long " * 1000 for i in range(100)]
    page = page_of(result, tmp_path)
    assert "The first 50 of 3,000 rows" in page
    assert len(page) < 10**6


def test_control_characters_are_spelled_out(tmp_path):
    page = page_of(study("score"), tmp_path, title="a\u202eb\x00\ud800")
    assert "<h1>a\\u202eb\\x00\\ud800</h1>" in html.unescape(page)


def test_a_failure_leaves_the_earlier_page(tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    (page := tmp_path / "page.html").write_text("earlier")
    with pytest.raises(dv.DvalidError, match="'r2'"):
        dv.report(study("score"), page, metric="kappa")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(dv.DvalidError, match=r"report .* cannot be written .*No space"):
        dv.report(study("score"), page)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_what_is_no_page_is_not_replaced(tmp_path):
    (table := tmp_path / "data.csv").write_text("kept")
    for path in (table, tmp_path, None, ""):
        with pytest.raises(dv.DvalidError, match="path"):
            dv.report(study("score"), path)
    with pytest.raises(dv.DvalidError, match="not a result"):
        dv.report(IRIS, tmp_path / "page.html")
    with pytest.raises(dv.DvalidError, match="whole result"):
        dv.report(study("cube").isel(mode=0).drop_vars("mode"), tmp_path / "page.html")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


def test_a_url_serves_as_the_path(tmp_path):
    dv.report(study("score"), url := f"memory://{tmp_path.name}/page.html")
    with fsspec.open(url, "rt", encoding="utf-8") as file:
        assert file.read() == page_of(study("score"), tmp_path)
