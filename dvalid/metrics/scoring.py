"""The metrics of one study, computed together from shared states."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from importlib import import_module
from typing import Any, Self

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from dvalid.arrays import Floats
from dvalid.errors import InputError
from dvalid.metrics import classes, ranking, regression
from dvalid.metrics.foreign import Gathered, Metric, from_scorer, is_scorer
from dvalid.metrics.parts import group_keys
from dvalid.metrics.protocol import MergeableMetric, MetricState, Predictions, ratio
from dvalid.metrics.sampling import Sampling, is_summed
from dvalid.target import Census, Target

_MODULES = ("classes", "probabilities", "ranking", "regression")  # Each has a tuple, `METRICS`.
BUILT_IN: dict[str, MergeableMetric] = {
    metric.name: metric
    for module in _MODULES
    for metric in import_module(f"dvalid.metrics.{module}").METRICS
}
_CLASS_DEFAULTS = ("error", "accuracy", "kappa", "precision", "recall", "false_positive_rate")
_REGRESSION_DEFAULTS = ("mse", "rmse", "mae", "r2")

type States = tuple[Any, ...]
"""One state for each of a scoring's kinds, and then any `Parts`; empty for no rows."""


@dataclass(frozen=True)
class Scoring:
    """Some metrics, and the kinds of state that they need."""

    target: Target
    metrics: tuple[MergeableMetric, ...]
    kinds: tuple[type[MetricState], ...]
    sampling: Sampling | None = None  # None if the scores get no intervals.

    @classmethod
    def of(cls, metrics: Any, target: Target, weighted: bool, *, confusion: bool) -> Self:
        """Resolve a `metrics=` argument."""
        if metrics is None:
            metrics = default_metrics(target)
        if isinstance(metrics, str) or not isinstance(metrics, Iterable):
            metrics = [metrics]
        named = metrics.items() if isinstance(metrics, Mapping) else [(None, m) for m in metrics]
        resolved = tuple(_resolve(metric, name, target, weighted) for name, metric in named)
        names = [metric.name for metric in resolved]
        if not names or len(set(names)) < len(names):
            raise InputError(f"The metrics are {names}. Pass one or more, each with its own name.")
        kinds = [metric.state for metric in resolved]
        if confusion and target.n_classes:
            kinds.append(classes.Confusion)
        return cls(target, resolved, tuple(dict.fromkeys(kinds)))

    def with_intervals(
        self, census: Census, parted: Iterable[MergeableMetric], *, leaves_one_out: bool = False
    ) -> Self:
        """Also keep what intervals need. Those of the `parted` metrics come from `Parts`."""
        sizes, kinds = census.group_sizes, list(self.kinds)
        size = 1.0 if sizes is None else float(np.average(sizes, weights=sizes.astype(float)))
        if self.target.n_classes:
            is_weighted = not (census.heaviest == 1 and census.weight == census.n_rows)
            kinds += [classes.ClassTotals, classes.SquaredTotals][: 1 + is_weighted]
        # Under leave-one-out the rows' losses depend on each other, through the shared models.
        centre, inflation = tuple(census.mean.tolist()), 1 + leaves_one_out
        sampling = Sampling(self.target, tuple(parted), centre, size, inflation)
        return replace(self, kinds=tuple(dict.fromkeys(kinds)), sampling=sampling)

    @property
    def parted(self) -> tuple[MergeableMetric, ...]:
        """The metrics for whose intervals the states end with `Parts`."""
        return self.sampling.parted if self.sampling else ()

    @property
    def fixed_bytes(self) -> int:
        """About how many bytes one candidate's `Parts` take, whatever the rows."""
        return self.sampling.n_bytes if self.sampling else 0

    @property
    def stacks(self) -> bool:
        """Whether several models can be summarised at once."""
        return self.kinds == (regression.Residuals,) and all(map(is_summed, self.parted))

    def methods(self, model: Any) -> tuple[str, ...]:
        """Return the methods of a model that the metrics call for."""
        methods = ["predict"]
        for metric in self.metrics:
            offered = [method for method in metric.needs if hasattr(model, method)]
            if not offered:
                raise InputError(
                    f"The metric {metric.name!r} needs {' or '.join(metric.needs)}, which "
                    f"{type(model).__name__} lacks. Choose another metric, or a model that has it."
                )
            methods.append(offered[0])
        return tuple(dict.fromkeys(methods))

    def summarise(self, predictions: Predictions) -> States:
        """Return the states of one block."""
        if not len(predictions.rows):
            return ()
        predictions = self._with_keys(predictions)
        states = tuple(kind.summarise(predictions) for kind in self.kinds)
        return (
            (*states, self.sampling.summarise(predictions))
            if self.sampling and self.parted
            else states
        )

    def stacked(self, truth: Predictions, predicted: Floats) -> States:
        """Return one block's states for several models, if it `stacks`: (models, targets, rows)."""
        residuals = regression.Residuals.stacked(truth, predicted)
        if self.sampling and self.parted:
            return residuals, self.sampling.summarise(self._with_keys(truth), predicted)
        return (residuals,)

    def unstack(self, states: States) -> list[States]:
        """Return the states of each of the models that were `stacked`."""
        parts = [self.sampling.unstack(states[1])] if self.sampling and self.parted else []
        return list(zip(states[0].unstack(), *parts, strict=True))

    def _with_keys(self, p: Predictions) -> Predictions:
        if p.groups is None:
            return p
        is_needed = self.sampling and self.parted and self.sampling.group_size > 1
        return replace(p, groups=group_keys(p.groups) if is_needed else None)

    def finish(self, states: States, *, whole: bool = True) -> Floats:
        """Return each metric's value.

        A user's function that rejects its input is an error if these are the `whole` study's
        predictions. On one fold, which may lack a class, the value is just undefined.
        """
        values = np.full(len(self.metrics), np.nan)
        for i, metric in enumerate(self.metrics if states else ()):
            try:
                values[i] = metric.finish(self.state(states, metric.state))
            except ValueError as error:
                if whole:
                    raise InputError(
                        f"The metric {metric.name!r} failed: {error} Change it, or choose another."
                    ) from error
        return values

    def state(self, states: States, kind: type[MetricState]) -> Any:
        """Return the state of one kind, or None if it is not kept."""
        return states[self.kinds.index(kind)] if states and kind in self.kinds else None

    def error_bound(self, states: States) -> float:
        """Return how far the ranking metrics can be from exact."""
        state = self.state(states, ranking.Ranking)
        return state.error_bound() if state else 0.0

    def for_pooling(self, states: States, side: int = 0) -> States:
        """Drop the states, which can be large, that no pooled metric and no interval needs."""
        kept = tuple(s if keep else None for keep, s in zip(self._pooled, states, strict=False))
        return kept if side else kept + states[len(kept) :]

    @cached_property
    def _pooled(self) -> list[bool]:
        kinds = {metric.state for metric in self.metrics if metric.pooled}
        kinds |= {classes.Confusion, classes.ClassTotals, classes.SquaredTotals}
        kinds |= {Gathered} & {metric.state for metric in self.parted}
        return [kind in kinds for kind in self.kinds]

    def pool(self, states: States, fold_scores: Floats) -> Floats:
        """Return one repeat's score: pooled, or for a ranking the mean of the defined folds."""
        pooled = np.array([metric.pooled for metric in self.metrics])
        defined = ~np.isnan(fold_scores)
        values = ratio(np.nansum(fold_scores, axis=0), defined.sum(axis=0))
        only = replace(self, metrics=tuple(metric for metric in self.metrics if metric.pooled))
        values[pooled] = only.finish(states)
        return values  # type: ignore[no-any-return]


