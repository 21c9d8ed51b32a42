"""What a study keeps, beside its metrics' states, for the sake of their intervals."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dvalid.arrays import Floats
from dvalid.block import positions_by
from dvalid.metrics.classes import ClassTotals
from dvalid.metrics.foreign import Gathered
from dvalid.metrics.parts import FEW_PARTS, Deal, Parts, Sums, n_parts_within, unit_keys
from dvalid.metrics.probabilities import RowMean
from dvalid.metrics.protocol import BuiltIn, MergeableMetric, Predictions, ratio
from dvalid.metrics.ranking import CoarseRanking, Ranking
from dvalid.metrics.regression import Residuals
from dvalid.target import Target

_MOST_SUMS = 2**15  # Many classes or targets get fewer parts.
_OF_A_MODEL = ("squared", "absolute")


def is_summed(metric: MergeableMetric) -> bool:
    """Return whether a metric is a function of sums over the rows."""
    return isinstance(metric, BuiltIn) and metric.state is not Ranking


def kept_as(metric: MergeableMetric) -> Any:
    """Return the kind of state that a metric which is not summed keeps for each part."""
    return CoarseRanking if metric.state is Ranking else metric.state


@dataclass(frozen=True)
class Sampling:
    """How the scored rows are a sample."""

    target: Target
    parted: tuple[MergeableMetric, ...]  # Those whose intervals cannot come from fold scores.
    centre: tuple[float, ...]  # Of a regressor's targets. Sums about it lose no digits.
    group_size: float  # The size of the average row's group.
    inflation: int  # Of the variance that the parts give.

    @cached_property
    def kinds(self) -> tuple[Any, ...]:
        """The kinds of `Parts.states`. Gathered predictions can be parted at the end."""
        others = (m for m in self.parted if not is_summed(m) and m.state is not Gathered)
        return tuple(dict.fromkeys(map(kept_as, others)))

    @cached_property
    def _summed(self) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(m.state for m in self.parted if is_summed(m)))

    @cached_property
    def _width(self) -> int:
        return 1 + 3 * self.target.n_classes + 4 * len(self.centre)

    @cached_property
    def limit(self) -> int:
        """The most parts."""
        return n_parts_within(_MOST_SUMS // self._width)

    @property
    def n_bytes(self) -> int:
        """About how much memory one candidate's sums take at most."""
        return 8 * self.limit * (self._width + 1) if self.parted else 0

    def summarise(self, p: Predictions, stacked: Floats | None = None) -> Parts:
        """Sum one block by part; `stacked` is as for `Residuals.stacked`."""
        keys = unit_keys(p)
        deal = Deal.of(keys, self.limit, distinct=p.groups is None)
        weights = np.ones(len(keys)) if p.weights is None else p.weights

        def weighted(values: Floats) -> Floats:
            return values if p.weights is None else values * weights

        sums, squares = {"weight": deal.add_up(weights)}, {"weight": np.vecdot(weights, weights)}
        if ClassTotals in self._summed:
            sums |= _class_sums(p, deal)
        # A loss whose square overflows gets no interval.
        with np.errstate(over="ignore", invalid="ignore"):
            for name, losses in self._losses(p, stacked).items():
                sums[name] = deal.add_up(weighted(losses))
                per_row = losses[..., 0, :] if losses.shape[-2] == 1 else losses.mean(axis=-2)
                squares[name] = np.vecdot(per_row, weighted(per_row))
            if Residuals in self._summed:
                shifted = np.subtract(p.observed.T, np.array(self.centre)[:, None], order="C")
                sums["observed"] = deal.add_up(weighted(shifted))
                sums["spread"] = deal.add_up(weighted(shifted**2))
        return Parts(self.limit, deal.keys, deal.is_hashed, sums, squares, self._states(p, keys))

    def unstack(self, parts: Parts) -> list[Parts]:
        """Return the parts of each of the models that were summed together."""
        parts = parts.settled()

        def own(sums: Sums, model: int) -> Sums:
            return sums | {name: sums[name][model] for name in _OF_A_MODEL}

        return [
            replace(parts, sums=own(parts.sums, model), squares=own(parts.squares, model))
            for model in range(len(parts.sums["squared"]))
        ]

    def restore(self, kind: Any, sums: Any) -> Any:
        """Return the state that has these sums, with their last axis."""
        if kind is ClassTotals:
            return kind(sums["actual"], sums["missed"], sums["false_alarms"], self.target.positive)
        if kind is Residuals:
            shift = ratio(sums["observed"], sums["weight"])
            spread = np.maximum(sums["spread"] - shift * sums["observed"], 0)
            return kind(sums["weight"], sums["squared"], sums["absolute"], shift, spread)
        return kind(sums[kind.name][0], sums["weight"])

    def _losses(self, p: Predictions, stacked: Floats | None) -> Sums:
        """Each has the shape (targets, rows), after any axis of models."""
        if Residuals not in self._summed:
            return {k.name: k.values(p)[None] for k in self._summed if issubclass(k, RowMean)}
        predicted = p.outputs["predict"].T if stacked is None else stacked
        errors = np.subtract(p.observed.T, predicted, order="C")
        return {"squared": errors**2, "absolute": np.abs(errors, out=errors)}

    def _states(self, p: Predictions, keys: Any) -> tuple[dict[str, Any], ...]:
        if not self.kinds:
            return ()
        members = positions_by(Deal.hashed(keys, FEW_PARTS).positions, FEW_PARTS)
        blocks = {str(part): p.take(own) for part, own in enumerate(members) if len(own)}
        return tuple({part: k.summarise(own) for part, own in blocks.items()} for k in self.kinds)


def _class_sums(p: Predictions, deal: Deal) -> Sums:
    k, predicted = p.target.n_classes, p.outputs["predict"]
    wrong = np.flatnonzero(p.observed != predicted)
    return {
        "actual": deal.count(p.observed, k, p.weights, slice(None)),
        "missed": deal.count(p.observed, k, p.weights, wrong),
        "false_alarms": deal.count(predicted, k, p.weights, wrong),
    }
