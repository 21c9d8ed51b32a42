"""Intervals equal the formulas, worked by hand from a plain loop's predictions."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, SGDRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import dvalid as dv
from benchmarks import coverage
from dvalid.metrics.parts import FEW_PARTS
from dvalid.metrics.scoring import BUILT_IN
from dvalid.randomness import scramble

RNG = np.random.default_rng(0)
N = 120
X = RNG.normal(size=(N, 3))
NUMBERS = X[:, 0] + RNG.normal(size=N)
CLASSES = (NUMBERS > 0.3).astype(int)
GROUPS = np.array([f"g{i}" for i in RNG.integers(0, 25, N)], object)
WEIGHTS = RNG.exponential(size=N)
Z = stats.norm.ppf(0.975)
HOLDOUT = dv.Holdout(0.5)


def bounds(result, metric):
    return [result[end].sel(metric=metric).item() for end in ("ci_low", "ci_high")]


def close(actual, expected, rtol=1e-8):
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=1e-10)


def wilson(p, n):
    """The two shares that are Z standard errors from p."""
    return np.sort(np.roots([1 + Z**2 / n, -2 * p - Z**2 / n, p**2]).real)


def around(centre, variance, degrees):
    return centre + np.array([-1, 1]) * stats.t.ppf(0.975, degrees) * math.sqrt(variance)


def kish(weights):
    return weights.sum() ** 2 / (weights**2).sum()


def held_out(model, y, cv, groups=None, weights=None):
    """Return the tested rows and their predictions."""
    rows, made = [], []
    for train, test in cv.split(X, y, groups):
        extra = {} if weights is None else {"sample_weight": weights[train]}
        rows.append(test)
        made.append(clone(model).fit(X[train], y[train], **extra).predict(X[test]))
    return np.concatenate(rows), np.concatenate(made)


@pytest.mark.parametrize("cv", [dv.KFold(7), dv.KFold(4, repeats=3), dv.Holdout(repeats=6)])
def test_several_folds_give_the_corrected_t(cv):
    result = dv.cross_validate(Ridge(), (X, NUMBERS), cv=cv)
    ratio = result.n_test.mean().item() / result.n_train.mean().item()
    for metric in ("mse", "rmse", "mae", "r2"):
        own = result.sel(metric=metric)
        folds = own.fold_score.to_numpy()
        variance = (1 / len(folds) + ratio) * folds.var(ddof=1)
        expected = around(own.score.item(), variance, len(folds) - 1)
        close(bounds(result, metric), expected.clip(*BUILT_IN[metric].bounds))
    assert "Nadeau and Bengio" in result.attrs["interval_method"] == result.ci_low.attrs["method"]
    assert "deviation" not in result


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_a_rate_without_errors_gets_wilsons_width_from_its_own_denominator(weights):
    data = dv.Dataset(X + 50 * CLASSES[:, None], CLASSES, weights=weights)
    result = dv.cross_validate(GaussianNB(), data)
    weights = np.ones(N) if weights is None else weights
    close(bounds(result, "error"), wilson(0, kish(weights)))
    close(bounds(result, "recall"), wilson(1, kish(weights[CLASSES == 1])))
    close(bounds(result, "false_positive_rate"), wilson(0, kish(weights[CLASSES == 0])))
    assert bounds(result, "kappa")[0] < 0.95


def test_a_rate_holds_both_intervals():
    y = CLASSES.copy()
    y[0] ^= 1
    result = dv.cross_validate(GaussianNB(), (X + 50 * CLASSES[:, None], y), cv=20).sel(
        metric="error"
    )
    t = around(1 / N, (1 / 20 + 1 / 19) * result.fold_score.var(ddof=1).item(), 19)
    assert t[0] < 0 < t[1] < wilson(1 / N, N)[1]
    close([result.ci_low, result.ci_high], [0, wilson(1 / N, N)[1]])


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(("cv", "times"), [(HOLDOUT, 1), (dv.LeaveOneOut(), 2)])
def test_one_test_set_goes_by_its_rows(cv, times, weights):
    result = dv.cross_validate(Ridge(), dv.Dataset(X, NUMBERS, weights=weights), cv=cv)
    rows, made = held_out(Ridge(), NUMBERS, cv, weights=weights)
    own = np.ones(len(rows)) if weights is None else weights[rows]
    for metric, losses in {
        "mse": (made - NUMBERS[rows]) ** 2,
        "mae": abs(made - NUMBERS[rows]),
    }.items():
        mean, n = np.average(losses, weights=own), kish(own)
        variance = times * np.average((losses - mean) ** 2, weights=own) / (n - 1)
        close(bounds(result, metric), around(mean, variance, n - 1))
    close(bounds(result, "rmse"), np.sqrt(bounds(result, "mse")))

    result = dv.cross_validate(GaussianNB(), dv.Dataset(X, CLASSES, weights=weights), cv=cv)
    rows, made = held_out(GaussianNB(), CLASSES, cv, weights=weights)
    own, right = np.ones(len(rows)) if weights is None else weights[rows], made == CLASSES[rows]
    for metric, among in {"accuracy": made >= 0, "precision": made == 1}.items():
        share = np.average(right[among], weights=own[among])
        close(bounds(result, metric), wilson(share, kish(own[among]) / times))


@pytest.mark.parametrize("model", [Ridge(), KNeighborsRegressor()])
@pytest.mark.parametrize(("cv", "times"), [(HOLDOUT, 1), (dv.LeaveOneOut(), 2)])
def test_groups_count_in_place_of_rows(model, cv, times):
    result = dv.cross_validate(model, dv.Dataset(X, NUMBERS, groups=GROUPS), cv=cv)
    rows, made = held_out(model, NUMBERS, cv, GROUPS)
    losses, codes = abs(made - NUMBERS[rows]), np.unique(GROUPS[rows], return_inverse=True)[1]
    totals, n = np.bincount(codes, losses - losses.mean()), kish(np.bincount(codes))
    variance = times * n / (n - 1) * (totals**2).sum() / len(rows) ** 2
    close(bounds(result, "mae"), around(losses.mean(), variance, n - 1))


def test_copies_in_a_group_add_no_certainty():
    model, copies = GaussianNB().fit(X, CLASSES), np.arange(N).repeat(20)
    once = dv.score(model, (X, CLASSES))
    copied = dv.score(model, dv.Dataset(X[copies], CLASSES[copies], groups=copies))
    for metric in ("error", "recall", "kappa"):
        close(bounds(copied, metric), bounds(once, metric))


def test_a_large_score_is_exact_for_losses_and_near_for_the_rest():
    rng = np.random.default_rng(1)
    features = rng.normal(size=(5000, 1))
    y = 1e9 + features[:, 0] + rng.normal(size=5000)
    model = LinearRegression().fit(features, y)
    result, losses = dv.score(model, (features, y)), (model.predict(features) - y) ** 2
    close(bounds(result, "mse"), around(losses.mean(), stats.sem(losses) ** 2, 4999))
    r2 = result.score.sel(metric="r2").item()
    close(np.diff(bounds(result, "r2")), 2 * Z * math.sqrt(4 * r2 * (1 - r2) ** 2 / 5000), 0.1)
    assert "row" in result.attrs["interval_method"]


@dataclass
class Absolute:
    """Its merge works in place, as a user's may."""

    total: float
    weight: float

    @classmethod
    def summarise(cls, p):
        return cls(p.total(abs(p.outputs["predict"] - p.observed)[:, 0]), p.weight)

    def merge(self, other):
        self.total += other.total
        self.weight += other.weight
        return self


