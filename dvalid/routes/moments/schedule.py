"""How many folds share a pair of passes, and the memory that takes."""

from dataclasses import dataclass
from typing import Self

from dvalid.results.outcome import Request
from dvalid.routes.footprint import gathered_bytes, state_bytes, tabulated_bytes
from dvalid.routes.moments.divisions import Division, waves
from dvalid.routes.moments.gathering import BATCH_BYTES
from dvalid.routes.moments.passes import Passes, jobs_at_once
from dvalid.routes.moments.solving import Solver
from dvalid.routes.moments.squares import needs_rows
from dvalid.routes.moments.sums import Form
from dvalid.routes.problem import Problem

_SOLVING_COPIES = 12  # Of one summary: merged, factored, shaken and decomposed.
_SCORING_COPIES = 3  # Of one metric state: joined, sorted, and in the metric's own work.


def width_of(problem: Problem) -> int:
    """Return how many columns the moments have."""
    return problem.n_features + (0 if problem.target.n_classes else problem.n_targets)


def summary_size(problem: Problem, form: Form) -> int:
    """Return about how many numbers the moments of some rows take."""
    width, n_classes = width_of(problem), max(problem.target.n_classes, 1)
    if form.pooled:
        return width * (width + 2 * n_classes)
    return n_classes * width ** (1 if form.diagonal else 2)


def is_by_folds(request: Request | None) -> bool:
    """Return whether folds have sums of their own, rather than sharing those of all rows."""
    return request is not None and (request.train_score or not request.split.trains_on_all_but_one)


@dataclass(frozen=True)
class Schedule:
    """As many folds as the budget allows share a pair of passes."""

    waves: list[list[Division]]  # None are needed to leave single rows out.
    most_cells: int
    passes: Passes
    n_reads: int  # Of the features, in a sweep.

    @classmethod
    def of(cls, problem: Problem, solver: Solver, request: Request | None) -> Self:
        """Plan a sweep, or with no request a single fit."""
        engine, budget = problem.engine, problem.engine.budget
        fixed, cell = _footprint(problem, solver, request)
        own, n_cells = [], 2
        most = max(2, (budget.room - fixed) // cell)
        if request and is_by_folds(request):
            own = waves(request.split.folds, range(len(request.split.folds)), most)
            n_cells = max(sum(len(division.folds) + 1 for division in wave) for wave in own)
        # Where not all threads have room, fewer work, rather than read the data more often.
        memory = fixed + n_cells * cell
        n_jobs = jobs_at_once(engine, memory)
        # Shorter runs of blocks even out the load, and less is lost with a worker.
        rounds = min(problem.source.n_blocks // (32 * n_jobs), BATCH_BYTES // (n_cells * cell), 8)
        spans = problem.source.spans(n_jobs * max(1, rounds))
        n_reads = len(own) * (1 + needs_rows(request)) if request and own else 2
        return cls(own, most, Passes(problem, spans, n_jobs, memory), n_reads)


def batches(problem: Problem, solver: Solver, request: Request) -> list[Solver]:
    """Halve the candidates until each batch has room for a fold."""
    numbers, (fixed, cell) = list(solver.recipes), _footprint(problem, solver, request)
    if len(numbers) == 1 or fixed + 2 * cell <= problem.engine.budget.room:
        return [solver]
    halves = numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]
    return [batch for half in halves for batch in batches(problem, solver.only(half), request)]


def _footprint(problem: Problem, solver: Solver, request: Request | None) -> tuple[int, int]:
    """The bytes that a job takes in any case, and those for each cell."""
    width, n_targets = width_of(problem), problem.n_targets
    size, recipes = summary_size(problem, solver.form) + 4 * width, solver.recipes.values()
    summary, n_scores = 8 * size * (1 + solver.form.plain), max(problem.target.n_classes, n_targets)
    rules = [size if "Quadratic" in r.final.name else 2 * n_scores * width for r in recipes]
    chains = {tuple(step.key for step in recipe.steps) for recipe in recipes}
    rows = min(3 * BATCH_BYTES, 2 * problem.census.n_rows * problem.row_bytes)
    fixed = (_SOLVING_COPIES + 2 * sum(map(len, chains))) * summary + rows + problem.reading_bytes
    if problem.target.n_classes and any(r.final.name == "RidgeClassifier" for r in recipes):
        fixed += 8 * _SOLVING_COPIES * (width + n_scores) * n_scores  # A target for each class.
    cell = 2 * summary + 8 * sum(rules) + 1024 * len(recipes)
    if request is None:
        return fixed, cell
    n_repeats = request.split.folds[-1].repeat + 1
    if request.predictions:
        fixed += 8 * (3 + 2 * n_scores) * problem.block_rows * n_repeats * len(recipes)
    # Gathered rows outlast their wave: nothing is booked until all folds are free of doubt.
    gathered = gathered_bytes(problem, request)
    ranked = sum(map(state_bytes(problem, request).ranking, request.scored(request.split.largest)))
    fixed += gathered * len(recipes) + _SCORING_COPIES * (gathered // n_repeats + 2 * ranked)
    fixed += tabulated_bytes(request) * len(recipes)
    if sampling := request.scoring.sampling:  # Over all folds, at most one part for each unit.
        filled = min(1, problem.n_units / sampling.limit)
        fixed += int(2 * filled * request.scoring.fixed_bytes) * len(recipes)
    return fixed, cell + ranked * len(recipes)
