"""Fitted models, reduced to what scores a row: one number for each target or class."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit, logsumexp

from dvalid.arrays import Array, Floats, Ints
from dvalid.routes.moments.samples import times


@dataclass(frozen=True)
class Linear:
    """Scores that are linear in the features."""

    coef: Floats  # (features, scores)
    intercept: Floats

    def scores(self, X: Floats) -> Floats:
        """Score rows that are measured from the sample's origin."""
        return X @ self.coef + self.intercept

    def behind(self, mapping: Floats) -> Self:
        """Return the rule for the features as they were before some steps."""
        return type(self)(times(self.coef.T, mapping.T).T, self.intercept)


@dataclass(frozen=True)
class Quadratic:
    """The log-density of a Gaussian for each class, with its prior."""

    means: Floats
    whiteners: Sequence[Floats]
    constants: Floats
    mapping: Floats | None = None

    def scores(self, X: Floats) -> Floats:
        """Score rows that are measured from the sample's origin."""
        X = X if self.mapping is None else times(X, self.mapping)
        distances = np.empty((len(self.means), len(X)))
        for own, mean, whitener in zip(distances, self.means, self.whiteners, strict=True):
            white = times(X - mean, whitener)
            np.einsum("ij,ij->i", white, white, out=own)
        return self.constants - distances.T / 2

    def behind(self, mapping: Floats) -> Self:
        """Return the rule for the features as they were before some steps."""
        return replace(self, mapping=mapping)


type Rule = Linear | Quadratic
type Attributes = Callable[[], dict[str, Any]]
"""Gives an estimator's fitted attributes, which only `dv.fit` needs."""


def class_outputs(
    name: str, scores: Floats, classes: Ints, n_classes: int, methods: Sequence[str]
) -> dict[str, Array]:
    """Return what a classifier's methods would, aligned to the study's classes."""
    outputs: dict[str, Array] = {"predict": classes[scores.argmax(axis=1)]}
    if "predict_proba" in methods:
        outputs["predict_proba"] = np.zeros((len(scores), n_classes))
        outputs["predict_proba"][:, classes] = _probabilities(name, scores)
    if "decision_function" in methods:
        outputs["decision_function"] = np.full((len(scores), n_classes), -np.inf)
        gaps = scores - scores[:, ::-1] if len(classes) == 2 else scores
        outputs["decision_function"][:, classes] = gaps
    return outputs


def _probabilities(name: str, scores: Floats) -> Any:
    """Each model's own formula: they round to 1 at different points, and ranks tie there."""
    if name == "GaussianNB":
        return np.exp(scores - logsumexp(scores, axis=1, keepdims=True))
    if name == "LinearDiscriminantAnalysis" and scores.shape[1] == 2:
        second = expit(scores[:, 1] - scores[:, 0])
        return np.stack([1 - second, second], axis=1)
    scores = scores - scores.max(axis=1, keepdims=True)
    odds = np.exp(scores)
    total = odds.sum(axis=1, keepdims=True)
    return odds / total if name == "LinearDiscriminantAnalysis" else np.exp(scores - np.log(total))