def jackknife(function):
    """The variance of a function of the rows, from its values without each of the few parts."""
    parts = scramble(0, np.arange(N)) % FEW_PARTS
    held, sizes = np.unique(parts, return_counts=True)
    values, others = np.array([function(parts != part) for part in held]), 1 - sizes / N
    deviations, n = (values - np.average(values, weights=others)) * others, kish(sizes)
    return n / (n - 1) * (deviations**2).sum(), n - 1


def test_users_metrics_get_a_jackknife():
    model = Ridge().fit(X, NUMBERS)
    metrics = [
        dv.MergeableMetric("own", Absolute, lambda s: s.total / s.weight, greater_is_better=False),
        dv.Metric("function", sk.mean_absolute_error, greater_is_better=False),
        "neg_mean_absolute_error",
    ]
    result = dv.score(model, (X, NUMBERS), metrics=metrics)
    losses = abs(model.predict(X) - NUMBERS)
    expected = around(losses.mean(), *jackknife(lambda rows: losses[rows].mean()))
    close(bounds(result, "own"), expected)
    close(bounds(result, "function"), expected)
    close(bounds(result, "neg_mean_absolute_error"), -expected[::-1])


def test_ranking_metrics_get_the_same_interval_as_their_scorers():
    scorers = {f"own_{name}": sk.get_scorer(name) for name in ("roc_auc", "average_precision")}
    metrics = {name: name for name in ("roc_auc", "average_precision")} | scorers
    result = dv.cross_validate(GaussianNB(), (X, CLASSES), cv=HOLDOUT, metrics=metrics)
    for name in ("roc_auc", "average_precision"):
        close(bounds(result, name), bounds(result, f"own_{name}"))
        assert 0.1 < np.diff(bounds(result, name)) < 0.5


