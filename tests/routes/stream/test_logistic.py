import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import dvalid as dv
from tests.routes.stream import stream_cases as cases

EVERYTHING = {"train_score": True, "predictions": True}


def newton(C=1.0, **settings):
    return LogisticRegression(**{"solver": "newton-cholesky", "alpha": 1 / C} | settings)


def scaled(model, **settings):
    return make_pipeline(StandardScaler(**settings), model)


def assert_as_refit(models, data, routes, **options):
    ours = dv.sweep(models, data, **EVERYTHING, **options)
    plain = dv.sweep(models, data, shortcuts=False, **EVERYTHING, **options)
    assert ours.route.values.tolist() == routes
    assert set(plain.route.values) == {"refit"}
    assert_array_equal(ours.failure != "", plain.failure != "")
    for name in ("probability", "score", "train_score", "confusion"):
        assert_allclose(ours[name], plain[name], atol=1e-8)
    return ours


@cases.scaler_may_round
@settings(max_examples=40)
@given(
    st.integers(0, 99),
    st.integers(2, 4),
    st.sampled_from([None, *cases.QUIRKS]),
    st.sampled_from(list(cases.FORMS)),
    cases.weights(60),
    cases.schemes(60),
    st.sampled_from([None, {}, {"with_mean": False}, {"with_std": False}]),
    st.fixed_dictionaries(
        {
            "fit_intercept": st.booleans(),
            "class_weight": st.sampled_from([None, "balanced", {0: 3.0}]),
            "tol": st.sampled_from([1e-2, 1e-4, 1e-10]),
        }
    ),
)
def test_it_is_the_plain_loop(seed, n_classes, quirk, form, weights, cv, scaler, options):
    if quirk == "offset":  # Only centred can scikit-learn itself fit these.
        scaler, form = {}, "array"
    if form == "sparse" and scaler is not None:
        scaler = {"with_mean": False}
    if quirk == "rare":
        weights = None if weights is None else weights + 0.1
        options |= {"class_weight": options["class_weight"] and "balanced"}
    X, y = cases.make(seed, 60, n_classes, quirk)
    models = {str(C): newton(C, **options) for C in (0.01, 1, 300)}
    models = {
        C: model if scaler is None else scaled(model, **scaler) for C, model in models.items()
    }
    data = cases.in_blocks(dv.Dataset(cases.FORMS[form](X), y, weights=weights), 7 + seed)
    result = dv.sweep(models, data, cv=cv, **EVERYTHING)
    assert set(result.route.values) == {"stream"}
    steps = [""] if scaler is None else ["standardscaler__", "logisticregression__"]
    per_row = {f"{step}sample_weight": weights for step in steps}
    exact, atol = cases.FORMS[form](X.astype(float)), 1e-5 if quirk == "offset" else 1e-8
    for number, model in enumerate(models.values()):
        own = result.isel(candidate=number)
        cases.assert_is_plain_loop(own, model, exact, y, cv, atol, **per_row)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("C", [0.1, np.inf])
@pytest.mark.parametrize("wrap", [lambda model: model, scaled])
def test_fit_gives_scikit_learns_estimator(n_classes, C, wrap):
    X, codes = cases.make(n_classes=n_classes)
    X, y, model = (
        cases.FORMS["table"](X * [1, 30, 1, 1] + 5),
        np.array(list("abc"))[codes],
        newton(C),
    )
    ours, plain = dv.fit(wrap(model), (X, y)), clone(wrap(model)).fit(X, y)
    assert_allclose(ours.predict_proba(X), plain.predict_proba(X), atol=1e-9)
    for mine, theirs in zip(ours, plain, strict=True) if wrap is scaled else [(ours, plain)]:
        names = {name for name in vars(theirs) if name.endswith("_")}
        assert names == {name for name in vars(mine) if name.endswith("_")}
        for name in names:
            is_number = np.asarray(getattr(theirs, name)).dtype.kind == "f"
            check = assert_allclose if is_number else assert_array_equal
            check(getattr(mine, name), getattr(theirs, name))


