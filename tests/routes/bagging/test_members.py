import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import get_task_stream
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import ensemble as sk
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_iris, make_classification
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier

import dvalid as dv
from tests.studies.plain_cube import CLASS_METRICS, REGRESSION_METRICS, plain_cube

X, CLASSES = load_iris(return_X_y=True)
LENGTHS = X[:, :1] + X[:, 1:2] * np.random.default_rng(0).normal(size=(150, 1))
MODELS = [
    sk.RandomForestClassifier(),
    sk.RandomForestRegressor(max_samples=0.6, min_samples_leaf=3),
    sk.ExtraTreesClassifier(bootstrap=True, max_depth=3),
    sk.ExtraTreesRegressor(bootstrap=True),
    sk.BaggingClassifier(max_features=2, bootstrap_features=True),
    sk.BaggingClassifier(KNeighborsClassifier(1), max_samples=4, bootstrap=False),
    sk.BaggingClassifier(RidgeClassifier(), max_samples=0.5),
    sk.BaggingRegressor(Ridge(), max_features=0.5),
]


def member_outputs(model):
    """Each member's own answer, with a column for every class."""
    features = getattr(model, "estimators_features_", [slice(None)] * model.n_estimators)
    for member, own in zip(model.estimators_, features, strict=True):
        if not is_classifier(model):
            yield member.predict(X[:, own])
        elif hasattr(member, "predict_proba"):
            yield member.predict_proba(X[:, own]) @ np.eye(3)[member.classes_.astype(int)]
        else:
            yield np.eye(3)[member.predict(X[:, own])]


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_the_cube_equals_its_definition_fitted_or_not(model):
    model = clone(model).set_params(n_estimators=7, random_state=5)
    y, metrics = (CLASSES, CLASS_METRICS) if is_classifier(model) else (LENGTHS, REGRESSION_METRICS)
    fitted, options = clone(model).fit(X, y.ravel()), {"trees": [6, 0, 3, 4], "in_bag": "skip"}
    values, coverage = plain_cube(
        [*member_outputs(fitted)], fitted.estimators_samples_, y, **options
    )
    for own in (model, fitted):
        cube = dv.oob_error(own, (X, y), metrics=list(metrics), **options)
        assert_allclose(cube, values, atol=1e-12)
        assert_allclose(cube["coverage"], coverage)
    assert not hasattr(model, "estimators_")


@pytest.mark.parametrize(
    "form", [np.asarray, sparse.csr_matrix, lambda X: pd.DataFrame(X, columns=list("abcd"))]
)
def test_the_ensemble_is_scikit_learns_own_oob_score(form):
    names = np.array(["c", "a", "b"])[CLASSES]
    model = sk.RandomForestClassifier(30, oob_score=True, random_state=0)
    fitted = clone(model).fit(form(X), names)
    for own in (model, fitted):
        score = dv.oob_error(own, (form(X), names), metrics="accuracy", mode="ensemble")
        assert score.item() == pytest.approx(fitted.oob_score_)


def test_weights_reach_the_members():
    weights = np.random.default_rng(0).uniform(0.5, 1.5, 150)
    data, model = (
        dv.Dataset(X, LENGTHS, weights=weights),
        sk.RandomForestRegressor(5, random_state=0),
    )
    fitted = clone(model).fit(X, LENGTHS[:, 0], sample_weight=weights)
    values, _ = plain_cube([*member_outputs(fitted)], fitted.estimators_samples_, LENGTHS, weights)
    for own in (model, fitted):
        assert_allclose(dv.oob_error(own, data, metrics=list(REGRESSION_METRICS)), values)


def test_members_are_tasks_on_both_workers(cluster):
    model = sk.RandomForestClassifier(4)
    with get_task_stream(cluster) as stream:
        cube = dv.oob_error(model, (X, CLASSES), client=cluster)
    trees = [task["worker"] for task in stream.data if task["key"].startswith("tree-")]
    assert (len(trees), len(set(trees))) == (4, 2)
    xr.testing.assert_allclose(cube, dv.oob_error(model, (X, CLASSES)))


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize("by_class", [False, True])
def test_a_class_that_weights_keep_in_every_bag_is_refused(fitted, by_class):
    X, y = make_classification(1000, weights=[0.98], flip_y=0, random_state=0)
    weights = None if by_class else np.where(y, 49.0, 1.0)
    model = sk.RandomForestClassifier(5, class_weight="balanced" if by_class else None)
    model = model.fit(X, y, sample_weight=weights) if fitted else model
    with pytest.raises(dv.DvalidError, match=r"class 1 are hardly ever .* dv\.ForestClassifier"):
        dv.oob_error(model, dv.Dataset(X, y, weights=weights))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (sk.ExtraTreesClassifier(), {}, "Pass bootstrap=True"),
        (sk.BaggingClassifier(bootstrap=False), {}, "Pass bootstrap=True"),
        (sk.RandomForestClassifier(0), {}, "n_estimators=0"),
        (sk.RandomForestClassifier(), {"memory_limit": "100kB"}, "which work at any size"),
        (
            sk.RandomForestClassifier(),
            {"data": dv.Dataset(X, CLASSES, groups=np.arange(150) // 2)},
            "has groups",
        ),
        (sk.GradientBoostingClassifier(), {}, "has no bags"),
    ],
)
def test_refusals_give_the_cause_and_the_remedy(model, options, message):
    with pytest.raises(dv.DvalidError, match=message):
        dv.oob_error(model, **{"data": (X, CLASSES)} | options)


