"""Metrics that are a weighted mean of a function of each row's class probabilities."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from dvalid.arrays import Floats, Ints
from dvalid.metrics.protocol import MergeableMetric, Predictions, ratio


@dataclass(frozen=True)
class RowMean:
    """The weighted sum of one value per row, which a subclass defines."""

    total: float
    weight: float

    @staticmethod
    def per_row(probability: Floats, truth: tuple[Ints, Ints]) -> Floats:
        """Return each row's value; `truth` indexes the probability of its own class."""
        raise NotImplementedError

    @classmethod
    def summarise(cls, p: Predictions) -> Self:
        """Sum one block."""
        probability = np.asarray(p.outputs["predict_proba"], np.float64)
        values = cls.per_row(probability, (np.arange(len(p.rows)), p.observed))
        return cls(float(p.total(values)), p.weight)

    def merge(self, other: Self) -> Self:
        """Add two sums."""
        return type(self)(self.total + other.total, self.weight + other.weight)

    def mean(self) -> float:
        """Return the weighted mean."""
        return float(ratio(self.total, self.weight))


class _LogLoss(RowMean):
    @staticmethod
    def per_row(probability: Floats, truth: tuple[Ints, Ints]) -> Floats:
        least = np.finfo(np.float64).eps
        return -np.log(np.clip(probability[truth], least, 1 - least))


class _Brier(RowMean):
    @staticmethod
    def per_row(probability: Floats, truth: tuple[Ints, Ints]) -> Floats:
        errors = probability.copy()
        errors[truth] -= 1
        squares: Floats = np.einsum("ij,ij->i", errors, errors)
        return squares / 2 if probability.shape[1] == 2 else squares


class _Margin(RowMean):
    @staticmethod
    def per_row(probability: Floats, truth: tuple[Ints, Ints]) -> Floats:
        others = probability.copy(order="F")
        others[truth] = 0
        return probability[truth] - others.max(axis=1)  # type: ignore[no-any-return]


_metric = partial(MergeableMetric, needs=("predict_proba",), applies_to="classes")
METRICS = (
    _metric("log_loss", _LogLoss, RowMean.mean, greater_is_better=False),
    _metric("brier", _Brier, RowMean.mean, greater_is_better=False),
    _metric("margin", _Margin, RowMean.mean, greater_is_better=True),
)
