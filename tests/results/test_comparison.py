from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import dvalid as dv
from benchmarks import coverage
from tests.results.test_files import reopened
from tests.results.test_intervals import (
    CLASSES,
    GROUPS,
    HOLDOUT,
    NUMBERS,
    WEIGHTS,
    X,
    close,
    held_out,
    kish,
)

MODELS = {
    "tree": DecisionTreeRegressor(max_depth=1, random_state=0),
    "ridge": Ridge(),
    "neighbors": KNeighborsRegressor(2),
    "heavy": Ridge(1000),
}
N_PAIRS = 6
COLUMNS = ["difference", "ci_low", "ci_high", "p_value"]


def expected(difference, variance, degrees):
    error = np.sqrt(variance)
    half = stats.t.isf(0.025 / N_PAIRS, degrees) * error
    p_value = min(1, N_PAIRS * 2 * stats.t.sf(abs(difference) / error, degrees))
    return difference, difference - half, difference + half, p_value


@pytest.mark.parametrize("cv", [dv.KFold(6), dv.Holdout(repeats=4)])
@pytest.mark.parametrize("metric", ["mse", "r2"])
def test_folds_are_paired(cv, metric):
    result = dv.sweep(MODELS, (X, NUMBERS), cv=cv)
    table, own = dv.compare(result, metric=metric), result.sel(metric=metric)
    assert table.attrs["best"] == 1
    assert table["model"].tolist() == list(MODELS)
    assert table.loc[1, COLUMNS].tolist() == [0, 0, 0, 1]
    for i in (0, 2, 3):
        gaps = (own.fold_score[i] - own.fold_score[1]).to_numpy()
        variance = (1 / len(gaps) + (own.n_test / own.n_train)[0].item()) * gaps.var(ddof=1)
        difference = (own.score[i] - own.score[1]).item()
        close(table.loc[i, COLUMNS].tolist(), expected(difference, variance, len(gaps) - 1))
    assert "6 pairs" in table.attrs["method"]


@pytest.mark.parametrize("groups", [None, GROUPS])
@pytest.mark.parametrize(("cv", "times"), [(HOLDOUT, 1), (dv.LeaveOneOut(), 2)])
def test_rows_or_groups_are_paired_across_routes(cv, times, groups):
    result = dv.sweep(MODELS, dv.Dataset(X, NUMBERS, groups=groups), cv=cv)
    assert set(result.route.to_numpy()) == {"refit", "moments", "neighbors"}
    table, losses = dv.compare(result), []
    for model in MODELS.values():
        rows, made = held_out(model, NUMBERS, cv, groups)
        losses.append((made - NUMBERS[rows]) ** 2)
    codes = np.unique(rows if groups is None else groups[rows], return_inverse=True)[1]
    best, n = np.mean(losses, axis=1).argmin(), kish(np.bincount(codes))
    for i in {0, 1, 2, 3} - {best}:
        gaps = losses[i] - losses[best]
        variance = times * n / (n - 1) * (np.bincount(codes, gaps - gaps.mean()) ** 2).sum()
        close(
            table.loc[i, COLUMNS].tolist(), expected(gaps.mean(), variance / len(gaps) ** 2, n - 1)
        )


def test_many_rows_are_paired_by_parts():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(8000, 2))
    y, alphas = features[:, 0] + rng.normal(size=8000), [1, 2000]
    table = dv.compare(dv.sweep(Ridge(), (features, y), grid={"alpha": alphas}, cv=HOLDOUT))
    ((train, test),) = HOLDOUT.split(features, y)
    made = [Ridge(alpha).fit(features[train], y[train]).predict(features[test]) for alpha in alphas]
    paired = stats.ttest_rel(*(made[::-1] - y[test]) ** 2).confidence_interval()
    close(table.ci_high[1] - table.ci_low[1], paired.high - paired.low, 0.07)


