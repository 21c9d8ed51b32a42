import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import dvalid as dv
from dvalid.results.table import to_uncertainty
from tests.results.test_intervals import NUMBERS, X

DATA, GRID = (X, NUMBERS), {"alpha": [1000, 1]}


@pytest.fixture(scope="module")
def result():
    return dv.sweep(Ridge(), DATA, grid=GRID, metrics=["mse", "r2"])


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((0.011686, 0.00523, 0.02041), "0.0117 [0.0052, 0.0204]"),
        ((2987.3, 2411.9, 3562.7), "2990 [2410, 3560]"),
        ((-0.0001, -0.52, 0.52), "0.00 [-0.52, 0.52]"),
        ((1.2345e-9, 1.1e-9, 1.369e-9), "1.23e-9 [1.10e-9, 1.37e-9]"),
        ((0.123456, np.nan, np.nan), "0.1235"),
        ((2.0, 2.0, 2.0), "2"),
        ((np.nan,) * 3, "NaN"),
    ],
)
def test_figures_are_rounded_to_their_uncertainty(numbers, text):
    assert to_uncertainty(*numbers) == text


def test_the_values_are_exact_and_the_print_is_rounded(result):
    table = dv.summary(result)
    assert isinstance(table, pd.DataFrame)
    assert table.columns.tolist()[:6] == ["rank", "alpha", "mse", "r2", "mse_ci_low", "mse_ci_high"]
    best = [result[name][1, 0].item() for name in ("score", "ci_low", "ci_high")]
    assert table.iloc[0][["mse", "mse_ci_low", "mse_ci_high"]].tolist() == best
    assert table.rounded().columns.tolist() == ["rank", "alpha", "mse", "r2"]
    for shown in (str(table), table._repr_html_(), repr(pickle.loads(pickle.dumps(table)))):
        for part in (to_uncertainty(*best), "Nadeau", "optimistic", "dv.Search"):
            assert part in shown
    assert type(table[["alpha", "mse"]].round(4)) is pd.DataFrame


def test_it_prints_after_changes_in_place_and_keeps_text_as_text(result):
    table = dv.summary(result.assign_attrs(interval_method="<i>"))
    table["mse"] = "<b>\x1b"
    del table["r2_ci_low"]
    assert r"<b>\x1b" in repr(table)
    assert not any(tag in table._repr_html_() for tag in ("<b>", "<i>"))


def test_a_long_table_prints_its_ends(result):
    table = dv.summary(result.isel(candidate=[0, 1] * 200))
    assert repr(table).count("]") == 2 * 10 + 1  # And the line that gives its shape.
    assert table.rounded()["mse"].str.endswith("]").all()


def test_a_lone_search_is_fair_and_shows_its_choice():
    table = dv.summary(dv.cross_validate(dv.Search(Ridge(), GRID, cv=2), DATA, cv=3))
    assert table["chosen"].item() == '{"alpha": 1} in 3 of 3 folds'
    assert "optimistic" not in repr(table)


def test_results_without_intervals_and_partial_ones(result):
    old = dv.summary(result.drop_vars(["ci_low", "ci_high"]))
    assert old.columns.tolist() == ["rank", "alpha", "mse", "r2"]
    assert "95%" not in repr(old)
    missing = {name: result[name] * np.nan for name in ("score", "ci_low", "ci_high")}
    assert "partial" in repr(dv.summary(result.assign(missing).assign_attrs(partial=1)))


def test_a_learning_curve_has_a_row_for_each_size():
    curve = dv.learning_curve(Ridge(), DATA, sizes=[20, 50], cv=dv.Holdout(), metrics="mse")
    table = dv.summary(curve)
    assert table.index.tolist() == [20, 50]
    assert table["mse_ci_high"].tolist() == curve.ci_high[:, 0].to_numpy().tolist()
    named = dv.learning_curve({"a": Ridge(1000), "b": Ridge()}, DATA, sizes=[20, 50], cv=2)
    assert dv.summary(named)["model"].loc[50].tolist() == ["b", "a"]


def test_the_bootstrap_adds_its_corrected_scores():
    result = dv.cross_validate(Ridge(), DATA, cv=dv.Bootstrap(5), metrics=["mse", "r2"])
    table = dv.summary(result)
    assert table["mse_632plus"].item() == result.score_632plus.sel(metric="mse").item()
    assert "r2_632" not in table


def test_y_randomization_has_a_row_for_each_metric():
    result = dv.y_randomization(Ridge(), DATA, n_permutations=9)
    table = dv.summary(result)
    assert table.loc["r2", "p_value"] == 0.1
    assert table.loc["r2", "null_score"] == pytest.approx(result.null_score.sel(metric="r2").mean())
    assert "MAE_CCE" in repr(table)


def test_importance_is_ranked():
    result = dv.oob_importance(dv.ForestRegressor(20), (X[:, ::-1], NUMBERS))
    assert dv.summary(result).index[0] == result.feature[2].item()
