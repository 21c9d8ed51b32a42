"""Metrics that are a weighted mean of a function of each row's class probabilities."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from dvalid.arrays import Floats, Ints
from dvalid.metrics.protocol import BuiltIn, Predictions, ratio


@dataclass(frozen=True)
class RowMean:
    """The weighted sum of one value per row, which a subclass defines."""

    name: ClassVar[str]
    total: float
    weight: float

    @staticmethod
    def per_row(probability: Floats, truth: tuple[Ints, Ints]) -> Floats:
        """Return each row's value; `truth` indexes the probability of its own class."""
        raise NotImplementedError

    @classmethod
    def values(cls, p: Predictions) -> Floats:
        """Return the value of each row of a block."""
        probability = np.asarray(p.outputs["predict_proba"], np.float64)
        return cls.per_row(probability, (np.arange(len(p.rows)), p.observed))

    @classmethod
    def summarise(cls, p: Predictions) -> Self:
        """Sum one block."""
        return cls(float(p.total(cls.values(p))), p.weight)

    def merge(self, other: Self) -> Self:
        """Add two sums."""
        return type(self)(self.total + other.total, self.weight + other.weight)

    def mean(self) -> Any:
        """Return the weighted mean."""
        return ratio(self.total, self.weight)


class _LogLoss(RowMean):
    name = "log_loss"

    @staticmethod
    def per_row(probability: Floats, truth: tuple[Ints, Ints]) -> Floats:
        least = np.finfo(np.float64).eps
        return -np.log(np.clip(probability[truth], least, 1 - least))


class _Brier(RowMean):
    name = "brier"

    @staticmethod
    def per_row(probability: Floats, truth: tuple[Ints, Ints]) -> Floats:
        errors = probability.copy()
        errors[truth] -= 1
        squares: Floats = np.einsum("ij,ij->i", errors, errors)
        return squares / 2 if probability.shape[1] == 2 else squares


class _Margin(RowMean):
    name = "margin"

    @staticmethod
    def per_row(probability: Floats, truth: tuple[Ints, Ints]) -> Floats:
        others = probability.copy(order="F")
        others[truth] = 0
        return probability[truth] - others.max(axis=1)


_metric = partial(BuiltIn, needs=("predict_proba",), applies_to="classes", greater_is_better=False)
METRICS = (
    _metric("log_loss", _LogLoss, RowMean.mean, loss=_LogLoss.name, bounds=(0, np.inf)),
    _metric("brier", _Brier, RowMean.mean, loss=_Brier.name, bounds=(0, 2), binary_bounds=(0, 1)),
    _metric(
        "margin", _Margin, RowMean.mean, loss=_Margin.name, bounds=(-1, 1), greater_is_better=True
    ),
)
