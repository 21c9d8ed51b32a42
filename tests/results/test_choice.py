import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

import dvalid as dv
from tests.routes.refit.plain import NUMBERS, X

ALPHAS = [-1, 1000, 0.1, 0.1, 3, 10, 30]


@pytest.fixture(scope="module")
def result():
    return dv.sweep(Ridge(), (X, NUMBERS), grid={"alpha": ALPHAS}, metrics=["mse", "r2"])


def errors(alpha):
    scoring = "neg_mean_squared_error"
    return -cross_val_score(Ridge(alpha), X, NUMBERS, cv=dv.KFold(), scoring=scoring)


@pytest.mark.parametrize("metric", [None, "r2"])
def test_the_first_of_equals_wins_and_a_failure_comes_last(result, metric):
    order = 1 + np.argsort([errors(alpha).mean() for alpha in ALPHAS[1:]], kind="stable")
    table = dv.summary(result, metric=metric)
    assert list(table)[:5] == ["rank", "alpha", "mse", "r2", "failure"]
    assert list(table.index) == [*order, 0]
    assert table["rank"].dropna().tolist() == [1, 2, 3, 4, 5, 6]
    assert table.failure[0].startswith("InvalidParameterError")
    assert dv.best_params(result, metric=metric) == {"alpha": ALPHAS[order[0]]}


@pytest.mark.parametrize(("end", "pick"), [("high", max), ("low", min)])
def test_one_standard_error_takes_the_simplest_near_the_best(result, end, pick):
    best = min(map(errors, ALPHAS[1:]), key=np.mean)
    limit = best.mean() + best.std(ddof=1) / np.sqrt(5)
    near = [alpha for alpha in ALPHAS[1:] if errors(alpha).mean() <= limit]
    assert 2 < len(near) < 6
    assert dv.best_params(result, rule="one_se", simpler=("alpha", end)) == {"alpha": pick(near)}


def test_a_narrowed_result_has_a_summary(result):
    assert dv.summary(result.sel(candidate=4, metric="r2"))[["alpha", "r2"]].to_dict("index") == {
        4: {"alpha": 3, "r2": result.score[4, 1].item()}
    }


@pytest.mark.parametrize(
    ("narrow", "options", "message"),
    [
        ({}, {"metric": "mae"}, "'mse', 'r2'"),
        ({}, {"rule": "one_se"}, "simpler"),
        ({}, {"rule": "one_se", "simpler": ("tol", "high")}, "numeric parameters"),
        ({}, {"rule": "one_se", "simpler": ("alpha", "up")}, "'high', 'low'"),
        ({"fold": [0]}, {"rule": "one_se", "simpler": ("alpha", "high")}, "two or more folds"),
        ({"candidate": [0]}, {}, "No candidate"),
        ({"candidate": 1}, {}, "result of a sweep"),
    ],
)
def test_an_impossible_choice_is_refused(result, narrow, options, message):
    with pytest.raises(dv.DvalidError, match=message):
        dv.best_params(result.isel(narrow), **options)


def test_equal_errors_tie_however_the_repeats_round():
    def missing(*rows):
        """Return a model that is wrong on just these rows, whose one feature is their number."""
        wrong = np.isin(np.arange(30), rows)
        return FrozenEstimator(KNeighborsClassifier(1).fit(numbers, y ^ wrong))

    numbers, y = np.arange(30)[:, None], np.arange(30) % 2
    # Row 0 is in both tests, so they are two repeats: (0.1 + 0.2) / 2 against (0.3 + 0) / 2.
    cv = [(range(20, 30), range(10)), (range(20, 30), [0, *range(10, 19)])]
    grid = {"model": [missing(1, 10, 11), missing(1, 2, 3)]}
    model = Pipeline([("model", KNeighborsClassifier())])
    result = dv.sweep(model, (numbers, y), grid=grid, cv=cv, metrics="error")
    assert 0 < result.score[0] - result.score[1] < 1e-16
    assert dv.best_params(result)["model"] is grid["model"][0]
    assert dv.summary(result).index[0] == dv.compare(result).attrs["best"] == 0
    assert dv.Search(model, grid, cv=cv).fit(numbers, y).best_index_ == 0