def test_steps_that_overshoot_are_halved_as_scikit_learn_halves_them():
    random = np.random.default_rng(15)
    X, y = random.standard_cauchy((40, 3)), np.arange(40) % 3
    weights = random.lognormal(sigma=3, size=40)
    ours, plain = dv.fit(newton(100), dv.Dataset(X, y, weights=weights)), newton(100)
    assert_allclose(ours.coef_, plain.fit(X, y, weights).coef_, atol=1e-8)
    assert ours.n_iter_ == plain.n_iter_


def test_leave_one_out_groups_repeats_and_ranking_metrics():
    X, y = cases.make(n_rows=30, n_classes=3)
    y[0] = 7
    assert_as_refit(newton(), (X, y), ["stream"], cv=dv.LeaveOneOut())
    X, y = cases.make()
    data = cases.in_blocks(dv.Dataset(X, y, groups=np.arange(90) % 11), 20)
    metrics = ["roc_auc", "log_loss", "neg_brier_score"]
    assert_as_refit(newton(), data, ["stream"], cv=dv.KFold(3, repeats=2), metrics=metrics)


def test_fits_that_scikit_learn_refuses_fail():
    X, y = cases.make()
    X[5, 1] = np.nan
    everyone, clean = np.arange(90), np.arange(10, 90)
    folds = [(clean[::2], clean[1::2]), (clean[:20], [1]), (everyone[::-1], [2]), (clean, [5])]
    models = {"plain": newton(), "scaled": scaled(newton()), "wrong": newton(tol=-1)}
    models["unnamed class"] = newton(class_weight={5: 1.0})
    routes = ["stream", "stream", "refit", "stream"]
    failure = assert_as_refit(models, (X, y), routes, cv=folds).failure.values[0]
    assert not failure[0]
    assert "only one class" in failure[1]
    assert all("NaN" in text for text in failure[2:])


def test_where_scikit_learn_changes_solver_the_candidate_is_refitted():
    X, y = cases.make(quirk="offset")
    with warnings.catch_warnings(action="ignore"):
        models = {"raw": newton(), "scaled": scaled(newton())}
        result = dv.sweep(models, (X, y))
        assert result.route.values.tolist() == ["refit", "stream"]
        assert_array_equal(dv.fit(newton(), (X, y)).coef_, newton().fit(X, y).coef_)


def test_too_few_steps_warn():
    X, y = cases.make()
    with pytest.warns(ConvergenceWarning, match="after 2 iterations"):
        ours = dv.fit(newton(max_iter=2), (X, y))
    with pytest.warns(ConvergenceWarning):
        assert_allclose(ours.coef_, newton(max_iter=2).fit(X, y).coef_)


class Subclass(LogisticRegression):
    pass


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (Subclass(solver="newton-cholesky"), "Subclass is not"),
        (newton(solver="lbfgs"), "only LogisticRegression"),
        (newton(l1_ratio=1), "l1_ratio"),
        (newton(verbose=1), "verbose"),
        (newton(max_iter=0), "max_iter"),
        (make_pipeline(MinMaxScaler(), newton()), "behind one StandardScaler"),
        (make_pipeline(StandardScaler(), newton(), verbose=True), "verbose"),
    ],
)
def test_what_is_not_understood_is_declined(model, reason):
    assert reason in dv.plan(model, cases.make()).routes.why["refit"]


def test_features_that_are_not_plain_numbers_are_refitted():
    X, y = cases.make()
    assert_as_refit(newton(), (pd.DataFrame(X).astype(object), y), ["refit"])
    assert_as_refit(newton(), (sparse.eye_array(90, format="csr"), y), ["refit"])
    models = {"centred": scaled(newton()), "plain": newton()}
    assert_as_refit(models, (sparse.csr_array(X), y), ["refit", "stream"])


def test_a_step_too_large_for_memory_is_refused():
    with pytest.raises(dv.DvalidError, match=r"Newton step for 305 features.*dv.Incremental"):
        dv.sweep(newton(), cases.make(n_rows=300, quirk="wide"), memory_limit="4MB")
