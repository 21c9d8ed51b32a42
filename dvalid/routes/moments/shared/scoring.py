"""The second pass: the metric states of every candidate on every set of targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Self

import numpy as np

from dvalid.arrays import Floats
from dvalid.block import take
from dvalid.data.source import Source
from dvalid.engine.base import Handle, Job
from dvalid.metrics.protocol import BuiltIn, Predictions
from dvalid.metrics.regression import Residuals
from dvalid.metrics.scoring import Scoring, States, merge
from dvalid.results.outcome import Request
from dvalid.routes.moments.divisions import Division
from dvalid.routes.moments.gathering import Cells
from dvalid.routes.moments.passes import Passes
from dvalid.routes.moments.shared.reading import Lot, Sets, runs
from dvalid.routes.moments.sums import Form, Moments, Summary


@dataclass(frozen=True)
class Lines:
    """The linear rules of a division's folds, for rows that are measured from one origin."""

    origin: Floats  # The features, then the targets.
    coefs: Floats  # (folds, features, candidates * targets)
    intercepts: Floats  # (folds, candidates, targets)


@dataclass(frozen=True)
class Summed:
    """The state of the built-in metrics, with the axes (targets, candidates, sets)."""

    residuals: Residuals

    def merge(self, other: Self) -> Self:
        """Return the states of both sets of rows."""
        return type(self)(self.residuals.merge(other.residuals))

    def finish(self, scoring: Scoring, whole: bool) -> Floats:
        """Return the scores: (candidates, sets, metrics)."""
        return np.stack([metric.finish(self.residuals) for metric in scoring.metrics], axis=-1)


@dataclass(frozen=True)
class Listed:
    """The states of any metrics, by candidate and set."""

    states: list[list[States]]

    def merge(self, other: Self) -> Self:
        """Return the states of both sets of rows."""
        pairs = zip(self.states, other.states, strict=True)
        return type(self)([list(map(merge, zip(*pair, strict=True))) for pair in pairs])

    def finish(self, scoring: Scoring, whole: bool) -> Floats:
        """Return the scores: (candidates, sets, metrics)."""
        return np.array([[scoring.finish(s, whole=whole) for s in own] for own in self.states])


type Stacks = dict[tuple[int, int], Any]
"""A `Summed` or a `Listed` for each fold and side."""


def is_summed(scoring: Scoring) -> bool:
    """Return whether the metrics of all sets can be computed at once."""
    return all(isinstance(metric, BuiltIn) for metric in scoring.metrics)


def add(stacks: Stacks, key: tuple[int, int], stack: Any) -> None:
    """Merge the states of more rows."""
    stacks[key] = stacks[key].merge(stack) if key in stacks else stack


def score(
    passes: Passes, sets: Sets, request: Request, lines: list[Lines], wave: Handle, cells: Handle
) -> Stacks:
    """Score a wave of divisions, given the cells of its first pass."""
    engine, inputs = passes.engine, (wave, passes.engine.share(lines))
    if is_summed(request.scoring):
        work: Any = partial(_sum_errors, sets, request.n_sides)
        combine: Any = partial(reduce, _add_sums)
        last: Any = partial(_with_spreads, len(sets))
    else:
        work = partial(_summarise, sets, request.scoring, request.n_sides)
        combine, last = _merge, _first
    total = engine.reduce(combine, engine.keep(passes.over_spans("fold", work, *inputs)))
    return engine.gather([Job("states", last, (total, wave, cells))])[0]  # type: ignore[no-any-return]


