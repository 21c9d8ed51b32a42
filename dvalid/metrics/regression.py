"""Metrics of predicted numbers. With several targets, each is the mean over the targets."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from dvalid.arrays import Floats
from dvalid.metrics.protocol import BuiltIn, Predictions, mean, ratio


@dataclass(frozen=True)
class Residuals:
    """Per target, the weighted sums of errors and the centred moments of what was observed."""

    weight: float
    squared: Floats
    absolute: Floats
    mean: Floats
    spread: Floats

    @classmethod
    def summarise(cls, p: Predictions) -> Self:
        """Sum one block."""
        return cls.stacked(p, p.outputs["predict"].T)

    @classmethod
    def stacked(cls, p: Predictions, predicted: Floats) -> Self:
        """Sum one block for several models: `predicted` is (models, targets, rows).

        Such states merge like any other, and `unstack` parts them.
        """
        weight, observed = p.weight, p.observed.T

        # With each target's values contiguous, the sums are products that BLAS computes.
        weights = np.ones(len(p.rows)) if p.weights is None else p.weights

        def squares(values: Floats) -> Any:
            return np.vecdot(values, values if p.weights is None else values * weights)

        work = np.subtract(observed, predicted, order="C")
        squared, absolute = squares(work), np.vecdot(np.abs(work, out=work), weights)
        # Measured from one of its values, a constant target has a spread of exactly zero.
        pivot = p.observed[0 if p.weights is None else p.weights.argmax()]
        work = np.subtract(observed, pivot[:, None], order="C")
        shift = np.vecdot(work, weights) / (weight or 1)
        work -= shift[:, None]
        return cls(weight, squared, absolute, pivot + shift, squares(work))

    def unstack(self) -> list[Self]:
        """Return the state of each model."""
        pairs = zip(self.squared, self.absolute, strict=True)
        return [type(self)(self.weight, *pair, self.mean, self.spread) for pair in pairs]

    def merge(self, other: Self) -> Self:
        """Add two sets of sums, moving the moments to their common mean."""
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        return type(self)(
            weight,
            self.squared + other.squared,
            self.absolute + other.absolute,
            self.mean + gap * share,
            self.spread + other.spread + gap**2 * self.weight * share,
        )


def _mse(s: Residuals) -> Any:
    return mean(ratio(s.squared, s.weight))


def _rmse(s: Residuals) -> Any:
    return mean(np.sqrt(ratio(s.squared, s.weight)))


def _mae(s: Residuals) -> Any:
    return mean(ratio(s.absolute, s.weight))


def _r2(s: Residuals) -> Any:
    return 1 - mean(ratio(s.squared, s.spread))


OF_SQUARES = _mse, _rmse, _r2
"""The ways to finish a state that have no need of `absolute`."""

_metric = partial(BuiltIn, applies_to="regression", greater_is_better=False, bounds=(0, np.inf))
METRICS = (
    _metric("mse", Residuals, _mse, loss="squared"),
    _metric("rmse", Residuals, _rmse, loss="squared", root=True),
    _metric("mae", Residuals, _mae, loss="absolute"),
    _metric("r2", Residuals, _r2, greater_is_better=True, bounds=(-np.inf, 1)),
)
