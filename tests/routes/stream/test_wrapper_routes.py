import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import Ridge, SGDClassifier, SGDRegressor
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import dvalid as dv
from tests.routes.refit.plain import Vandal
from tests.routes.stream import stream_cases as cases

N_ROWS = 240
EVERYTHING = {"train_score": True, "predictions": True}
awkward = given(
    seed=st.integers(0, 99),
    n_classes=st.sampled_from([0, 2, 3]),
    quirk=st.sampled_from([None, *(quirk for quirk in cases.QUIRKS if quirk != "wide")]),
    form=st.sampled_from(list(cases.FORMS)),
    weights=cases.weights(N_ROWS),
    cv=cases.schemes(N_ROWS),
    limit=st.sampled_from([None, 100_000]),
)


def assert_are_plain_loops(models, route, seed, n_classes, quirk, form, weights, cv, limit):
    X, y = cases.make(seed, N_ROWS, n_classes, quirk)
    X = cases.FORMS[form](X)
    data = cases.in_blocks(dv.Dataset(X, y, weights=weights), 20 + seed)
    result = dv.sweep(dict(enumerate(models)), data, cv=cv, memory_limit=limit, **EVERYTHING)
    assert set(result.route.values) == {route}
    for number, model in enumerate(models):
        own, atol = result.isel(candidate=number), 1e-5 if quirk in ("float32", "offset") else 1e-9
        cases.assert_is_plain_loop(own, model, X, y, cv, atol, sample_weight=weights)


@cases.scaler_may_round
@settings(max_examples=15)
@awkward
def test_incremental_is_the_plain_loop(**case):
    last = SGDClassifier(loss="modified_huber", alpha=0.1) if case["n_classes"] else SGDRegressor()
    scaler = StandardScaler(with_mean=case["form"] != "sparse", copy=False)
    model = make_pipeline(scaler, Normalizer(), last)
    models = [
        dv.Incremental(model, epochs=epochs, batch_size=25, random_state=seed)
        for epochs, seed in [(1, 0), (2, 0), (1, 1)]
    ]
    assert_are_plain_loops(models, "stream", **case)


@settings(max_examples=15)
@awkward
def test_subsample_is_the_plain_loop(**case):
    model = DecisionTreeClassifier(max_depth=3) if case["n_classes"] else SGDRegressor(tol=None)
    model = make_pipeline(Normalizer(copy=False), model)
    sizes = [9, 9, 50, *([] if case["limit"] else [N_ROWS])]
    models = [dv.Subsample(model, size, random_state=case["seed"]) for size in sizes]
    assert_are_plain_loops(models, "subsample", **case)


@pytest.mark.parametrize("form", cases.FORMS)
def test_a_sort_of_several_levels_gives_the_batches_of_a_fit_in_memory(form, monkeypatch):
    monkeypatch.setattr("dvalid.routes.stream.mixing._MOST_PILES", 2)
    X, y = cases.make(n_rows=2000, n_classes=3)
    X, model = (
        cases.FORMS[form](X),
        dv.Incremental(SGDClassifier(), epochs=1, batch_size=40, random_state=4),
    )
    data = cases.in_blocks(dv.Dataset(X, y), 170)
    assert dv.plan(model, data, memory_limit=2**17).routes.scratch.item() > 0
    streamed = dv.fit(model, data, memory_limit=2**17).estimator_
    assert_array_equal(streamed.coef_, clone(model).fit(X, y).estimator_.coef_)


def test_sorted_labels_score_as_shuffled_ones():
    X, y = cases.make(n_rows=40_000, n_classes=4, quirk="separable")
    mixed = np.random.default_rng(0).permutation(40_000)
    model = dv.Incremental(SGDClassifier(alpha=1e-3), epochs=2, batch_size=1000)
    sorted_, shuffled = (
        dv.cross_validate(model, cases.in_blocks(data, 3000), cv=3, memory_limit="4MB")
        for data in (dv.Dataset(X, y), dv.Dataset(X[mixed], y[mixed]))
    )
    assert shuffled.score.sel(metric="accuracy") > 0.7
    assert_allclose(sorted_.score[1], shuffled.score[1], atol=0.03)


