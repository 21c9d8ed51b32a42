"""Any folds: gather the cells, solve each training set, and score in a second pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from dvalid.arrays import Floats
from dvalid.data.source import Source
from dvalid.engine.base import Handle, Job
from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Outcome
from dvalid.routes.moments.divisions import Division
from dvalid.routes.moments.gathering import Cells, Rows, frame_of, gather, quietly
from dvalid.routes.moments.rules import Linear
from dvalid.routes.moments.solving import Fits, Solver
from dvalid.routes.moments.tally import Judge, Tally, in_runs, tally_blocks
from dvalid.routes.problem import Problem

Outcomes: TypeAlias = dict[int, list[Outcome]]
_PARALLEL_FROM = 64  # Features. Smaller solves are all Python, and threads only contend.


@dataclass(frozen=True)
class Solved:
    """The fits of a wave, by fold, and what they were made from."""

    fits: dict[int, Fits]
    solver: Solver  # Of the candidates that are free of doubt.
    cells: Handle


def solve(problem: Problem, solver: Solver, wave: Sequence[Division], handle: Handle) -> Solved:
    """Fit a wave. If a candidate is in doubt, read the rows again, along their principal axes."""
    solved = _solve(problem, solver, wave, handle)
    if len(solved.solver.recipes) == len(solver.recipes) or solver.form.diagonal:
        return solved
    find = partial(quietly, 1, partial(frame_of, solver.form))
    (frame,) = problem.engine.gather([Job("frame", find, (solved.cells,))])
    del solved
    return _solve(problem, replace(solver, form=replace(solver.form, frame=frame)), wave, handle)


def _solve(problem: Problem, solver: Solver, wave: Sequence[Division], handle: Handle) -> Solved:
    engine, cells = problem.engine, gather(problem, handle, solver.form)
    places = [(i, place) for i, division in enumerate(wave) for place in range(len(division.folds))]
    is_heavy = problem.n_features >= _PARALLEL_FROM or len(places) > 64
    n_jobs = min(engine.threads, len(places)) if is_heavy else 1
    cores = engine.cores_per_job(n_jobs) if problem.n_features > 256 else 1
    cuts = pairwise(len(places) * i // n_jobs for i in range(n_jobs + 1))
    inputs = engine.share(solver), handle, cells
    jobs = [Job("solve", partial(quietly, cores, _fit_run, places[a:b]), inputs) for a, b in cuts]
    fits = {fold: own for part in engine.gather(jobs) for fold, own in part.items()}
    sure = {n: r for n, r in solver.recipes.items() if all(f.settles(n) for f in fits.values())}
    for fold, own in fits.items():
        fits[fold] = replace(own, rules={n: rule for n, rule in own.rules.items() if n in sure})
    return Solved(fits, replace(solver, recipes=sure), cells)


def _fit_run(
    places: Sequence[tuple[int, int]], solver: Solver, wave: Sequence[Division], cells: Cells
) -> dict[int, Fits]:
    fits = {}
    for i in dict.fromkeys(i for i, _ in places):
        own = [place for division, place in places if division == i]
        run = range(own[0], own[-1] + 1)
        for place, train in zip(
            run, wave[i].training_sets(cells[i], run, solver.form), strict=True
        ):
            fits[wave[i].numbers[place]] = solver.fit(train, cells[i][place] or train)
    return fits


def try_waves(
    problem: Problem, solver: Solver, judge: Judge, waves: list[list[Division]], ledger: Ledger
) -> Outcomes:
    """Return the outcomes, fold by fold, of the candidates that are free of doubt on all."""
    engine, request = problem.engine, ledger.request
    outcomes: Outcomes = {number: [] for number in solver.recipes}
    for wave in waves:
        handle = engine.share(wave)
        solved = solve(problem, solver, wave, handle)
        fits, solver = solved.fits, replace(solver, recipes=solved.solver.recipes)
        del solved
        if not solver.recipes:
            break
        tally = Tally()
        if any(own.rules for own in fits.values()):
            work = partial(_score_span, request.n_sides)
            tally = tally_blocks(problem, ledger, "fold", work, handle, engine.share((judge, fits)))
        for fold, own in fits.items():
            sides = [tally.by_candidate(fold, s, list(own.rules)) for s in range(request.n_sides)]
            for number, *states in zip(own.rules, *sides, strict=True):
                outcomes[number].append(Outcome.of(request, number, fold, own.seconds, states))
            for number, error in own.errors.items():
                outcomes[number].append(Outcome.failed(request, number, fold, own.seconds, error))
    return {number: outcomes[number] for number in solver.recipes}


def _score_span(
    n_sides: int,
    span: range,
    source: Source,
    wave: Sequence[Division],
    fitted: tuple[Judge, dict[int, Fits]],
) -> Tally:
    (judge, fits), tally = fitted, Tally()
    for block in filter(len, source.labelled(span)):
        rows = Rows.of(block, judge.scoring.target)
        for division in wave:
            cells = division.cells(block)
            for place, fold in enumerate(division.numbers):
                own, numbers = fits[fold], list(fits[fold].rules)
                width = len(own.origin) + len(numbers) * max(
                    len(own.classes), rows.observed[0].size
                )
                for side in range(n_sides if numbers else 0):
                    scored = division.training_rows(cells, place) if side else cells[place]
                    for run in in_runs(scored, width):
                        scores = scores_of(own, rows.features(run, own.origin))
                        judge.enter(tally, (fold, side), rows, run, numbers, scores, own.classes)
    return tally


def scores_of(fits: Fits, X: Floats) -> Floats:
    """Return the (candidates, scores, rows) of rows that are measured from the fits' origin."""
    if not all(isinstance(rule, Linear) for rule in fits.rules.values()):
        return np.array([rule.scores(X).T for rule in fits.rules.values()])
    scores = (fits.stacked.coef.T @ X.T).reshape(len(fits.rules), -1, len(X))
    intercepts, targets = fits.stacked.intercept.reshape(len(scores), -1), fits.origin[X.shape[1] :]
    scores += (intercepts + targets if len(targets) else intercepts)[:, :, None]
    return scores
