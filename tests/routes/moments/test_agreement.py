"""The route gives what the plain loop does."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn import model_selection
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, Ridge, RidgeClassifier
from sklearn.metrics import hinge_loss
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dvalid as dv
from tests.routes.moments.cases import TWISTS, compare, in_blocks, make, weights_for

UNSHRUNK = [Phase.generate]  # The cases are small already, and each is a whole sweep.
REGRESSORS = [
    LinearRegression(),
    LinearRegression(tol=1e-2),
    Ridge(0.3, solver="svd"),
    Lasso(0.05, max_iter=10**4),
    ElasticNet(0.1, l1_ratio=0.3, positive=True, max_iter=10**4),
    PLSRegression(2),
    PLSRegression(3, scale=False),
]
CLASSIFIERS = [
    RidgeClassifier(2.0, solver="svd"),
    RidgeClassifier(class_weight="balanced"),
    RidgeClassifier(class_weight={0: 3.0}),
    LDA(),
    LDA(solver="lsqr", shrinkage=0.2),
    LDA(solver="eigen", shrinkage=0.1),
    QDA(),
    QDA(reg_param=0.2),
    QDA(solver="eigen", shrinkage=0.3),
    GaussianNB(),
    GaussianNB(var_smoothing=0.1),
]
FRONTS = [
    [],
    [StandardScaler()],
    [PCA(3, svd_solver="full")],
    [StandardScaler(with_mean=False), PCA(0.95, whiten=True, svd_solver="full")],
]
SPLITS = [
    dv.KFold(3),
    dv.KFold(2, repeats=2),
    dv.Holdout(repeats=2),
    dv.Resubstitution(),
    model_selection.KFold(3),
    model_selection.ShuffleSplit(2, train_size=0.6, test_size=0.2, random_state=0),
    model_selection.TimeSeriesSplit(2),
]


def classifies(model):
    return hasattr(model, "decision_function") or hasattr(model, "predict_proba")


def check(model, front, twist, cv, weighted, size, seed, **options):
    kind = {"n_classes": size + 1} if classifies(model) else {"n_targets": size}
    X, y, exact = make(twist, **kind, seed=seed, n_rows=options.pop("n_rows", 48))
    weights = (
        weights_for(y) if weighted and not isinstance(model, PLSRegression | LDA | QDA) else None
    )
    data, exact = (dv.Dataset(own, y, weights=weights) for own in (X, exact))
    pipeline = make_pipeline(*front, model) if front else model
    # Refit is the right answer where rounding decides, which only these can bring about.
    is_delicate = twist in ("wide", "collinear", "rare class") or "TimeSeries" in repr(cv)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore" if is_delicate else "error")
        compare(pipeline, data, exact, cv=cv, route=None if is_delicate else "moments", **options)


@pytest.mark.parametrize("twist", TWISTS)
@settings(max_examples=8, phases=UNSHRUNK)
@given(
    st.sampled_from(REGRESSORS + CLASSIFIERS),
    st.sampled_from(FRONTS),
    st.sampled_from(SPLITS),
    st.booleans(),
    st.integers(1, 2),
    st.integers(0, 99),
    st.booleans(),
)
def test_folds_equal_the_plain_loop(twist, model, front, cv, weighted, size, seed, train_score):
    check(model, front, twist, cv, weighted, size, seed, train_score=train_score)


@pytest.mark.parametrize("twist", TWISTS)
@settings(max_examples=4, phases=UNSHRUNK)
@given(
    st.sampled_from(REGRESSORS + CLASSIFIERS),
    st.sampled_from([[], [], *FRONTS]),
    st.booleans(),
    st.integers(1, 2),
    st.integers(0, 99),
)
def test_leave_one_out_equals_the_plain_loop(twist, model, front, weighted, size, seed):
    check(model, front, twist, dv.LeaveOneOut(), weighted, size, seed, n_rows=28)


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(fit_intercept=False),
        Ridge(),
        Ridge(fit_intercept=False),
        RidgeClassifier(fit_intercept=False, class_weight={1: 2.0}),
        LDA(),
        LDA(priors=[0.5, 0.3, 0.2]),
        QDA(reg_param=0.1, priors=[0.5, 0.3, 0.2]),
        GaussianNB(var_smoothing=0.05),
    ],
    ids=repr,
)
def test_leave_one_out_by_formula(model, monkeypatch):
    in_blocks(monkeypatch)
    monkeypatch.delattr("dvalid.routes.moments.rowwise._by_downdate")
    X, y, _ = make(n_classes=3 * classifies(model), n_rows=30)
    weights = None if isinstance(model, LDA | QDA) else weights_for(y)
    metrics = ["mae"] if not classifies(model) else ["error"]
    if isinstance(model, LDA | QDA | RidgeClassifier):
        function = lambda y, scores, sample_weight=None: np.abs(scores).mean()  # noqa: E731
        metrics += [dv.Metric("size", function, greater_is_better=True, needs="decision_function")]
    assert compare(model, dv.Dataset(X, y, weights=weights), cv=dv.LeaveOneOut(), metrics=metrics)


@pytest.mark.parametrize("cv", [dv.KFold(4), dv.LeaveOneOut()], ids=repr)
def test_a_column_that_only_one_row_sets(cv):
    X, y, _ = make(n_rows=24)
    X[:, 0] = np.arange(len(X)) == 3
    models = {"scaled": make_pipeline(StandardScaler(), Ridge()), "bare": LinearRegression()}
    assert compare(models, (X, y), cv=cv)


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(positive=True),
        Lasso(0.1, fit_intercept=False),
        make_pipeline(StandardScaler(with_mean=False), Ridge(fit_intercept=False)),
        make_pipeline(PCA(4), StandardScaler(), "passthrough", Ridge(fit_intercept=False)),
        make_pipeline(make_pipeline(StandardScaler(with_std=False), PCA()), Ridge()),
    ],
    ids=range(5),
)
def test_other_settings(model):
    X, y, _ = make(n_targets=2)
    assert compare(model, dv.Dataset(X + 2, y, weights=weights_for(y)))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", [LDA(), QDA(), GaussianNB(), RidgeClassifier()], ids=repr)
def test_every_metric_of_classes(model, n_classes, monkeypatch):
    in_blocks(monkeypatch)
    X, y, _ = make(n_classes=n_classes, n_rows=90)
    metrics = ["error", "kappa", "f1", "mcc", "roc_auc", "average_precision", "f1_macro"]
    if hasattr(model, "predict_proba"):
        metrics += ["log_loss", "brier", "margin"]
    if hasattr(model, "decision_function"):
        metrics += [
            dv.Metric("hinge", hinge_loss, greater_is_better=False, needs="decision_function")
        ]
    data = pd.DataFrame(X / 2, columns=list("abcde")), np.array(list("xyz"))[y]
    assert compare(model, data, cv=3, metrics=metrics, train_score=True)


@pytest.mark.parametrize("cv", [dv.KFold(3), dv.LeaveOneOut(), model_selection.GroupKFold(3)])
def test_groups_and_unlabelled_rows(cv, monkeypatch):
    in_blocks(monkeypatch)
    X, y, _ = make()
    y[10:24] = np.nan
    data = dv.Dataset(X, y, groups=np.arange(len(y)) % 7, weights=weights_for(y) + 0.1)
    metrics = ["mse", "r2", "neg_mean_absolute_percentage_error"]
    assert compare(Ridge(), data, grid={"alpha": [0.1, 9]}, cv=cv, metrics=metrics)


def test_leave_one_out_with_training_scores():
    assert compare(Ridge(), make(n_rows=12)[:2], cv=dv.LeaveOneOut(), train_score=True)


@pytest.mark.parametrize("cv", [dv.KFold(3, repeats=2), dv.LeaveOneOut()], ids=repr)
@pytest.mark.parametrize("predictions", [False, True])
def test_on_a_cluster(cluster, cv, predictions, monkeypatch):
    in_blocks(monkeypatch)
    options = {"cv": cv, "client": cluster, "predictions": predictions}
    assert compare(Ridge(), make(n_rows=30)[:2], grid={"alpha": [1, 5]}, **options)
    assert compare({"q": QDA(), "n": GaussianNB()}, make(n_classes=2)[:2], **options)
