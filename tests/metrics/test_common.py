"""Every built-in metric, through the same invariants."""

import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

from dvalid.metrics.scoring import BUILT_IN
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
from tests.splits.scans import cuts_of


def plain(function, method="predict"):
    return lambda p: function(p.observed, p.outputs[method], sample_weight=p.weights)


def against_the_rest(function, method="predict"):
    def oracle(p):
        k, output = p.target.n_classes, p.outputs[method]
        columns = output == np.arange(k)[:, None] if method == "predict" else output.T
        values = [function(p.observed == c, columns[c], sample_weight=p.weights) for c in range(k)]
        return values[p.target.positive] if k == 2 else np.mean(values)

    return oracle


def false_positive_rate(y, predicted, sample_weight):
    return 1 - sk.recall_score(~y, ~predicted, sample_weight=sample_weight)


def margin(y, probability, sample_weight):
    margins = [row[c] - np.delete(row, c).max() for c, row in zip(y, probability, strict=True)]
    return np.average(margins, weights=sample_weight)


def brier(y, probability, sample_weight):
    probability = probability[:, 1] if probability.shape[1] == 2 else probability
    return sk.brier_score_loss(y, probability, sample_weight=sample_weight)


ORACLES = {
    "error": plain(sk.zero_one_loss),
    "accuracy": plain(sk.accuracy_score),
    "kappa": plain(sk.cohen_kappa_score),
    "precision": against_the_rest(sk.precision_score),
    "recall": against_the_rest(sk.recall_score),
    "false_positive_rate": against_the_rest(false_positive_rate),
    "f1": against_the_rest(sk.f1_score),
    "balanced_accuracy": plain(sk.balanced_accuracy_score),
    "mcc": plain(sk.matthews_corrcoef),
    "log_loss": plain(sk.log_loss, "predict_proba"),
    "brier": plain(brier, "predict_proba"),
    "margin": plain(margin, "predict_proba"),
    "roc_auc": against_the_rest(sk.roc_auc_score, "predict_proba"),
    "average_precision": against_the_rest(sk.average_precision_score, "predict_proba"),
    "mse": plain(sk.mean_squared_error),
    "rmse": plain(sk.root_mean_squared_error),
    "mae": plain(sk.mean_absolute_error),
    "r2": plain(sk.r2_score),
}
CASES = {
    "classes": [partial(classified, 2), partial(classified, 2, positive=0), partial(classified, 4)],
    "regression": [partial(regressed, 1), partial(regressed, 3), partial(regressed, 2, offset=1e7)],
}
every_metric = pytest.mark.parametrize("name", BUILT_IN)


def cases(name, weighting="none"):
    return [case(weighting) for case in CASES[BUILT_IN[name].applies_to]]


@every_metric
@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_equals_scikit_learn(name, weighting):
    for p in cases(name, weighting):
        assert score(name, p) == pytest.approx(ORACLES[name](p), rel=1e-12)


@every_metric
@settings(max_examples=20)
@given(weighting=st.sampled_from(WEIGHTINGS), cuts=cuts_of(N), seed=st.integers(0, 99))
def test_blocks_and_the_order_of_merging_do_not_matter(name, weighting, cuts, seed):
    for p in cases(name, weighting):
        assert score(name, p, cuts, seed) == pytest.approx(score(name, p), rel=1e-8)


@every_metric
def test_a_whole_weight_counts_as_that_many_copies(name):
    copies = np.arange(N) % 4
    for p in cases(name):
        expected = score(name, p.take(np.repeat(np.arange(N), copies)))
        assert score(name, replace(p, weights=copies * 1.0)) == pytest.approx(expected)


@every_metric
def test_no_rows_and_no_weight_are_undefined(name):
    for p in cases(name):
        assert np.isnan(score(name, p.take(np.arange(0))))
        assert np.isnan(score(name, replace(p, weights=np.zeros(N)), cuts=[9]))


@every_metric
def test_the_truth_scores_better_in_the_declared_direction(name):
    for p in cases(name):
        truth = {"predict": p.observed}
        if p.target.n_classes:
            truth["predict_proba"] = np.eye(p.target.n_classes)[p.observed]
        gain = score(name, replace(p, outputs=truth)) - score(name, p)
        assert gain > 0 if BUILT_IN[name].greater_is_better else gain < 0


@every_metric
def test_inputs_may_be_read_only_and_states_survive_pickling(name):
    for p in cases(name, "positive"):
        for array in (p.observed, p.weights, *p.outputs.values()):
            array.flags.writeable = False
        scoring = scoring_of(name, p)
        scoring, states = pickle.loads(pickle.dumps((scoring, scoring.summarise(p))))
        assert scoring.finish(states) == pytest.approx([ORACLES[name](p)])


@pytest.mark.parametrize("name", ["log_loss", "brier", "margin", "roc_auc", "average_precision"])
def test_single_precision_probabilities_are_scored_in_double(name):
    p = classified(4)
    single = p.outputs["predict_proba"].astype(np.float32)
    narrow, wide = (replace(p, outputs={"predict_proba": v}) for v in (single, np.float64(single)))
    assert score(name, narrow) == score(name, wide)


def test_log_loss_clips_as_scikit_learn_does():
    p = given_as([0, 1], {"predict_proba": [[0.0, 1.0], [0.0, 1.0]]}, 2)
    assert score("log_loss", p) == pytest.approx(ORACLES["log_loss"](p))


HALVES = {"predict_proba": [[0.5, 0.5]] * 3}
UNEVEN = [0.1, 0.7, 0.3]


@pytest.mark.parametrize(
    ("names", "p"),
    [
        ("precision mcc", given_as([0, 1, 1], [0, 0, 0], 2, UNEVEN)),
        ("recall mcc balanced_accuracy", given_as([0, 0, 0], [0, 1, 0], 2, UNEVEN)),
        ("recall", given_as([0, 1, 0], [0, 1, 0], 2, [1, 0, 1])),
        ("false_positive_rate", given_as([1, 1, 1], [0, 1, 0], 2, UNEVEN)),
        ("f1 kappa", given_as([0, 0, 0], [0, 0, 0], 2, UNEVEN)),
        ("precision recall f1 balanced_accuracy", given_as([0, 1, 1], [0, 1, 0], 3)),
        ("roc_auc average_precision", given_as([0, 0, 0], HALVES, 2)),
        ("roc_auc average_precision", given_as([1, 1, 1], HALVES, 2)),
        (
            "roc_auc average_precision log_loss brier margin",
            given_as([0, 1, 1], {"predict_proba": [[1, 0], [0, 1], [np.nan, np.nan]]}, 2),
        ),
        ("r2", given_as([0.1, 0.1, 0.1], [0, 1, 2], weights=UNEVEN)),
        ("r2", given_as([5, 0.1, 0.1], [0, 1, 2], weights=[0, 0.7, 0.3])),
        ("r2", given_as([[1, 1], [1, 2], [1, 3]], np.zeros((3, 2)))),
        ("mse rmse mae r2", given_as([0, 1, 2], [0, np.nan, 2])),
    ],
)
@pytest.mark.parametrize("cuts", [[], [1, 2]])
def test_undefined_values_are_nan(names, p, cuts):
    scoring = scoring_of(names.split(), p)
    assert np.isnan(scoring.finish(states_of(scoring, p, cuts))).all()
