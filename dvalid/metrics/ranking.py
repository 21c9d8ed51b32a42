"""Metrics of how well scores order the rows, each class against the rest.

They are exact up to `MAX_SCORES` distinct scores for a class. Past that, scores lose low bits
until they fit. The grids nest, so the outcome does not depend on the order of merging.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from dvalid.arrays import Floats, Ints
from dvalid.metrics.protocol import BuiltIn, Predictions, ratio

MAX_SCORES = 2**20
COARSE_SCORES = 2**12
_NEEDS = ("predict_proba", "decision_function")


@dataclass(frozen=True)
class _Run:
    """The weights of positives and negatives at each distinct score, lowest score first."""

    keys: Ints
    positives: Floats
    negatives: Floats
    lost_bits: int

    @classmethod
    def of(
        cls, keys: Ints, positives: Floats, negatives: Floats, lost_bits: int, most: int
    ) -> Self:
        """Sort entries and add up those with equal keys."""
        order = np.argsort(keys)
        keys = keys[order]
        # Neighbours stay distinct for as long as their highest differing bit is kept.
        differences = (keys[1:] ^ keys[:-1]).view(np.uint64)
        if np.count_nonzero(differences) >= most:
            shift = int(np.partition(differences, -most)[-most]).bit_length()
            keys, lost_bits = keys >> shift, lost_bits + shift
        starts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
        positives, negatives = (np.add.reduceat(w[order], starts) for w in (positives, negatives))
        return cls(keys[starts], positives, negatives, lost_bits)

    def merge(self, other: Self, most: int) -> Self:
        lost = max(self.lost_bits, other.lost_bits)
        return self.of(
            np.concatenate([run.keys >> (lost - run.lost_bits) for run in (self, other)]),
            np.concatenate([self.positives, other.positives]),
            np.concatenate([self.negatives, other.negatives]),
            lost,
            most,
        )

    @classmethod
    def all_but_each(cls, runs: Sequence[Self]) -> Iterator[Self]:
        """Leave out each run in turn. All are on one grid, so that they round alike."""
        lost = max(run.lost_bits for run in runs)
        own_keys = [run.keys >> (lost - run.lost_bits) for run in runs]
        keys = np.unique(np.concatenate(own_keys))
        cells = [np.searchsorted(keys, own) for own in own_keys]

        def spread_out(i: int) -> Floats:
            pair = runs[i].positives, runs[i].negatives
            return np.array([np.bincount(cells[i], weights, len(keys)) for weights in pair])

        whole = sum(map(spread_out, range(len(runs))))
        for i in range(len(runs)):
            positives, negatives = whole - spread_out(i)
            yield cls(keys, positives, negatives, lost)

    def roc_auc(self) -> float:
        below = np.cumsum(self.negatives) - self.negatives / 2
        return self._per_pair(self.positives * below)

    def average_precision(self) -> float:
        if not self.negatives.any():
            return np.nan
        hits, taken = self._from_top()
        return float(ratio(np.nansum(self.positives * ratio(hits, taken)), hits[0]))

    def error_bound(self) -> float:
        """How far either metric can be from exact, whatever the order within each cell."""
        if not self.lost_bits:
            return 0.0
        hits, taken = self._from_top()
        best = ratio(hits, taken - self.negatives)
        worst = ratio(hits - self.positives, taken - self.positives)
        precision = ratio(np.nansum(self.positives * (best - np.nan_to_num(worst))), hits[0])
        return float(np.fmax(self._per_pair(self.positives * self.negatives) / 2, precision))

    def _from_top(self) -> tuple[Floats, Floats]:
        hits = np.cumsum(self.positives[::-1])[::-1]
        return hits, hits + np.cumsum(self.negatives[::-1])[::-1]

    def _per_pair(self, weights: Floats) -> float:
        return float(ratio(weights.sum(), self.positives.sum() * self.negatives.sum()))


@dataclass(frozen=True)
class Ranking:
    """One sorted run for the positive class, or one for each of more than two classes."""

    runs: tuple[_Run, ...]

    @staticmethod
    def most() -> int:
        """Return how many distinct scores a run keeps."""
        return MAX_SCORES

    @classmethod
    def summarise(cls, p: Predictions) -> Self:
        """Sort one block."""
        scores = next(p.outputs[method] for method in _NEEDS if method in p.outputs)
        weights = np.ones(len(scores)) if p.weights is None else p.weights
        if np.isnan(scores).any():  # NaN has no place in an order, so it spoils the metric.
            weights = weights * np.nan
        runs, k = [], p.target.n_classes
        for column in [p.target.positive % 2] if k == 2 else range(k):
            positives = weights * (p.observed == column)
            keys = _keys(scores[:, column])
            runs.append(_Run.of(keys, positives, weights - positives, 0, cls.most()))
        return cls(tuple(runs))

    def merge(self, other: Self) -> Self:
        """Merge the runs of each class."""
        pairs = zip(self.runs, other.runs, strict=True)
        return type(self)(tuple(a.merge(b, self.most()) for a, b in pairs))

    def roc_auc(self) -> float:
        """Return the area under the ROC curve."""
        return float(np.mean([run.roc_auc() for run in self.runs]))

    def average_precision(self) -> float:
        """Return the mean, over the positives, of the precision at their score."""
        return float(np.mean([run.average_precision() for run in self.runs]))

    def error_bound(self) -> float:
        """Return the most that rounding the scores can have moved either metric."""
        return float(np.nan_to_num(np.mean([run.error_bound() for run in self.runs])))


class CoarseRanking(Ranking):
    """The ranking of one part of the rows, as finely as an interval needs it."""

    @staticmethod
    def most() -> int:
        """Return how many distinct scores a run keeps."""
        return COARSE_SCORES

    @classmethod
    def all_but_each(cls, parts: Sequence[Self]) -> Iterator[Self]:
        """Leave out each part in turn."""
        by_class = zip(*(part.runs for part in parts), strict=True)
        return map(cls, zip(*map(_Run.all_but_each, by_class), strict=True))


def _keys(scores: Floats) -> Ints:
    """Integers in the same order as the floats."""
    bits = np.add(scores, 0.0, dtype=np.float64).view(np.int64)  # Adding turns -0.0 into 0.0.
    return bits ^ ((bits >> 63) & np.iinfo(np.int64).max)


_metric = partial(
    BuiltIn, greater_is_better=True, needs=_NEEDS, applies_to="classes", pooled=False, bounds=(0, 1)
)
METRICS = (
    _metric("roc_auc", Ranking, Ranking.roc_auc),
    _metric("average_precision", Ranking, Ranking.average_precision),
)
