"""Metrics of predicted classes."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from dvalid.arrays import Floats, Ints
from dvalid.block import join
from dvalid.metrics.protocol import BuiltIn, Predictions, mean, ratio

_FEW_CLASSES = 16  # Their table is no larger than the objects around it.


def pair_bytes(n_classes: int) -> int:
    """Return what a `Confusion` keeps of each row, until that adds up to its table."""
    return 16 * (n_classes > _FEW_CLASSES)


def table_bytes(n_classes: int, n_rows: int | None = None) -> int:
    """Return what the confusion table takes, or the `Confusion` of so many rows."""
    whole = 8 * n_classes**2
    return whole if n_rows is None else min(whole, n_rows * pair_bytes(n_classes))


@dataclass(frozen=True)
class Pairs:
    """Rows, each as its cell in the confusion table and its weight."""

    n_classes: int
    cells: Ints
    weights: Floats | None  # None if each is 1.

    def tabulated(self) -> Floats:
        """Return the table."""
        k = self.n_classes
        return np.bincount(self.cells, self.weights, k * k).reshape(k, k).astype(float, copy=False)


@dataclass(frozen=True)
class Confusion:
    """The weight of each (actual, predicted) pair: a table, or the rows while they take less."""

    table: Floats | Pairs

    @classmethod
    def summarise(cls, p: Predictions) -> Self:
        """Enter one block."""
        k = p.target.n_classes
        return cls._of(Pairs(k, p.observed.astype(np.intp) * k + p.outputs["predict"], p.weights))

    @classmethod
    def _of(cls, pairs: Pairs) -> Self:
        is_short = 0 < table_bytes(pairs.n_classes, len(pairs.cells)) < table_bytes(pairs.n_classes)
        return cls(pairs if is_short else pairs.tabulated())

    def merge(self, other: Self) -> Self:
        """Return the state of both sets of rows."""
        one, two = self.table, other.table
        if not (isinstance(one, Pairs) and isinstance(two, Pairs)):
            return type(self)(self.tabulated() + other.tabulated())
        cells, weights = join([one.cells, two.cells]), join([one.weights, two.weights])
        return self._of(Pairs(one.n_classes, cells, weights))

    def tabulated(self) -> Floats:
        """Return the table."""
        return self.table.tabulated() if isinstance(self.table, Pairs) else self.table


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
    def weight(self) -> Any:
        """The weight of all rows."""
        return self.actual.sum(axis=0)

    @cached_property
    def wrong(self) -> Any:
        """The weight of the misclassified rows."""
        return self.missed.sum(axis=0)

    def averaged(self, counts: Floats) -> Floats:
        """Return the positive class's count if there are two classes, else all."""
        return counts[self.positive, None] if len(counts) == 2 else counts

    def rate(self, counts: Floats, out_of: Floats) -> Any:
        """Return the positive class's rate if there are two classes, else the macro average."""
        if len(counts) == 2:
            return ratio(counts[self.positive], out_of[self.positive])
        return mean(ratio(counts, out_of))


class SquaredTotals(ClassTotals):
    """The same totals of the squared weights, which tell how many rows the weights are worth."""

    @classmethod
    def summarise(cls, p: Predictions) -> Self:
        """Count one block."""
        return super().summarise(p if p.weights is None else replace(p, weights=p.weights**2))


def _error(s: ClassTotals) -> Any:
    return ratio(s.wrong, s.weight)


def _accuracy(s: ClassTotals) -> Any:
    return ratio(s.hits.sum(axis=0), s.weight)


def _unlike(first: Floats, second: Floats) -> Any:
    """The weight of pairs, one from each set of class totals, whose classes differ."""
    return np.vecdot(first.T, (second.sum(axis=0) - second).T)


def _kappa(s: ClassTotals) -> Any:
    return 1 - ratio(s.wrong * s.weight, _unlike(s.actual, s.predicted))


def _mcc(s: ClassTotals) -> Any:
    covariance = _unlike(s.actual, s.predicted) - s.wrong * s.weight
    spread = np.sqrt(_unlike(s.actual, s.actual) * _unlike(s.predicted, s.predicted))
    return ratio(covariance, spread)


def _precision(s: ClassTotals) -> Any:
    return s.rate(s.hits, s.predicted)


def _recall(s: ClassTotals) -> Any:
    return s.rate(s.hits, s.actual)


def _false_positive_rate(s: ClassTotals) -> Any:
    return s.rate(s.false_alarms, s.weight - s.actual)


def _f1(s: ClassTotals) -> Any:
    return s.rate(2 * s.hits, s.actual + s.predicted)


def _balanced_accuracy(s: ClassTotals) -> Any:
    return mean(ratio(s.hits, s.actual))


def _rows(s: ClassTotals) -> Floats:
    return np.array([s.weight])


def _alarms(s: ClassTotals) -> Floats:
    return s.averaged(s.predicted)


def _positives(s: ClassTotals) -> Floats:
    return s.averaged(s.actual)


def _negatives(s: ClassTotals) -> Floats:
    return s.averaged(s.weight - s.actual)


def _each_class(s: ClassTotals) -> Floats:
    return s.actual


_higher = partial(BuiltIn, applies_to="classes", greater_is_better=True, bounds=(0, 1))
_lower = partial(_higher, greater_is_better=False)
METRICS = (
    _lower("error", ClassTotals, _error, out_of=_rows),
    _higher("accuracy", ClassTotals, _accuracy, out_of=_rows),
    _higher("kappa", ClassTotals, _kappa, bounds=(-1, 1)),
    _higher("precision", ClassTotals, _precision, out_of=_alarms),
    _higher("recall", ClassTotals, _recall, out_of=_positives),
    _lower("false_positive_rate", ClassTotals, _false_positive_rate, out_of=_negatives),
    _higher("f1", ClassTotals, _f1),
    _higher("balanced_accuracy", ClassTotals, _balanced_accuracy, out_of=_each_class),
    _higher("mcc", ClassTotals, _mcc, bounds=(-1, 1)),
)
