import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA, IncrementalPCA
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge, SGDClassifier, SGDRegressor
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import dvalid as dv

X, y = load_iris(return_X_y=True)
RESAMPLING = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "Batches and samples draw rows whatever their weights.",
)


class Witness(RegressorMixin, BaseEstimator):
    """Notes the rows that it is given, whose one feature is their number."""

    def fit(self, X, y, sample_weight=None, groups=None):
        self.rows_, self.weights_, self.groups_ = X[:, 0], sample_weight, groups
        return self

    def partial_fit(self, X, y, sample_weight=None):
        self.batches_ = [*getattr(self, "batches_", []), (X[:, 0], y, sample_weight)]
        return self


def numbered(n_rows):
    return np.arange(n_rows)[:, None], np.arange(n_rows) * 2.0


@parametrize_with_checks(
    [
        dv.Incremental(SGDClassifier(), batch_size=64),
        dv.Incremental(SGDRegressor(), epochs=20),
        dv.Subsample(DecisionTreeClassifier(), 100),
        dv.Subsample(Ridge(), 100),
    ],
    expected_failed_checks=lambda _: RESAMPLING,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_each_epoch_holds_every_row_once_in_even_batches_and_a_new_order():
    model = dv.Incremental(Witness(), epochs=2, batch_size=300, random_state=0)
    batches = model.fit(*numbered(1001), np.arange(1001) + 1.0).estimator_.batches_
    assert sorted(len(rows) for rows, _, _ in batches) == [250] * 6 + [251] * 2
    rows, targets, weights = map(np.concatenate, zip(*batches, strict=True))
    assert_array_equal(np.sort(rows.reshape(2, -1)), [np.arange(1001)] * 2)
    assert np.mean(rows[:1001] == rows[1001:]) < 0.05
    assert_array_equal([targets, weights], [rows * 2, rows + 1])
    assert all(abs(own.mean() - 500) < 60 for own, _, _ in batches)


def test_a_batch_without_weight_is_skipped():
    weights = (np.arange(150) % 50 == 0) * 1.0
    model = dv.Incremental(SGDClassifier(), batch_size=10, epochs=1, random_state=0)
    assert model.fit(X, y, weights).estimator_.t_ <= 31


def test_each_transformer_learns_from_one_pass_through_the_finished_steps_before_it():
    head = make_pipeline(Normalizer(), "passthrough", StandardScaler())
    model = make_pipeline(head, IncrementalPCA(4), GaussianNB())
    fitted = dv.Incremental(model, epochs=3, batch_size=40).fit(X, y).estimator_
    exact = make_pipeline(Normalizer(), StandardScaler(), PCA()).fit(X)
    assert_allclose(fitted[0][-1].scale_, exact[1].scale_)
    assert_allclose(fitted[1].explained_variance_, exact[2].explained_variance_)
    assert fitted[1].n_samples_seen_ == 150
    assert_array_equal(fitted[2].class_count_, [150] * 3)


def test_a_frozen_step_is_left_alone():
    scaler = StandardScaler().fit(X[:10])
    dv.Incremental(make_pipeline(FrozenEstimator(scaler), GaussianNB())).fit(X, y)
    assert scaler.n_samples_seen_ == 10


def test_text_is_hashed_batch_by_batch():
    texts, labels = ["red apple", "green apple", "fast car", "red car"] * 5, list("ffvv") * 5
    model = make_pipeline(HashingVectorizer(n_features=64, alternate_sign=False), MultinomialNB())
    streamed = dv.Incremental(model, epochs=1, batch_size=3).fit(texts, labels)
    assert_allclose(streamed.predict_proba(texts), model.fit(texts, labels).predict_proba(texts))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda seed: dv.Incremental(SGDClassifier(), random_state=seed),
        lambda seed: dv.Subsample(SGDClassifier(), 50, random_state=seed),
    ],
)
def test_one_seed_decides_the_whole_fit(wrap):
    first, again, other = (wrap(seed).fit(X, y).decision_function(X) for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_a_sample_is_stratified_and_keeps_a_rare_class():
    def counts(sizes):
        labels = np.repeat(np.arange(len(sizes)), sizes)
        model = dv.Subsample(GaussianNB(), 100, random_state=0)
        return model.fit(numbered(len(labels))[0], labels).estimator_.class_count_.tolist()

    assert counts([900, 100]) == [90, 10]
    assert counts([9997, 1, 1, 1]) == [97, 1, 1, 1]


def test_a_sample_spans_the_deciles_in_row_order_with_its_weights_and_groups():
    features, targets = numbered(1000)
    model = dv.Subsample(Witness(), 50, random_state=0)
    seen = model.fit(features, targets, targets + 1, np.arange(1000) // 7).estimator_
    assert_array_equal(np.bincount(seen.rows_ // 100), [5] * 10)
    assert (np.diff(seen.rows_) > 0).all()
    assert_array_equal([seen.weights_, seen.groups_], [seen.rows_ * 2 + 1, seen.rows_ // 7])


def test_few_rows_are_all_taken_and_a_table_keeps_its_names():
    table = pd.DataFrame(X, columns=list("abcd"))
    model = dv.Subsample(SVC(), 150).fit(table, y)
    assert_allclose(model.decision_function(table), SVC().fit(table, y).decision_function(table))
    assert model.feature_names_in_.tolist() == list("abcd")
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (dv.Incremental(SVC()), "SVC has none.*dv.Subsample"),
        (dv.Incremental(make_pipeline(PCA(), GaussianNB())), "PCA has no partial_fit"),
        (dv.Incremental(GaussianNB(), epochs=0), "epochs=0"),
        (dv.Incremental(GaussianNB(), batch_size=0.5), "batch_size=0.5"),
        (dv.Incremental(GaussianNB(), random_state="a"), "random_state='a'"),
        (dv.Incremental(OneVsRestClassifier(SGDClassifier())), "takes no sample_weight"),
        (dv.Subsample(KNeighborsClassifier(), 10), "takes no sample_weight"),
        (dv.Subsample(SVC(), 0.5), "max_rows=0.5"),
        (dv.Subsample("svc", 10), "The model is a str"),
        (dv.Subsample(PCA(), 10), "neither a classifier nor a regressor"),
    ],
)
def test_what_cannot_work_is_refused_alike_by_fit_and_by_a_study(model, message):
    with pytest.raises(dv.DvalidError, match=message):
        model.fit(X, y, np.ones(150))
    with pytest.raises(dv.DvalidError, match=message):
        dv.cross_validate(model, dv.Dataset(X, y, weights=np.ones(150)))
