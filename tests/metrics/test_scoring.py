import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression, RidgeClassifier

from dvalid.errors import DvalidError
from dvalid.metrics.classes import Confusion
from dvalid.metrics.footprint import StateBytes
from dvalid.metrics.protocol import MergeableMetric
from dvalid.metrics.scoring import BUILT_IN, merge
from tests.metrics.cases import (
    WEIGHTINGS,
    N,
    classified,
    given_as,
    regressed,
    score,
    scoring_of,
    states_of,
)


@dataclass
class Worst:
    error: float

    @classmethod
    def summarise(cls, p):
        return cls(abs(p.observed - p.outputs["predict"]).max())

    def merge(self, other):
        return Worst(max(self.error, other.error))


WORST = MergeableMetric("worst", Worst, lambda state: state.error, greater_is_better=False)


@pytest.mark.parametrize(
    ("p", "names"),
    [
        (classified(2), "error accuracy kappa precision recall false_positive_rate"),
        (regressed(1), "mse rmse mae r2"),
    ],
)
def test_the_defaults_share_one_state(p, names):
    scoring = scoring_of(None, p)
    assert [metric.name for metric in scoring.metrics] == names.split()
    assert len(scoring.kinds) == 1


def test_our_names_win_a_clash_and_a_dict_renames():
    assert scoring_of("r2", regressed(1)).metrics == (BUILT_IN["r2"],)
    scoring = scoring_of({"a": "r2", "b": "explained_variance", "c": WORST}, regressed(1))
    assert [metric.name for metric in scoring.metrics] == ["a", "b", "c"]


def test_a_users_mergeable_metric_never_sees_an_empty_block():
    p = regressed(1)
    assert score(WORST, p, [0, 9, 9]) == sk.max_error(p.observed, p.outputs["predict"])


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_confusion_equals_scikit_learns(weighting):
    p = classified(4, weighting)
    scoring = scoring_of("roc_auc", p, confusion=True)
    states = scoring.for_pooling(states_of(scoring, p, [1, 30]))
    expected = sk.confusion_matrix(p.observed, p.outputs["predict"], sample_weight=p.weights)
    assert scoring.state(states, Confusion).tabulated() == pytest.approx(expected)


@given(st.integers(2, 40), st.lists(st.integers(0, 900), max_size=6), st.booleans())
def test_confusion_keeps_the_rows_only_while_they_take_less_than_the_table(k, cuts, weighted):
    rng, n_rows = np.random.default_rng(k), max([1, *cuts])
    observed, predicted = rng.integers(k, size=(2, n_rows))
    p = given_as(observed, predicted, k, rng.random(n_rows) if weighted else None)
    scoring = scoring_of("error", p, confusion=True)
    parts = np.split(np.arange(n_rows), sorted(cuts))
    state = scoring.state(merge(scoring.summarise(p.take(own)) for own in parts), Confusion)
    expected = np.zeros((k, k))
    np.add.at(expected, (observed, predicted), p.weights if weighted else 1)
    np.testing.assert_allclose(state.tabulated(), expected)
    assert len(pickle.dumps(state)) < min(16 * n_rows, expected.nbytes) + 2500


def test_confusion_takes_narrow_class_numbers():
    p = replace(given_as([19], [3], 20), observed=np.array([19], np.uint8))
    assert np.argwhere(Confusion.summarise(p).tabulated()).tolist() == [[19, 3]]


def test_regression_has_no_confusion():
    p = regressed(1)
    scoring = scoring_of(None, p, confusion=True)
    assert scoring.state(scoring.summarise(p), Confusion) is None


def test_scores_are_pooled_but_rankings_average_the_folds_with_both_classes():
    p = classified(2)
    y, scores = p.observed, p.outputs["predict_proba"][:, 1]
    one_class = np.flatnonzero(y)[:4]
    folds = [one_class, *np.split(np.delete(np.arange(N), one_class), [15])]
    scoring = scoring_of(["roc_auc", "f1"], p)
    states = [scoring.summarise(p.take(fold)) for fold in folds]
    fold_scores = np.array([scoring.finish(state, whole=False) for state in states])
    pooled = merge(map(scoring.for_pooling, states))
    auc = np.mean([sk.roc_auc_score(y[fold], scores[fold]) for fold in folds[1:]])
    assert pooled[0] is None
    assert scoring.pool(pooled, fold_scores) == pytest.approx(
        [auc, sk.f1_score(y, p.outputs["predict"])]
    )
    assert np.isnan(scoring.pool(pooled, fold_scores[:1])[0])


def test_methods_are_the_preferred_ones_that_the_model_has():
    scoring = scoring_of(["roc_auc", "error"], classified(2))
    assert scoring.methods(LogisticRegression()) == ("predict", "predict_proba")
    assert scoring.methods(RidgeClassifier()) == ("predict", "decision_function")


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("metric", ["error", "log_loss", "roc_auc", "neg_log_loss"])
def test_bytes_per_row_is_about_what_the_states_grow_by(metric, k):
    rng = np.random.default_rng(0)
    y, probability = rng.integers(k, size=2000), rng.random((2000, k))
    p = given_as(y, {"predict": y, "predict_proba": probability}, k, np.ones(2000))
    scoring = scoring_of(metric, p, confusion=True)
    half, whole = (len(pickle.dumps(scoring.summarise(p.take(np.arange(n))))) for n in (1000, 2000))
    assert StateBytes.of(scoring).per_row == pytest.approx((whole - half) / 1000, abs=1)


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ("acuracy", "'acuracy' is unknown. Did you mean 'accuracy'. Choose from error"),
        ("zzz", "'zzz' is unknown. Choose from error"),
        (sk.accuracy_score, "accuracy_score.* greater is better.* dv.Metric"),
        ([lambda model, X, y: 0], "greater is better.* dv.Metric"),
        ("mse", "'mse' is for regression.* Choose from error"),
        ([], r"\[\]. Pass one or more"),
        (["f1", "f1"], "'f1', 'f1'.* its own name"),
        ("log_loss", "needs predict_proba, which RidgeClassifier lacks. Choose"),
    ],
)
def test_refusals_give_the_cause_and_the_remedy(metrics, message):
    with pytest.raises(DvalidError, match=message):
        scoring_of(metrics, classified(2)).methods(RidgeClassifier())


@pytest.mark.parametrize(
    "option",
    [{"needs": "predict"}, {"needs": ()}, {"applies_to": "text"}, {"greater_is_better": None}],
)
def test_a_mergeable_metrics_options_are_checked(option):
    with pytest.raises(DvalidError, match=f"{next(iter(option))}=.* is not known. Pass"):
        replace(WORST, **option)