def _sum_errors(
    sets: Sets, n_sides: int, lot: Lot, source: Source, wave: Sequence[Division], lines: list[Lines]
) -> list[Floats]:
    from dvalid.routes.moments.shared.kernels import add_errors

    sums = [np.zeros((len(own.coefs), n_sides, 2, *own.intercepts.shape[1:])) for own in lines]
    for rows, place, divided in lot.cells(source, wave):
        own, p, scored = lines[place], rows.X.shape[1], divided if n_sides > 1 else divided[:-1]
        cells = np.repeat(np.arange(len(scored)), list(map(len, scored)))
        cut = partial(runs, width=len(own.origin))
        for run, own_cells in zip(cut(np.concatenate(scored)), cut(cells), strict=True):
            X, Y = rows.features(run, own.origin), sets.of(source, rows, run)
            Y -= own.origin[p:]
            weights = np.ones(len(run)) if rows.block.weights is None else rows.block.weights[run]
            add_errors(
                X, Y, weights, own_cells, own.coefs, own.intercepts, n_sides > 1, sums[place]
            )
    return sums


def _add_sums(first: list[Floats], second: list[Floats]) -> list[Floats]:
    return list(map(np.add, first, second, strict=True))


def _with_spreads(
    n_sets: int, sums: list[Floats], wave: Sequence[Division], cells: Cells
) -> Stacks:
    """Join the errors to the targets' own moments, which the first pass found."""
    stacks: Stacks = {}
    for errors, division, own in zip(sums, wave, cells, strict=True):
        tests = [_last_columns(summary, errors.shape[-1]) for summary in own]
        trains = division.training_sets(tests, range(len(errors)), Form(diagonal=True, plain=False))
        for fold, sides, test in zip(division.numbers, errors, tests, strict=False):
            for side, pair in enumerate(sides):
                moments = (next(trains) if side else test)[0]
                fields = *pair, (moments.origin + moments.shift)[None], moments.squares[None]
                by_target = (f.reshape(len(f), n_sets, -1).transpose(2, 0, 1) for f in fields)
                stacks[fold, side] = Summed(Residuals(moments.weight, *by_target))
    return stacks


def _last_columns(summary: Summary, n: int) -> Summary:
    if (m := summary.get(0)) is None:
        return {}
    origin, shift, squares = m.origin[-n:], m.shift[-n:], m.squares[-n:]
    return {0: Moments(m.count, m.weight, origin, shift, squares, np.empty((0, 0)))}


def _summarise(
    sets: Sets,
    scoring: Scoring,
    n_sides: int,
    lot: Lot,
    source: Source,
    wave: Sequence[Division],
    lines: list[Lines],
) -> Stacks:
    stacks: Stacks = {}
    for rows, place, divided in lot.cells(source, wave):
        division, own, p = wave[place], lines[place], rows.X.shape[1]
        for i, fold in enumerate(division.numbers):
            for side in range(n_sides):
                scored = division.training_rows(divided, i) if side else divided[i]
                for run in runs(scored, p + own.coefs.shape[2]):
                    predicted = rows.features(run, own.origin) @ own.coefs[i]
                    predicted += (own.intercepts[i] + own.origin[p:]).ravel()
                    weights, Y = take(rows.block.weights, run), sets.of(source, rows, run)
                    truth = Predictions(scoring.target, rows.block.rows[run], Y, {}, weights)
                    add(stacks, (fold, side), _listed(scoring, truth, predicted, len(sets)))
    return stacks


def _listed(scoring: Scoring, truth: Predictions, predicted: Floats, n_sets: int) -> Listed:
    n_rows, n_columns = truth.observed.shape

    def by_set(table: Floats) -> Any:
        return table.reshape(n_rows, -1, n_sets, n_columns // n_sets).transpose(1, 2, 0, 3).copy()

    def states(observed: Floats, own: Floats) -> States:
        return scoring.summarise(replace(truth, observed=observed, outputs={"predict": own}))

    (observed,) = by_set(truth.observed)
    return Listed([list(map(states, observed, own, strict=True)) for own in by_set(predicted)])


def _merge(parts: list[Stacks]) -> Stacks:
    whole: Stacks = {}
    for part in parts:
        for key, stack in part.items():
            add(whole, key, stack)
    return whole


def _first(stacks: Stacks, *_: Any) -> Stacks:
    return stacks
