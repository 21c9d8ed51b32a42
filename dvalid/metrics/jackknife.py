"""How much each part of one test set moves a score, and the variance that follows from it."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np

from dvalid.arrays import Array, Floats, Ints
from dvalid.metrics.foreign import Gathered
from dvalid.metrics.parts import FEW_PARTS, Deal, Parts, Sums, unit_keys
from dvalid.metrics.protocol import BuiltIn, MergeableMetric, Predictions
from dvalid.metrics.ranking import CoarseRanking
from dvalid.metrics.sampling import Sampling, is_summed, kept_as

_LARGE_PART = 1000  # Rows.


class Spread(NamedTuple):
    """The uncertainty of one score."""

    variance: float
    degrees_of_freedom: float
    deviations: Floats  # By part. Their squares sum to the variance, and they pair between models.
    n_parts: float  # Kish's effective number.


@dataclass(frozen=True)
class Jackknife:
    """The parts of one candidate's test rows. Undefined values divide by zero: ignore that."""

    sampling: Sampling
    parts: Parts  # Settled.
    gathered: Gathered | None

    def spreads(self) -> dict[str, Spread]:
        """Return the spread of each parted metric, by name."""
        metrics = self.sampling.parted
        spreads: dict[str, Spread] = {}
        for kind in dict.fromkeys((m.state, is_summed(m)) for m in metrics):
            own = [m for m in metrics if (m.state, is_summed(m)) == kind]
            spreads |= self._of_sums(own) if is_summed(own[0]) else self._of_states(own)
        return spreads

    def _of_sums(self, metrics: list[MergeableMetric]) -> dict[str, Spread]:
        rest = self.sampling.restore(metrics[0].state, self._all_but_each)
        values = np.array([metric.finish(rest) for metric in metrics])
        spreads = zip(metrics, _spreads(values, self.parts.sums["weight"]), strict=True)
        return {metric.name: self._by_losses(metric, spread) for metric, spread in spreads}

    @cached_property
    def _all_but_each(self) -> Sums:
        return {
            name: own.sum(axis=-1, keepdims=True) - own for name, own in self.parts.sums.items()
        }

    def _by_losses(self, metric: MergeableMetric, spread: Spread) -> Spread:
        """The mean of a loss over independent rows has a variance that needs no parts."""
        if not isinstance(metric, BuiltIn) or not metric.loss or self.sampling.group_size > 1:
            return spread
        sums, squares = self.parts.sums, self.parts.squares
        losses, weight = sums[metric.loss], sums["weight"].sum()
        if metric.root and len(losses) > 1:  # A mean of roots is not the root of a mean.
            return spread
        mean, n = losses.sum() / len(losses) / weight, weight**2 / squares["weight"]
        variance = np.maximum(squares[metric.loss] / weight - mean**2, 0) / (n - 1)
        if metric.root and mean:
            variance /= 4 * mean
        return spread._replace(variance=float(variance), degrees_of_freedom=float(n - 1))

    def _of_states(self, metrics: list[MergeableMetric]) -> dict[str, Spread]:
        weights = Deal.hashed(self.parts.keys, FEW_PARTS).add_up(self.parts.sums["weight"])
        values, held = np.zeros((len(metrics), FEW_PARTS)), np.flatnonzero(weights)
        if len(held) > 1 and self.gathered and metrics[0].state is Gathered:
            rows = _Rows.of(self.gathered)
            values[:, held] = [rows.all_but_each(metric, held, weights) for metric in metrics]
        elif len(held) > 1:
            kind = kept_as(metrics[0])
            states = [self.parts.states[self.sampling.kinds.index(kind)][str(i)] for i in held]
            rests = kind.all_but_each(states) if kind is CoarseRanking else _all_but_each(states)
            for part, rest in zip(held, rests, strict=True):
                values[:, part] = [_finish(metric, rest) for metric in metrics]
        return {m.name: own for m, own in zip(metrics, _spreads(values, weights), strict=True)}

    def in_fewer_parts(self, spread: Spread, most: int) -> Spread:
        """Return a spread whose deviations are those of at most so many parts, a power of two."""
        if len(spread.deviations) <= most:
            return spread
        deal = Deal.hashed(self.parts.keys, most)
        n = _kish(deal.add_up(self.parts.sums["weight"]))
        deviations = deal.add_up(spread.deviations) * np.sqrt(
            (1 - 1 / spread.n_parts) / (1 - 1 / n)
        )
        return spread._replace(deviations=deviations, n_parts=n)


@dataclass(frozen=True)
class _Rows:
    """Some of the gathered rows, which stand in for a `Gathered` state without a further copy."""

    joined: Predictions
    order: Ints
    parts: Ints  # Of the rows in that order.

    @classmethod
    def of(cls, gathered: Gathered) -> Self:
        joined = Predictions.join(gathered.parts)
        order = np.argsort(joined.rows, kind="stable")
        parts = Deal.hashed(unit_keys(joined), FEW_PARTS).positions.astype(np.int8)
        return cls(joined, order, parts[order])

    @property
    def whole(self) -> Predictions:
        return self.joined.take(self.order)

    def all_but_each(self, metric: MergeableMetric, held: Ints, weights: Floats) -> Floats:
        """Return a metric without each of the parts that are held."""

        def on(is_chosen: Array) -> float:
            return _finish(metric, replace(self, order=self.order[is_chosen]))

        if len(self.order) >= _LARGE_PART * len(held):
            # If large parts scatter about the whole, it acts as their mean. Then the function
            # need only see each row once more.
            own, shares = (
                np.array([on(self.parts == i) for i in held]),
                weights[held] / weights.sum(),
            )
            if abs(shares @ own - _finish(metric, self)) <= own.std():
                return np.asarray((shares @ own - shares * own) / (1 - shares))
        return np.array([on(self.parts != i) for i in held])


def _all_but_each(states: list[Any]) -> Iterator[Any]:
    def merge(first: Any, second: Any) -> Any:  # A user's merge may work in place.
        return deepcopy(first).merge(deepcopy(second))

    before, after = list(accumulate(states, merge)), list(accumulate(states[::-1], merge))[::-1]
    yield after[1]
    yield from map(merge, before[:-2], after[2:], strict=True)
    yield before[-2]


def _finish(metric: MergeableMetric, state: Any) -> float:
    """A function that only works on all the rows loses its interval, and keeps its score."""
    try:
        return float(metric.finish(state))
    except Exception:
        return np.nan


def _kish(weights: Floats) -> Any:
    return weights.sum() ** 2 / np.vecdot(weights, weights)


def _spreads(values: Floats, weights: Floats) -> list[Spread]:
    """Turn the values without each part, (metrics, parts), into spreads.

    For a weighted mean the deviation of a part is its weighted sum of centred losses over the total
    weight, so the variance is the usual one for clusters, and for single rows s² / n.
    """
    n, is_held = _kish(weights), weights > 0
    others = np.where(is_held, 1 - weights / weights.sum(), 0)
    # Measured from one of them, equal values have a variance of exactly zero.
    values = np.where(is_held, values - values[:, [weights.argmax()]], 0)
    centres = np.vecdot(values, others) / others.sum()
    deviations = (centres[:, None] - values) * (others * np.sqrt(n / (n - 1)))
    return [Spread(np.vecdot(own, own), n - 1, own, n) for own in deviations]