def test_candidates_that_share_transformers_and_batches_score_as_they_do_alone():
    data, model = cases.make(), make_pipeline(StandardScaler(), SGDClassifier(loss="log_loss"))
    model = dv.Incremental(model, batch_size=30)
    grid = {"model__sgdclassifier__alpha": [-1, 0.1, 1], "epochs": [1, 2]}
    grid |= {"model__standardscaler__with_std": [True, False]}
    together = dv.sweep(model, data, grid=grid, cv=3, metrics="log_loss")
    assert (together.failure != "").any("fold").sum() == 4
    for number, params in together.encoding["candidates"].items():
        if -1 not in params.values():
            alone = dv.cross_validate(
                clone(model).set_params(**params), data, cv=3, metrics="log_loss"
            )
            assert_array_equal(together.fold_score[number], alone.fold_score)


def test_a_sample_is_not_spoilt_by_a_candidate_that_overwrites_it():
    X, y = cases.make(n_classes=0)
    before, model = X.copy(), dv.Subsample(Vandal(), 20)
    result = dv.sweep(model, (X, y), grid={"model__shift": range(12)}, cv=3)
    assert_array_equal(result.score, result.score[[0] * 12])
    assert_array_equal(X, before)


def test_groups_reach_a_search_within_a_sample():
    X, y = cases.make(n_classes=0)
    search = GridSearchCV(Ridge(), {"alpha": [0.1, 10]}, cv=GroupKFold(3))
    model, groups = dv.Subsample(search, 40, random_state=3), np.arange(90) % 9
    ours = dv.fit(model, cases.in_blocks(dv.Dataset(X, y, groups=groups), 25)).estimator_
    plain = clone(model).fit(X, y, groups=groups).estimator_
    assert_array_equal(ours.cv_results_["mean_test_score"], plain.cv_results_["mean_test_score"])


def test_text_in_a_store_with_unlabelled_rows(tmp_path):
    words = np.random.default_rng(0).choice(["red", "ripe", "fast", "car"], (900, 3))
    X = pd.DataFrame({"text": list(map(" ".join, words))})
    y = np.where(np.arange(900) % 10, np.where((words == "car").any(axis=1), "car", "fruit"), "")
    steps = FunctionTransformer(np.ravel), HashingVectorizer(n_features=32), SGDClassifier()
    model = dv.Incremental(make_pipeline(*steps), batch_size=50, random_state=0)
    data = cases.in_blocks(dv.Dataset(X, y).to_zarr(tmp_path / "text.zarr", chunk_rows=100), 100)
    ours, plain = dv.fit(model, data, memory_limit=2**16), clone(model).fit(X[y != ""], y[y != ""])
    assert_array_equal(ours.decision_function(X), plain.decision_function(X))


@pytest.mark.parametrize(
    "model",
    [dv.Incremental(GaussianNB(), random_state=0), dv.Subsample(GaussianNB(), 12, random_state=0)],
)
def test_leave_one_out(model):
    X, y = cases.make(n_rows=24)
    result = dv.cross_validate(model, (X, y), cv=dv.LeaveOneOut(), predictions=True)
    others = ~np.eye(24, dtype=bool)
    plain = [clone(model).fit(X[own], y[own]).predict_proba(X[~own])[0] for own in others]
    assert_allclose(result.probability[0], plain)


class Subclass(dv.Incremental):
    pass


def test_a_subclass_is_declined():
    assert "is a subclass" in dv.plan(Subclass(GaussianNB()), cases.make()).routes.why["refit"]


@pytest.mark.parametrize(
    ("model", "remedy"),
    [(dv.Incremental(GaussianNB()), "batch_size"), (dv.Subsample(GaussianNB(), 900), "max_rows")],
)
def test_a_batch_or_sample_too_large_for_memory_is_refused(model, remedy):
    for study in (dv.fit, dv.sweep):
        with pytest.raises(dv.DvalidError, match=f"smaller {remedy}"):
            study(model, cases.make(n_rows=1000), memory_limit=2**16)
