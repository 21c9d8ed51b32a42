"""Metrics of predicted classes."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from dvalid.arrays import Floats
from dvalid.metrics.protocol import MergeableMetric, Predictions, mean, ratio


@dataclass(frozen=True)
class Confusion:
    """The weight of each (actual, predicted) pair."""

    table: Floats

    @classmethod
    def summarise(cls, p: Predictions) -> Self:
        """Tabulate one block."""
        k = p.target.n_classes
        cells = np.bincount(p.observed.astype(np.intp) * k + p.outputs["predict"], p.weights, k * k)
        return cls(cells.reshape(k, k).astype(float))

    def merge(self, other: Self) -> Self:
        """Add two tables."""
        return type(self)(self.table + other.table)


@dataclass(frozen=True)
class ClassTotals:
    """All that the metrics need of the confusion table, in memory linear in the classes."""

    actual: Floats
    missed: Floats  # False negatives.
    false_alarms: Floats  # False positives.
    positive: int

    @classmethod
    def summarise(cls, p: Predictions) -> Self:
        """Count one block."""
        k, predicted = p.target.n_classes, p.outputs["predict"]
        wrong = np.flatnonzero(p.observed != predicted)
        weights = None if p.weights is None else p.weights[wrong]
        return cls(
            np.bincount(p.observed, p.weights, k).astype(float),
            np.bincount(p.observed[wrong], weights, k).astype(float),
            np.bincount(predicted[wrong], weights, k).astype(float),
            p.target.positive,
        )

    def merge(self, other: Self) -> Self:
        """Add two sets of counts."""
        return type(self)(
            self.actual + other.actual,
            self.missed + other.missed,
            self.false_alarms + other.false_alarms,
            self.positive,
        )

    @cached_property
    def hits(self) -> Floats:
        """True positives."""
        return self.actual - self.missed

    @cached_property
    def predicted(self) -> Floats:
        """The weight predicted as each class."""
        return self.hits + self.false_alarms

    @cached_property
    def weight(self) -> float:
        """The weight of all rows."""
        return float(self.actual.sum())

    @cached_property
    def wrong(self) -> float:
        """The weight of the misclassified rows."""
        return float(self.missed.sum())

    def rate(self, counts: Floats, out_of: Floats) -> float:
        """Return the positive class's rate if there are two classes, else the macro average."""
        if len(counts) == 2:
            return float(ratio(counts[self.positive], out_of[self.positive]))
        return mean(ratio(counts, out_of))


def _error(s: ClassTotals) -> float:
    return float(ratio(s.wrong, s.weight))


def _accuracy(s: ClassTotals) -> float:
    return float(ratio(s.hits.sum(), s.weight))


def _unlike(first: Floats, second: Floats) -> float:
    """The weight of pairs, one from each set of class totals, whose classes differ."""
    return float(first @ (second.sum() - second))


def _kappa(s: ClassTotals) -> float:
    return float(1 - ratio(s.wrong * s.weight, _unlike(s.actual, s.predicted)))


def _mcc(s: ClassTotals) -> float:
    covariance = _unlike(s.actual, s.predicted) - s.wrong * s.weight
    spread = np.sqrt(_unlike(s.actual, s.actual) * _unlike(s.predicted, s.predicted))
    return float(ratio(covariance, spread))


def _precision(s: ClassTotals) -> float:
    return s.rate(s.hits, s.predicted)


def _recall(s: ClassTotals) -> float:
    return s.rate(s.hits, s.actual)


def _false_positive_rate(s: ClassTotals) -> float:
    return s.rate(s.false_alarms, s.weight - s.actual)


def _f1(s: ClassTotals) -> float:
    return s.rate(2 * s.hits, s.actual + s.predicted)


def _balanced_accuracy(s: ClassTotals) -> float:
    return mean(ratio(s.hits, s.actual))


_metric = partial(MergeableMetric, applies_to="classes")
METRICS = (
    _metric("error", ClassTotals, _error, greater_is_better=False),
    _metric("accuracy", ClassTotals, _accuracy, greater_is_better=True),
    _metric("kappa", ClassTotals, _kappa, greater_is_better=True),
    _metric("precision", ClassTotals, _precision, greater_is_better=True),
    _metric("recall", ClassTotals, _recall, greater_is_better=True),
    _metric("false_positive_rate", ClassTotals, _false_positive_rate, greater_is_better=False),
    _metric("f1", ClassTotals, _f1, greater_is_better=True),
    _metric("balanced_accuracy", ClassTotals, _balanced_accuracy, greater_is_better=True),
    _metric("mcc", ClassTotals, _mcc, greater_is_better=True),
)