@pytest.mark.parametrize("model", [*MODELS[:2], MODELS[4]], ids=str)
@pytest.mark.parametrize(
    "change",
    [
        lambda X, y: (X[::-1], y[::-1]),
        lambda X, y: (X, y[::-1]),
        lambda X, y: (X * 2, y),
        lambda X, y: (X[:, :3], y),
        lambda X, y: (X[:140], y[:140]),
        lambda X, y: (np.tile(X, (2, 1)), np.tile(y, 2)),
    ],
)
def test_a_fitted_model_refuses_other_data(model, change):
    y = CLASSES if is_classifier(model) else LENGTHS[:, 0]
    fitted = clone(model).set_params(n_estimators=5, random_state=0).fit(X, y)
    with pytest.raises(dv.DvalidError, match="fitted on other"):
        dv.oob_error(fitted, change(X, y))


def test_weights_that_keep_most_of_the_weight_in_every_bag_are_refused():
    data = dv.Dataset(X, LENGTHS, weights=np.where(np.arange(150) < 8, 100, 1))
    with pytest.raises(dv.DvalidError, match="heaviest rows are hardly ever out of bag"):
        dv.oob_error(sk.RandomForestRegressor(5), data)


def test_a_warm_started_model_is_scored_only_if_it_knows_its_bags():
    def warm(kind):
        model = kind(n_estimators=3, warm_start=True, random_state=0).fit(X, CLASSES)
        return model.set_params(n_estimators=6).fit(X, CLASSES)

    forest = warm(sk.RandomForestClassifier)
    xr.testing.assert_equal(*(dv.oob_error(own, (X, CLASSES)) for own in (forest, clone(forest))))
    with pytest.raises(dv.DvalidError, match="bags of only 3 of its 6 members"):
        dv.oob_error(warm(sk.BaggingClassifier), (X, CLASSES), trees=[0])


def test_a_fitted_forest_takes_a_nullable_table():
    table = pd.DataFrame(X, columns=list("abcd")).convert_dtypes()
    table.iloc[::9, 0] = pd.NA
    model = sk.RandomForestClassifier(4, random_state=0)
    cubes = (
        dv.oob_error(own, (table, CLASSES)) for own in (clone(model).fit(table, CLASSES), model)
    )
    xr.testing.assert_equal(*cubes)


def test_more_rows_or_targets_than_were_fitted_are_refused():
    balanced = sk.RandomForestClassifier(3, class_weight="balanced").fit(X, CLASSES)
    with pytest.raises(dv.DvalidError, match="fitted on other rows"):
        dv.oob_error(balanced, (np.tile(X, (2, 1)), np.tile(CLASSES, 2)))
    with pytest.raises(dv.DvalidError, match="fitted on other targets"):
        dv.oob_error(sk.BaggingRegressor(Ridge(), 3).fit(X, X[:, 0]), (X, X[:, :2]))


def test_a_candidate_that_raises_fails_alone():
    grid = [{"max_depth": 2}, {"max_depth": -1}, {"random_state": "a"}]
    result = dv.sweep(sk.RandomForestClassifier(3), (X, CLASSES), grid=grid, cv="oob")
    assert np.isnan(result["score"][:, 0]).to_numpy().tolist() == [False, True, True]
    assert "max_depth" in result["failure"][1, 0].item()


@pytest.mark.parametrize("model", [sk.ExtraTreesClassifier(), dv.ForestClassifier(bootstrap=False)])
def test_a_plan_foresees_that_no_row_is_out_of_bag(model):
    assert "out of bag" in dv.plan(model, (X, CLASSES), cv="oob").refusal
