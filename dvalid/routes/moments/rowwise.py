"""Leave each row out: by a formula, or else by taking it out of the moments and solving again."""

import time
from dataclasses import dataclass, replace
from functools import partial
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
from dvalid.routes.moments.samples import Sample
from dvalid.routes.moments.solving import Solver, agree
from dvalid.routes.moments.sums import PLAIN, Moments, Summary
from dvalid.routes.moments.tally import Judge, Tally, in_runs, tally_blocks
from dvalid.routes.problem import Problem
from dvalid.splits.folds import Partition


@dataclass(frozen=True)
class _Everything:
    """A fold that trains on all rows."""

    sizes: tuple[int, int]
    repeat = 0
    order = None

    def divide(self, block: Any) -> tuple[Ints, Ints]:
        return np.arange(len(block)), np.arange(0)


def solve_whole(problem: Problem, solver: Solver) -> Solved:
    """Fit the candidates on all rows, as fold 0. Their summary is the last cell."""
    wave = [Division((0,), (_Everything((problem.census.n_rows, 0)),))]
    return solve(problem, solver, wave, problem.engine.share(wave))


def leave_each_out(
    problem: Problem, solver: Solver, judge: Judge, most_cells: int, ledger: Ledger
) -> Outcomes:
    """Return one outcome for each candidate that is free of doubt."""
    request, started = ledger.request, time.perf_counter()
    folds: Any = request.split.folds
    solved = solve_whole(problem, solver)
    # What fails on all rows fails without any one, unless that takes a class away.
    failed = solved.fits[0].errors
    if problem.target.n_classes and _may_lose_a_class(problem):
        failed = {n: error for n, error in failed.items() if "NaN" in str(error)}
    outcomes = {n: [Outcome.failed(request, n, 0, 0.0, error)] for n, error in failed.items()}
    recipes = {n: recipe for n, recipe in solved.solver.recipes.items() if n not in failed}
    if recipes:
        shared = replace(solved.solver, recipes=recipes), judge, folds.partition
        work = partial(_score_span, frozenset(solved.fits[0].rules))
        inputs = problem.engine.share(shared), solved.cells
        tally = tally_blocks(problem, ledger, "loo", work, *inputs)
        later: Outcomes = {number: [] for number in recipes}
        if tally.put_off:
            rest = waves(folds, sorted(tally.put_off), most_cells)
            later = try_waves(problem, replace(solver, recipes=recipes), judge, rest, ledger)
        seconds = (time.perf_counter() - started) / len(recipes)
        for number, states in zip(recipes, tally.by_candidate(0, 0, list(recipes)), strict=True):
            if number in later:
                most = [Outcome.of(request, number, 0, seconds, [states])] if states else []
                outcomes[number] = most + later[number]
    every = range(len(folds))
    return {n: [replace(Outcome.join(parts), folds=every)] for n, parts in outcomes.items()}


def _may_lose_a_class(problem: Problem) -> bool:
    return bool(problem.census.totals.min() <= problem.census.heaviest)


def _score_span(
    fitted: frozenset[int],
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
        for run in in_runs(np.arange(len(block)), 2 * len(origin) + len(numbers) * n_scores):
            scores = np.full((len(numbers), n_scores, len(run)), np.nan)
            _by_formula(scores, solver, fitted, samples, rows, run)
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
    fitted: frozenset[int],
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
    for own, (number, recipe) in zip(scores, solver.recipes.items(), strict=True):
        if number in fitted and (formula := closed_form(recipe)):
            first, second = (formula(each, recipe.final, left_out) for each in samples)
            first[~agree(first, second, sample, recipe)] = np.nan
            if not len(targets):
                first[sample.counts[observed] == 1] = np.nan
            own[:] = (first + targets if len(targets) else first).T


def _by_downdate(scores: Floats, solver: Solver, whole: Summary, rows: Rows, at: int) -> None:
    """Fill in one row's missing scores, (candidates, scores), where that can be done safely."""
    regresses, form = solver.labels is None, solver.form
    row = np.concatenate([rows.X[at], rows.observed[at] if regresses else []]).astype(float)
    own, weight = 0 if regresses else int(rows.observed[at]), take(rows.block.weights, np.array(at))
    train = dict(whole)
    for key, taken in {own: 1.0 if weight is None else float(weight), PLAIN: 1.0}.items():
        if key in whole:
            if whole[key].count == 1 or not (rest := whole[key].without(row, taken, form)):
                return
            train[key] = rest
    places = dict(zip(solver.recipes, scores, strict=True))
    missing = {n: recipe for n, recipe in solver.recipes.items() if np.isnan(places[n]).any()}
    test = Moments(1, 1.0, row, np.zeros_like(row), np.zeros_like(row), np.empty((0, 0)))
    fits = replace(solver, recipes=missing).fit(train, {own: test})
    if fits.rules:
        p = solver.n_features
        X, targets = (row - fits.origin)[None, :p], fits.origin[p:] if regresses else 0
        for number, rule in fits.rules.items():
            places[number][:] = rule.scores(X)[0] + targets