@pytest.mark.parametrize("name", ["result.zarr", "result.nc"])
@pytest.mark.parametrize("cv", [3, HOLDOUT, dv.LeaveOneOut()])
def test_it_works_from_a_file_and_on_a_selection(tmp_path, cv, name):
    study = partial(dv.sweep, Ridge(), (X, NUMBERS), cv=cv)
    result = study(grid={"alpha": [1, 30, 1000]})
    back = reopened(result, tmp_path / name)
    pd.testing.assert_frame_equal(dv.compare(back), dv.compare(result))
    selected = dv.compare(back.sel(candidate=[0, 2], metric="mse"))
    close(selected[COLUMNS], dv.compare(study(grid={"alpha": [1, 1000]}))[COLUMNS])
    assert selected.index.tolist() == [0, 2]


@pytest.mark.parametrize("cv", [3, HOLDOUT])
def test_twins_do_not_differ_and_failures_do_not_count(cv):
    table = dv.compare(dv.sweep(Ridge(), (X, NUMBERS), grid={"alpha": [-1, 1, 1]}, cv=cv))
    assert table.loc[0, COLUMNS].isna().all()
    assert table.p_value[1:].tolist() == [1, 1]
    assert "1 pair " in table.attrs["method"]


def test_one_more_error_in_each_of_two_folds_proves_nothing():
    grid = {"var_smoothing": [1e-9, 1e-8]}
    result = dv.sweep(GaussianNB(), (X, CLASSES), grid=grid, cv=2, metrics="error")
    result["fold_score"][1] = result.fold_score[0] + 1 / 60
    result["score"][1] = result.score[0] + 1 / 60
    assert dv.compare(result).p_value[1] > 0.1


def test_without_a_method_there_are_only_differences():
    table = dv.compare(dv.sweep(MODELS, (X, NUMBERS), cv=dv.Resubstitution()))
    assert table.difference.notna().all()
    assert table[COLUMNS[1:]].isna().all(axis=None)
    assert table.attrs["method"].startswith("none")


def test_folds_that_were_saved_without_intervals_are_compared():
    result = dv.sweep(MODELS, (X, NUMBERS))
    old = result.drop_vars(["ci_low", "ci_high"])
    pd.testing.assert_frame_equal(dv.compare(old), dv.compare(result))


def test_what_cannot_be_compared_is_refused():
    result = dv.sweep(MODELS, (X, NUMBERS), cv=2)
    refused = {
        "no candidates": result.isel(candidate=0),
        "train_size": result.expand_dims("train_size"),
        "No candidate has a value": result.assign(score=result.score * np.nan),
    }
    for message, own in refused.items():
        with pytest.raises(dv.DvalidError, match=message):
            dv.compare(own)
    with pytest.raises(dv.DvalidError, match="kappa"):
        dv.compare(result, metric="kappa")


def test_equal_models_are_rarely_told_apart():
    wrong = coverage.shares(partial(coverage.rejects, coverage.EQUALS["classes"][0], "holdout"), 60)
    assert max(wrong.values()) <= coverage.MOST_REJECTIONS


def test_a_huge_grid_keeps_fewer_parts(monkeypatch):
    study = partial(dv.sweep, Ridge(), (X, NUMBERS), grid={"alpha": [1, 50]}, cv=dv.LeaveOneOut())
    ample = study()
    monkeypatch.setattr("dvalid.results.intervals._MOST_DEVIATIONS", 1)
    lean = study()
    assert (ample.sizes["part"], lean.sizes["part"]) == (len(X), 32)
    close(lean.ci_low, ample.ci_low)
    widths = [(own.ci_high - own.ci_low).max() for own in map(dv.compare, (lean, ample))]
    close(*widths, 0.3)


@pytest.mark.parametrize("groups", [None, GROUPS])
def test_a_checkpoint_keeps_what_is_paired(tmp_path, groups):
    data, metrics = dv.Dataset(X, CLASSES, groups=groups, weights=WEIGHTS), ["error", "roc_auc"]
    study = partial(dv.sweep, GaussianNB(), data, cv=HOLDOUT, metrics=metrics)
    study(grid={"var_smoothing": [1e-9]}, checkpoint=tmp_path)
    grid = {"var_smoothing": [1e-9, 5]}
    study(grid=grid, checkpoint=tmp_path)
    pair = dv.open_result(tmp_path), study(grid=grid)
    for metric in metrics:
        close(*(dv.compare(result, metric=metric)[COLUMNS] for result in pair))
