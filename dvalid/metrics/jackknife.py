"""How much each part of one test set moves a score, and the variance that follows from it."""

import warnings
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from dvalid.arrays import Floats, Ints
from dvalid.metrics.foreign import Gathered
from dvalid.metrics.parts import FEW_PARTS, Deal, Parts, Sums, unit_keys
from dvalid.metrics.protocol import BuiltIn, MergeableMetric
from dvalid.metrics.ranking import CoarseRanking
from dvalid.metrics.sampling import Sampling, is_summed, kept_as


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
        return spread._replace(variance=variance, degrees_of_freedom=n - 1)

    def _of_states(self, metrics: list[MergeableMetric]) -> dict[str, Spread]:
        deal = Deal.hashed(self.parts.keys, FEW_PARTS)
        weights, values = (
            deal.add_up(self.parts.sums["weight"]),
            np.zeros((len(metrics), FEW_PARTS)),
        )
        if np.count_nonzero(weights) > 1:
            for part, rest in self._rests(metrics[0], np.flatnonzero(weights)):
                values[:, part] = [_finish(metric, rest) for metric in metrics]
        return {m.name: own for m, own in zip(metrics, _spreads(values, weights), strict=True)}

    def _rests(self, metric: MergeableMetric, held: Ints) -> Iterable[tuple[int, Any]]:
        """Pair each part that holds any weight with the state of the others."""
        if self.gathered and metric.state is Gathered:
            whole = self.gathered.whole
            parts = Deal.hashed(unit_keys(whole), FEW_PARTS).positions
            return ((i, Gathered((whole.take(np.flatnonzero(parts != i)),))) for i in held)
        kind = kept_as(metric)
        states = [self.parts.states[self.sampling.kinds.index(kind)][str(i)] for i in held]
        rests = kind.all_but_each(states) if kind is CoarseRanking else _all_but_each(states)
        return zip(held, rests, strict=True)


def _all_but_each(states: list[Any]) -> Iterator[Any]:
    def merge(first: Any, second: Any) -> Any:  # A user's merge may work in place.
        return deepcopy(first).merge(deepcopy(second))

    before, after = list(accumulate(states, merge)), list(accumulate(states[::-1], merge))[::-1]
    yield after[1]
    yield from map(merge, before[:-2], after[2:])
    yield before[-2]


def _finish(metric: MergeableMetric, state: Any) -> float:
    """A function that only works on all the rows loses its interval, and keeps its score."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return float(metric.finish(state))
        except Exception:
            return np.nan


def _spreads(values: Floats, weights: Floats) -> list[Spread]:
    """Turn the values without each part, (metrics, parts), into spreads.

    For a weighted mean the deviation of a part is its weighted sum of centred losses over the total
    weight, so the variance is the usual one for clusters, and for single rows s² / n.
    """
    shares = weights / weights.sum()
    n, is_held = 1 / np.vecdot(shares, shares), weights > 0
    others = np.where(is_held, 1 - shares, 0)
    # Measured from one of them, equal values have a variance of exactly zero.
    values = np.where(is_held, values - values[:, [weights.argmax()]], 0)
    centres = np.vecdot(values, others) / others.sum()
    deviations = (centres[:, None] - values) * (others * np.sqrt(n / (n - 1)))
    return [Spread(np.vecdot(own, own), n - 1, own, n) for own in deviations]
