import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier

from dvalid.errors import DvalidError
from dvalid.metrics.foreign import Metric
from dvalid.metrics.protocol import Predictions
from dvalid.metrics.scoring import Scoring
from dvalid.target import Target
from tests.metrics.cases import N, classified, regressed, score, scoring_of, states_of

RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.normal(size=(N, 3)), RNG.random(N)
NUMBERS = X + RNG.normal(size=X.shape)
TWO, THREE = np.where(NUMBERS[:, 0] > 0, "yes", "no"), NUMBERS.argmax(axis=1) * 10
NO_AS_POSITIVE = sk.make_scorer(
    sk.average_precision_score, response_method="decision_function", pos_label="no"
)


@pytest.mark.parametrize(
    ("scorer", "model", "y"),
    [
        ("neg_mean_squared_error", Ridge(), NUMBERS[:, 0]),
        ("neg_median_absolute_error", Ridge(), NUMBERS),
        ("explained_variance", Ridge(), NUMBERS[:, 0]),
        ("f1_macro", RidgeClassifier(), TWO),
        ("f1_weighted", RidgeClassifier(), THREE),
        ("neg_log_loss", LogisticRegression(), TWO),
        ("neg_log_loss", LogisticRegression(), THREE),
        ("roc_auc_ovr", LogisticRegression(), THREE),
        ("top_k_accuracy", RidgeClassifier(), THREE),
        (sk.get_scorer("roc_auc"), RidgeClassifier(), TWO),
        (sk.get_scorer("roc_auc"), LogisticRegression(), TWO),
        (sk.make_scorer(sk.fbeta_score, beta=2, pos_label="no"), RidgeClassifier(), TWO),
        (NO_AS_POSITIVE, RidgeClassifier(), TWO),
    ],
)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_scorers_give_what_they_give_on_the_model(scorer, model, y, weights):
    model.fit(X, y)
    target = Target(getattr(model, "classes_", None))
    scoring = Scoring.of(scorer, target, weights is not None, confusion=False)
    scoring = pickle.loads(pickle.dumps(scoring))
    outputs = {method: getattr(model, method)(X) for method in scoring.methods(model)}
    outputs = {
        m: np.column_stack([-v, v]) if m != "predict" and v.ndim == 1 else v
        for m, v in outputs.items()
    }
    outputs["predict"] = target.encode(outputs["predict"])
    p = Predictions(target, np.arange(N), target.encode(y), outputs, weights)
    expected = sk.get_scorer(scorer)(model, X, y, sample_weight=weights)
    assert scoring.finish(states_of(scoring, p, [7, 30])) == pytest.approx([expected])
    assert scoring.metrics[0].greater_is_better


def test_scorers_are_named_with_their_sign():
    loss = sk.make_scorer(sk.max_error, greater_is_better=False)
    scoring = scoring_of([loss, sk.make_scorer(sk.r2_score), "explained_variance"], regressed(1))
    assert [m.name for m in scoring.metrics] == ["neg_max_error", "r2_score", "explained_variance"]


def seen_by_a_function(p, needs="predict"):
    calls = []

    def record(y_true, y_pred, sample_weight=None):
        calls.append((y_true, y_pred, sample_weight))
        return 7

    assert score(Metric("m", record, greater_is_better=True, needs=needs), p, [9, 20, 41], 3) == 7
    return calls.pop()


def test_a_function_sees_the_labels_and_weights_in_row_order():
    p = classified(4, "positive")
    labels = np.array(list("abcd"))
    expected = (labels[p.observed], labels[p.outputs["predict"]], p.weights)
    np.testing.assert_equal(seen_by_a_function(p), expected)


@pytest.mark.parametrize(("n_targets", "shape"), [(1, (N,)), (3, (N, 3))])
def test_one_target_is_a_vector(n_targets, shape):
    y_true, y_pred, weights = seen_by_a_function(regressed(n_targets))
    assert (y_true.shape, y_pred.shape, weights) == (shape, shape, None)


@pytest.mark.parametrize("needs", ["predict_proba", "decision_function"])
@pytest.mark.parametrize(("k", "positive", "column"), [(2, -1, 1), (2, 0, 0), (4, -1, slice(4))])
def test_two_classes_give_the_positive_column(needs, k, positive, column):
    p = classified(k, positive=positive)
    assert np.array_equal(seen_by_a_function(p, needs)[1], p.outputs[needs][:, column])


def test_writing_to_the_arrays_changes_no_other_score():
    def overwrite(y_true, y_pred):
        y_pred[:] = 0
        return 0

    p = regressed(1)
    scoring = scoring_of([Metric("m", overwrite, greater_is_better=True), "explained_variance"], p)
    expected, states = score("explained_variance", p), scoring.summarise(p)
    p.outputs["predict"][:] = 0
    assert scoring.finish(states)[1] == expected


@pytest.mark.parametrize(
    "metric",
    [
        NO_AS_POSITIVE,
        Metric("auc", sk.roc_auc_score, greater_is_better=True, needs="predict_proba"),
    ],
)
def test_foreign_rankings_are_not_pooled_and_need_both_classes(metric):
    p = replace(classified(2), target=Target(np.array(["no", "yes"])))
    assert not scoring_of(metric, p).metrics[0].pooled
    assert np.isnan(score(metric, p.take(np.flatnonzero(p.observed))))


def test_no_weight_is_undefined():
    assert np.isnan(score("explained_variance", replace(regressed(1), weights=np.zeros(N))))


def test_a_rejection_is_nan_on_a_fold_and_an_error_on_the_whole():
    p = classified(4)
    scoring = scoring_of(["neg_log_loss", "error"], p)
    states = scoring.summarise(p.take(np.flatnonzero(p.observed)))
    assert np.isnan(scoring.finish(states, whole=False)).tolist() == [True, False]
    with pytest.raises(DvalidError, match=r"(?s)'neg_log_loss' failed: .* choose another"):
        scoring.finish(states)


@pytest.mark.parametrize(
    "metric",
    [
        "neg_max_error",
        sk.make_scorer(lambda y_true, y_pred: 0),
        Metric("worst", sk.max_error, greater_is_better=False),
        Metric("compiled", max, greater_is_better=False),
    ],
)
def test_a_metric_that_cannot_take_the_weights_is_refused(metric):
    scoring_of(metric, regressed(1))
    with pytest.raises(DvalidError, match=r"does not take sample_weight.* Give its function"):
        scoring_of(metric, regressed(1, "positive"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Metric("m", max, greater_is_better="yes"), "'yes' .* True, False"),
        (lambda: Metric("m", max, greater_is_better=True, needs="proba"), "'proba' .* 'predict'"),
        (lambda: Metric(max, "m", greater_is_better=True), "Pass a name, then a function"),
        (lambda: scoring_of("neg_log_loss", regressed(1)).methods(Ridge()), "Choose another"),
        (lambda: scoring_of(NO_AS_POSITIVE, classified(2)), "pos_label=no .* Choose another"),
        (
            lambda: scoring_of(sk.check_scoring(Ridge()), regressed(1, "positive")),
            "uses none of predict.* Pass a scorer",
        ),
    ],
)
def test_refusals_give_the_cause_and_the_remedy(call, message):
    with pytest.raises(DvalidError, match=message):
        call()
