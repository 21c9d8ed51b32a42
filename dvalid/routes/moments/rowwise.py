"""Leave each row out: by a formula, or else by taking it out of the moments and solving again."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dvalid.arrays import Floats, Ints
from dvalid.block import take
from dvalid.data.source import Source
from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Outcome
from dvalid.routes.moments.closed_forms import LeftOut, closed_form
from dvalid.routes.moments.divisions import Division, waves
from dvalid.routes.moments.folds import Outcomes, Solved, solve, try_waves
from dvalid.routes.moments.gathering import Cells, Rows
from dvalid.routes.moments.passes import Passes
from dvalid.routes.moments.samples import Sample
from dvalid.routes.moments.solving import Solver, agree
from dvalid.routes.moments.sums import PLAIN, Moments, Summary
from dvalid.routes.moments.tally import Judge, Tally, tally_blocks
from dvalid.splits.folds import Partition

_FEW_ROWS = 256


@dataclass(frozen=True)
class _Everything:
    """A fold that trains on all rows."""

    sizes: tuple[int, int]
    repeat = 0
    order = None

    def divide(self, block: Any) -> tuple[Ints, Ints]:
        return np.arange(len(block)), np.arange(0)


def solve_whole(passes: Passes, solver: Solver) -> Solved:
    """Fit the candidates on all rows, as fold 0. Their summary is the last cell."""
    wave = [Division((0,), (_Everything((passes.problem.census.n_rows, 0)),))]
    return solve(passes, solver, wave, passes.engine.share(wave))


def leave_each_out(
    passes: Passes, solver: Solver, judge: Judge, most_cells: int, ledger: Ledger
) -> Outcomes:
    """Return one outcome for each candidate that is free of doubt."""
    request, started = ledger.request, time.perf_counter()
    folds: Any = request.split.folds
    solved = solve_whole(passes, solver)
    failed = solved.fits[0].errors
    # What fails on all rows fails without nearly any one. Where they are few, find out which.
    outcomes = {n: [Outcome.failed(request, n, 0, 0.0, error)] for n, error in failed.items()}

    def in_full(numbers: Iterable[int], some_folds: Sequence[int]) -> Outcomes:
        own = waves(folds, some_folds, most_cells)
        return try_waves(passes, solver.only(numbers), judge, own, ledger)

    if failed and len(folds) <= _FEW_ROWS:
        outcomes = in_full(failed, range(len(folds)))
    if numbers := [number for number in solved.solver.recipes if number not in failed]:
        shared = passes.engine.share((solved.solver.only(numbers), judge, folds.partition))
        tally = tally_blocks(passes, ledger, "loo", _score_span, shared, solved.cells)
        rest: Outcomes = {number: [] for number in numbers}
        if tally.put_off:
            rest = in_full(numbers, sorted(tally.put_off))
        seconds = (time.perf_counter() - started) / len(numbers)
        by_candidate = tally.by_candidate(request.scoring, 0, 0, numbers)
        for number, states in zip(numbers, by_candidate, strict=True):
            if number in rest:
                outcomes[number] = [Outcome.of(request, number, 0, seconds, [states])] * bool(
                    states
                )
                outcomes[number] += rest[number]
    every = range(len(folds))
    return {n: [replace(Outcome.join(parts), folds=every)] for n, parts in outcomes.items()}


def _score_span(
    span: range,
    source: Source,
    shared: tuple[Solver, Judge, Partition],
    cells: Cells,
) -> Tally:
    (solver, judge, partition), whole, tally = shared, cells[0][-1], Tally()
    samples, numbers = solver.samples(whole), list(solver.recipes)
    origin, classes = samples[0].offset, samples[0].classes
    for block in filter(len, source.labelled(span)):
        rows = Rows.of(block, judge.scoring.target)
        n_scores = max(len(classes), rows.observed[0].size)
        width = 2 * len(origin) + len(numbers) * n_scores
        for run in judge.in_runs(np.arange(len(block)), width):
            scores = np.full((len(numbers), n_scores, len(run)), np.nan)
            _by_formula(scores, solver, samples, rows, run)
            for i in np.flatnonzero(np.isnan(scores).any(axis=(0, 1))):
                _by_downdate(scores[:, :, i], solver, whole, rows, run[i])
            if (is_hard := np.isnan(scores).any(axis=(0, 1))).any():
                tally.put_off += partition.parts(block)[run[is_hard]].tolist()
                scores, run = scores[:, :, ~is_hard], run[~is_hard]
            if len(run):
                judge.enter(tally, (0, 0), rows, run, numbers, scores, classes)
    return tally


def _by_formula(
    scores: Floats,
    solver: Solver,
    samples: tuple[Sample, Sample],
    rows: Rows,
    run: Ints,
) -> None:
    """Fill in the scores that a formula gives alike for both samples."""
    sample, observed = samples[0], rows.observed[run]
    targets = sample.offset[sample.n_features :]
    weights = np.ones(len(run)) if rows.block.weights is None else rows.block.weights[run]
    X = rows.features(run, sample.offset)
    left_out = LeftOut(X, observed - targets if len(targets) else observed, weights)
    for own, recipe in zip(scores, solver.recipes.values(), strict=True):
        if formula := closed_form(recipe):
            first, second = (formula(each, recipe.final, left_out) for each in samples)
            first[~agree(first, second, sample, recipe)] = np.nan
            if not len(targets):
                first[sample.counts[observed] == 1] = np.nan
            own[:] = (first + targets if len(targets) else first).T


def _by_downdate(scores: Floats, solver: Solver, whole: Summary, rows: Rows, at: int) -> None:
    """Fill in one row's missing scores, (candidates, scores), where that can be done safely."""
    regresses, form = solver.labels is None, solver.form
    row = rows.whole(at)
    own, weight = 0 if regresses else int(rows.observed[at]), take(rows.block.weights, np.array(at))
    train = dict(whole)
    for key, taken in {own: 1.0 if weight is None else float(weight), PLAIN: 1.0}.items():
        if key in whole:
            if whole[key].count == 1 or not (rest := whole[key].without(row, taken, form)):
                return
            train[key] = rest
    places = dict(zip(solver.recipes, scores, strict=True))
    missing = [number for number, place in places.items() if np.isnan(place).any()]
    test = Moments(1, 1.0, row, np.zeros_like(row), np.zeros_like(row), np.empty((0, 0)))
    fits = solver.only(missing).fit(train, {own: test})
    if fits.rules:
        X = (row - fits.origin)[None, : solver.n_features]
        for number, own_scores in zip(fits.rules, fits.scores(X), strict=True):
            places[number][:] = own_scores[:, 0]
