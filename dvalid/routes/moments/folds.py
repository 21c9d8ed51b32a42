"""Any folds: gather the cells, solve each training set, and score in a second pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from dvalid.data.source import Source
from dvalid.engine.base import Handle
from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Outcome, Request
from dvalid.routes.moments.divisions import Division
from dvalid.routes.moments.gathering import Cells, Rows, gather, refine
from dvalid.routes.moments.passes import Passes
from dvalid.routes.moments.solving import Fits, Solver
from dvalid.routes.moments.squares import needs_rows, tally_sums
from dvalid.routes.moments.sums import Form
from dvalid.routes.moments.tally import Judge, Tally, tally_blocks
from dvalid.routes.runs import even_runs

type Outcomes = dict[int, list[Outcome]]
_PARALLEL_FROM = 64  # Features. Smaller solves are all Python, and threads only contend.


@dataclass(frozen=True)
class Solved:
    """The fits of a wave, by fold, and what they were made from."""

    fits: dict[int, Fits]
    solver: Solver  # Of the candidates that are free of doubt.
    cells: Handle


def solve(
    passes: Passes,
    solver: Solver,
    wave: Sequence[Division],
    handle: Handle,
    first_pass: Callable[[Passes, Handle, Form], Handle] = gather,
) -> Solved:
    """Fit a wave. If a candidate is in doubt, read the rows again, along their principal axes."""
    solved = _solve(passes, solver, wave, handle, first_pass(passes, handle, solver.form))
    if len(solved.solver.recipes) == len(solver.recipes) or solver.form.diagonal:
        return solved
    (form,) = passes.engine.gather(
        [passes.job("frame", partial(refine, solver.form), solved.cells)]
    )
    if form is None:
        return solved
    del solved
    return _solve(
        passes, replace(solver, form=form), wave, handle, first_pass(passes, handle, form)
    )


def _solve(
    passes: Passes, solver: Solver, wave: Sequence[Division], handle: Handle, cells: Handle
) -> Solved:
    engine = passes.engine
    places = [(i, place) for i, division in enumerate(wave) for place in range(len(division.folds))]
    is_heavy = solver.n_features >= _PARALLEL_FROM or len(places) > 64
    n_jobs = min(passes.n_jobs, len(places)) if is_heavy else 1
    inputs = engine.share(solver), handle, cells
    runs = [
        partial(_fit_run, places[run.start : run.stop]) for run in even_runs(len(places), n_jobs)
    ]
    jobs = [passes.job("solve", run, *inputs, among=n_jobs) for run in runs]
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
    passes: Passes, solver: Solver, judge: Judge, waves: list[list[Division]], ledger: Ledger
) -> Outcomes:
    """Return the outcomes, fold by fold, of the candidates that are free of doubt on all."""
    engine, request = passes.engine, ledger.request
    outcomes: Outcomes = {number: [] for number in solver.recipes}
    for wave in waves:
        handle = engine.share(wave)
        solved = solve(passes, solver, wave, handle)
        fits, solver = solved.fits, solver.only(solved.solver.recipes)
        if not solver.recipes:
            break
        tally = _without_rows(passes, solved, handle, request)
        del solved
        if tally is None:
            work = partial(_score_span, request.n_sides)
            tally = tally_blocks(passes, ledger, "fold", work, handle, engine.share((judge, fits)))
        for fold, own in fits.items():
            states_of = partial(tally.by_candidate, request.scoring, fold, numbers=list(own.rules))
            sides = map(states_of, range(request.n_sides))
            for number, *states in zip(own.rules, *sides, strict=True):
                outcomes[number].append(Outcome.of(request, number, fold, own.seconds, states))
            for number, error in own.errors.items():
                outcomes[number].append(Outcome.failed(request, number, fold, own.seconds, error))
    return {number: outcomes[number] for number in solver.recipes}


def _without_rows(passes: Passes, solved: Solved, wave: Handle, request: Request) -> Tally | None:
    if not any(own.rules for own in solved.fits.values()):
        return Tally()
    if needs_rows(request):
        return None
    engine, work = passes.engine, partial(tally_sums, solved.solver.form, request.n_sides)
    job = passes.job("fold", work, wave, solved.cells, engine.share(solved.fits))
    return engine.gather([job])[0]  # type: ignore[no-any-return]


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
                    for run in judge.in_runs(scored, width):
                        scores = own.scores(rows.features(run, own.origin))
                        judge.enter(tally, (fold, side), rows, run, numbers, scores, own.classes)
    return tally