def default_metrics(target: Target) -> tuple[str, ...]:
    """Return the names that `metrics=None` stands for. The first decides."""
    return _CLASS_DEFAULTS if target.n_classes else _REGRESSION_DEFAULTS


def merge(parts: Iterable[States]) -> States:
    """Return the states of all the parts' rows."""
    return reduce(_merge_two, parts, ())


def _merge_two(first: States, second: States) -> States:
    if not (first and second):
        return first or second
    return tuple(None if a is None else a.merge(b) for a, b in zip(first, second, strict=True))


def _resolve(metric: Any, name: str | None, target: Target, weighted: bool) -> MergeableMetric:
    if isinstance(metric, str):
        name = name or metric
        metric = BUILT_IN.get(metric) or _named_scorer(metric)
    if is_scorer(metric):
        return from_scorer(metric, name, target, weighted)
    if isinstance(metric, Metric):
        metric = metric.mergeable(weighted)
    if not isinstance(metric, MergeableMetric):
        raise InputError(
            f"{metric!r} is not a metric: nothing says whether greater is better. Pass a name, "
            "a scikit-learn scorer, or dv.Metric(name, function, greater_is_better=...)."
        )
    kind = "classes" if target.n_classes else "regression"
    if metric.applies_to not in (kind, "any"):
        suitable = ", ".join(m.name for m in BUILT_IN.values() if m.applies_to == kind)
        raise InputError(
            f"The metric {metric.name!r} is for {metric.applies_to}, but the model is for {kind}. "
            f"Choose from {suitable}."
        )
    return replace(metric, name=name or metric.name)


def _named_scorer(name: str) -> Any:
    if name in get_scorer_names():
        return get_scorer(name)
    close = difflib.get_close_matches(name.lower(), [*BUILT_IN, *get_scorer_names()], n=1)
    hint = f"Did you mean {close[0]!r}? " if close else ""
    raise InputError(
        f"The metric {name!r} is unknown. {hint}Choose from {', '.join(BUILT_IN)}, "
        "or the names of scikit-learn's scorers."
    )