def test_coarse_ranks_barely_move_an_interval(monkeypatch):
    rng = np.random.default_rng(2)
    y = rng.integers(0, 2, 20_000)
    data = rng.normal(size=(len(y), 1)) + y[:, None], y
    width = lambda: np.diff(bounds(dv.score(model, data, metrics="roc_auc"), "roc_auc"))  # noqa: E731
    model = GaussianNB().fit(*data)
    exact = width()
    monkeypatch.setattr("dvalid.metrics.ranking.COARSE_SCORES", 200)
    assert 0 < abs(width() / exact - 1) < 0.02


def test_a_function_that_needs_every_row_keeps_its_score():
    metric = dv.Metric("all", lambda y, _: {N: 1.0}[len(y)], greater_is_better=True)
    result = dv.score(Ridge().fit(X, NUMBERS), (X, NUMBERS), metrics=metric)
    assert result.score.item() == 1
    assert np.isnan(bounds(result, "all")).all()


def test_bounds_clip_and_are_checked():
    worst = partial(dv.Metric, "worst", sk.max_error, greater_is_better=False)
    metrics = {"free": worst(), "clipped": worst(bounds=(0, np.inf)), "neg": "neg_max_error"}
    y = NUMBERS + 100 * (np.arange(N) == 0)
    result = dv.cross_validate(Ridge(), (X, y), cv=2, metrics=metrics)
    assert bounds(result, "free")[0] < bounds(result, "clipped")[0] == bounds(result, "neg")[1] == 0
    with pytest.raises(dv.DvalidError, match=r"bounds=\(1, 0\)"):
        worst(bounds=(1, 0))


@given(
    st.integers(0, 2**16),
    st.integers(2, 4),
    st.sampled_from([3, HOLDOUT, dv.LeaveOneOut()]),
    st.booleans(),
    st.booleans(),
)
def test_every_defined_score_lies_in_an_interval_within_its_range(seed, k, cv, grouped, weighted):
    rng = np.random.default_rng(seed)
    y, groups = np.arange(12 * k) % k, np.arange(12 * k) // k if grouped else None
    features = rng.normal(size=(len(y), 2)) + rng.choice([0, 2, 50]) * y[:, None]
    weights = rng.exponential(size=len(y)) * (np.arange(len(y)) > 0) if weighted else None
    pooled_only = isinstance(cv, dv.LeaveOneOut) and not grouped
    metrics = [
        m for m in BUILT_IN.values() if m.applies_to == "classes" and m.pooled >= pooled_only
    ]
    data = dv.Dataset(features, y, groups=groups, weights=weights)
    result = dv.cross_validate(GaussianNB(), data, cv=cv, metrics=metrics)
    for metric in metrics:
        score, (low, high) = (
            result.score.sel(metric=metric.name).item(),
            bounds(result, metric.name),
        )
        if np.isnan(score):
            assert np.isnan([low, high]).all()
        else:
            assert metric.bounds[0] - 1e-9 <= low <= score <= high <= metric.bounds[1] + 1e-9
            assert high - low > 1e-3 or metric.name in ("log_loss", "brier", "margin")


@pytest.mark.parametrize("cv", [dv.Resubstitution(), [(range(80), range(60, N))], "oob"])
def test_without_a_method_there_is_no_interval(cv):
    result = dv.cross_validate(dv.ForestClassifier(5), (X, CLASSES), cv=cv)
    assert result.score.notnull().all()
    assert (result.ci_low.isnull() & result.ci_high.isnull()).all()
    assert result.attrs["interval_method"].startswith("none")


@pytest.mark.parametrize("cv", [3, HOLDOUT, dv.LeaveOneOut()])
def test_a_failed_candidate_has_none_and_spoils_no_other(cv):
    data = X[:20], CLASSES[:20]
    result = dv.sweep(GaussianNB(), data, grid={"var_smoothing": [-1, 1e-9]}, cv=cv)
    assert result.ci_low[0].isnull().all()
    close(result.ci_high[1], dv.cross_validate(GaussianNB(), data, cv=cv).ci_high)


