"""The first pass: each fold's classes, and the moments that a scaler would find."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from dvalid.arrays import Features, Floats, Ints
from dvalid.block import Block
from dvalid.data.source import Source
from dvalid.routes.steps import scaler_scale
from dvalid.routes.stream.logistic.rows import as_numbers, counts, dense
from dvalid.splits.folds import Fold
from dvalid.target import Target

_TILE_CELLS = 2**16


@dataclass(frozen=True)
class Survey:
    """One fold's training rows. The moments are zero unless they were asked for."""

    sizes: Floats  # The rows of each class.
    totals: Floats  # Their weight.
    n_bad: int  # Rows with NaN or infinity.
    mean: Floats
    squares: Floats  # The weighted sum of squares about the mean.

    @property
    def weight(self) -> float:
        """The total weight."""
        return float(self.totals.sum())

    @property
    def variance(self) -> Floats:
        """Each feature's variance."""
        return self.squares / self.weight

    @property
    def scale(self) -> Floats:
        """What `StandardScaler` would divide by."""
        return scaler_scale(self.weight, self.mean, self.variance)

    def merge(self, other: Self) -> Self:
        """Return the survey of both sets of rows."""
        moments = _pooled(
            (self.weight, self.mean, self.squares), (other.weight, other.mean, other.squares)
        )
        sizes, totals = self.sizes + other.sizes, self.totals + other.totals
        return type(self)(sizes, totals, self.n_bad + other.n_bad, *moments[1:])


@dataclass(frozen=True)
class Surveys:
    """Some folds' surveys, and one row of features as a model would be given them."""

    folds: list[Survey]
    example: Features

    @classmethod
    def of(
        cls, target: Target, moments: bool, span: range, source: Source, folds: Sequence[Fold]
    ) -> Self:
        """Survey a run of blocks."""
        whole = cls([], None)
        for block in filter(len, source.labelled(span)):
            own = cls(_survey(block, folds, target, moments), block.take(np.arange(1)).X)
            whole = cls.merge([whole, own])
        return whole

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Return the surveys of all the parts' rows."""
        parts = [part for part in parts if part.folds] or parts[:1]
        by_fold = zip(*(part.folds for part in parts), strict=True)
        return cls([reduce(Survey.merge, own) for own in by_fold], parts[0].example)


def _survey(block: Block, folds: Sequence[Fold], target: Target, moments: bool) -> list[Survey]:
    (X, bad), codes = as_numbers(block.X), target.encode(block.y)
    surveys = []
    for own in counts(folds, block):
        weights = own * (1.0 if block.weights is None else block.weights)
        sizes, totals = (
            np.bincount(codes, w, target.n_classes).astype(float) for w in (own, weights)
        )
        n_bad = 0 if bad is None else int(own[bad].sum())
        used = np.flatnonzero(weights if moments else weights[:0])
        surveys.append(Survey(sizes, totals, n_bad, *_moments(X, weights, used)))
    return surveys


_Moments = tuple[float, Floats, Floats]


def _moments(X: Features, weights: Floats, used: Ints) -> tuple[Floats, Floats]:
    whole: _Moments = (0.0, np.zeros(X.shape[1]), np.zeros(X.shape[1]))
    step = max(16, _TILE_CELLS // X.shape[1])
    for start in range(0, len(used), step):
        rows, own = dense(X[used[start : start + step]]), weights[used[start : start + step]]
        pivot, weight = rows[0].copy(), float(own.sum())
        rows -= pivot  # A constant feature is now exactly zero.
        rows -= (offset := own @ rows / weight)
        whole = _pooled(whole, (weight, pivot + offset, own @ np.square(rows, out=rows)))
    return whole[1:]


def _pooled(first: _Moments, second: _Moments) -> _Moments:
    if not (first[0] and second[0]):
        return first if first[0] else second
    weight, gap = first[0] + second[0], second[1] - first[1]
    share = second[0] / weight
    return weight, first[1] + gap * share, first[2] + second[2] + gap**2 * first[0] * share
