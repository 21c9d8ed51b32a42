"""Seeded predictions, and the ways to score them."""

from itertools import pairwise

import numpy as np
from scipy.special import softmax

from dvalid.metrics.protocol import Predictions
from dvalid.metrics.scoring import Scoring, merge
from dvalid.target import Target
from tests.splits.scans import reduce_neighbours

N = 60
WEIGHTINGS = ["none", "positive", "zeros"]


def _weights(weighting, rng):
    weights = rng.lognormal(size=N)
    zeros = np.where((np.arange(N) < 12) | (rng.random(N) < 0.1), 0, weights)
    return {"none": None, "positive": weights, "zeros": zeros}[weighting]


def classified(k, weighting="none", positive=-1):
    rng = np.random.default_rng(k)
    observed = rng.permutation(N) % k
    scores = (rng.normal(size=(N, k)) + np.eye(k)[observed]).round(1)  # Rounded, to make ties.
    outputs = {
        "predict": scores.argmax(axis=1),
        "predict_proba": softmax(scores, axis=1),
        "decision_function": scores,
    }
    target = Target(np.array(list("abcd")[:k]), positive)
    return Predictions(target, np.arange(N), observed, outputs, _weights(weighting, rng))


def regressed(n_targets, weighting="none", offset=0.0):
    rng = np.random.default_rng(n_targets)
    observed = rng.normal(size=(N, n_targets)) * np.arange(1, n_targets + 1) + offset
    outputs = {"predict": observed + rng.normal(size=observed.shape)}
    return Predictions(Target(), np.arange(N), observed, outputs, _weights(weighting, rng))


def given_as(observed, outputs, k=0, weights=None):
    """Predictions from lists; `outputs` is a dict by method, or what `predict` gave."""
    target = Target(np.arange(k) if k else None)
    outputs = outputs if isinstance(outputs, dict) else {"predict": outputs}
    outputs = {m: (target.encode if m == "predict" else np.array)(v) for m, v in outputs.items()}
    weights = None if weights is None else np.array(weights, float)
    return Predictions(target, np.arange(len(observed)), target.encode(observed), outputs, weights)


def scoring_of(metrics, p, confusion=False):
    return Scoring.of(metrics, p.target, p.weights is not None, confusion=confusion)


def states_of(scoring, p, cuts=(), seed=0):
    """Summarise blocks of rows, and merge them in a seeded order."""
    spans = np.random.default_rng(seed).permutation(list(pairwise([0, *cuts, len(p.rows)])))
    parts = [scoring.summarise(p.take(np.arange(*span))) for span in spans]
    return reduce_neighbours(parts, merge, seed)


def score(metric, p, cuts=(), seed=0):
    scoring = scoring_of(metric, p)
    return scoring.finish(states_of(scoring, p, cuts, seed)).item()