ROUTES = {
    "moments": (Ridge(), np.c_[NUMBERS, X[:, 1] ** 2]),
    "neighbors": (KNeighborsClassifier(), CLASSES),
    "stream": (LogisticRegression(solver="newton-cholesky"), CLASSES),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("groups", [None, GROUPS])
def test_every_route_gives_what_refitting_gives(route, groups):
    model, y = ROUTES[route]
    study = partial(dv.cross_validate, model, dv.Dataset(X, y, groups=groups), cv=HOLDOUT)
    fast, plain = study(train_score=True, predictions=True), study(shortcuts=False)
    for name in ("ci_low", "ci_high", "deviation"):
        close(fast[name], plain[name], 1e-6)


@pytest.mark.parametrize("model", [dv.ForestRegressor(5), dv.Incremental(SGDRegressor())])
def test_our_own_models_get_the_interval_of_their_score(model):
    data = dv.Dataset(X, NUMBERS, groups=GROUPS)
    train, test = dv.train_test_split(data, test=0.5)
    result, alone = dv.cross_validate(model, data, cv=HOLDOUT), dv.score(dv.fit(model, train), test)
    close([result.ci_low, result.ci_high], [alone.ci_low, alone.ci_high], 1e-6)


@pytest.mark.parametrize("n_groups", [None, 300, 2500])
def test_chunks_and_workers_change_nothing(cluster, tmp_path, n_groups):
    rng = np.random.default_rng(3)
    features, groups = rng.normal(size=(6000, 2)), n_groups and rng.integers(0, n_groups, 6000)
    y, weights = features[:, 0] + rng.normal(size=6000), rng.exponential(size=6000)
    data = dv.Dataset(features, y, groups=groups, weights=weights)
    stored = data.to_zarr(tmp_path / "data.zarr", chunk_rows=700)
    study = partial(dv.sweep, Ridge(), grid={"alpha": [1, 500]}, cv=HOLDOUT)
    names = ["ci_low", "ci_high", "deviation", "degrees_of_freedom"]
    xr.testing.assert_allclose(study(stored, client=cluster)[names], study(data)[names], rtol=1e-7)


@pytest.mark.parametrize(
    ("world", "scheme"),
    [
        ("rare errors (1%)", "k-fold"),
        ("classes, groups", "holdout"),
        ("regression, weights", "leave-one-out"),
    ],
)
def test_intervals_cover_the_true_error(world, scheme):
    held = coverage.shares(partial(coverage.covers, coverage.WORLDS[world][0], scheme), 100)
    assert next(iter(held.values())) >= coverage.LEAST_COVERAGE


def test_a_function_sees_many_rows_only_thrice_unless_it_is_no_mean():
    rng, seen = np.random.default_rng(4), []
    data = rng.normal(size=(40_000, 1)), rng.normal(size=40_000)
    model = Ridge().fit(*data)

    def total(y, made):
        return abs(y - made).sum()

    def mean(y, made):
        seen.append(len(y))
        return total(y, made) / len(y)

    metrics = [dv.Metric(f.__name__, f, greater_is_better=False) for f in (mean, total)]
    own = dv.MergeableMetric("own", Absolute, lambda s: s.total / s.weight, greater_is_better=False)
    result = dv.score(model, data, metrics=[*metrics, own])
    assert sum(seen) == 3 * 40_000
    close(bounds(result, "mean"), bounds(result, "own"))
    assert np.diff(bounds(result, "total")) > 40_000 * np.diff(bounds(result, "mean"))


def test_a_curve_keeps_the_method_where_its_first_size_fails():
    data, cv = (X[:12], NUMBERS[:12]), dv.LeaveOneOut()
    curve = dv.learning_curve(KNeighborsRegressor(3), data, sizes=[2, 1.0], cv=cv)
    assert curve.ci_low[0].isnull().all()
    close(curve.ci_low[1], dv.cross_validate(KNeighborsRegressor(3), data, cv=cv).ci_low)


@pytest.mark.parametrize("cv", [HOLDOUT, dv.LeaveOneOut()])
def test_a_search_of_one_candidate_has_its_interval(cv):
    data = dv.Dataset(X, NUMBERS, groups=GROUPS)
    nested = dv.cross_validate(dv.Search(Ridge(), {"alpha": [1]}, cv=2), data, cv=cv)
    close(nested.ci_high, dv.cross_validate(Ridge(), data, cv=cv).ci_high)
