"""The form of the sums, and how many folds and sets of targets the budget has room for."""

from dataclasses import dataclass, replace
from typing import Self

from dvalid.results.outcome import Request
from dvalid.routes.footprint import gathered_bytes
from dvalid.routes.moments.divisions import Division, waves
from dvalid.routes.moments.passes import jobs_at_once
from dvalid.routes.moments.shared.forms import Tall, Wide
from dvalid.routes.moments.shared.reading import SharedPasses, run_length
from dvalid.routes.moments.shared.scoring import is_summed
from dvalid.routes.moments.solving import Solver
from dvalid.routes.problem import Problem

_SOLVING_COPIES = 16  # Of one summary: merged, factored, shaken, scaled and decomposed.
_READING_COPIES = 5  # Of a run of rows: drawn, converted, joined, turned and predicted.
_LISTED_BYTES = 1024  # The objects that hold one candidate's states on one set.
_FEWEST_CELLS = 6  # Rather fewer sets in a pass than fewer folds than this.
_PARTED_FROM = 2**19  # Targets. Fewer are done before another thread has its share.


@dataclass(frozen=True)
class Layout:
    """How some sets of targets are fitted together."""

    solver: Solver
    waves: list[list[Division]]
    passes: SharedPasses

    @classmethod
    def of(cls, problem: Problem, solver: Solver, request: Request, n_sets: int) -> Self | None:
        """Plan the passes; None if there is no room for so many sets."""
        engine, budget, folds = problem.engine, problem.engine.budget, request.split.folds
        solver = _with_form(solver, request, n_sets)
        fixed, cell = _footprint(problem, solver, request)
        least = min(len(folds) + 1, _FEWEST_CELLS if n_sets > 1 else 2)
        if (most := (budget.room - fixed) // cell) < least:
            return None
        own = waves(folds, range(len(folds)), most)
        memory = fixed + cell * max(sum(len(d.folds) + 1 for d in wave) for wave in own)
        n_jobs = jobs_at_once(engine, memory)
        spans = problem.source.spans(n_jobs)
        n_parts = 1
        if len(spans) == problem.source.n_blocks < 4 * n_jobs:
            n_parts = min(-(-n_jobs // len(spans)), 1 + problem.block_rows * n_sets // _PARTED_FROM)
        return cls(solver, own, SharedPasses(problem, spans, n_jobs, memory, n_parts))


def _with_form(solver: Solver, request: Request, n_sets: int) -> Solver:
    p, plain = solver.n_features, solver.form.plain
    if request.split.largest[0] > 2 * p:
        return replace(solver, form=Tall(False, plain, n_sets=n_sets, n_features=p))
    return replace(solver, form=Wide(False, plain, n_sets=n_sets, is_quick=True))


def _footprint(problem: Problem, solver: Solver, request: Request) -> tuple[int, int]:
    """The bytes that a job takes in any case, and those for each cell."""
    form, recipes, p = solver.form, solver.recipes.values(), solver.n_features
    n_columns, n_pairs = form.n_sets * int(problem.census.example.size), len(recipes) * form.n_sets
    height, n_sharing, folds = p + 4, 1, request.split.folds
    if isinstance(form, Wide):  # The cells of a division share out its rows; a merge adds a few.
        n_sharing = len(waves(folds, range(len(folds)), len(folds) + 1)[0][0].folds)
        height = problem.census.n_rows + 3 * n_sharing
    summary = 8 * height * (p + n_columns) * (1 + form.plain)
    chains = {tuple(step.key for step in recipe.steps) for recipe in recipes}
    fixed = (_SOLVING_COPIES + 2 * sum(map(len, chains))) * summary + problem.reading_bytes
    fixed += 24 * p * p * any(recipe.has_pca for recipe in recipes)
    n_components = max(recipe.final.params.get("n_components", 0) for recipe in recipes)
    fixed += 8 * n_components * n_columns * (height + 3 * p)
    width = p + n_columns * len(recipes)
    fixed += 8 * _READING_COPIES * min(problem.block_rows, run_length(p + n_columns)) * width
    # The rules come back from their solves, are stacked, and go out again.
    cell = 24 * (p + 4) * n_columns * len(recipes) + 3 * summary // n_sharing
    if not is_summed(request.scoring):
        fixed += 2 * gathered_bytes(problem, request) * n_pairs
        cell += _LISTED_BYTES * request.n_sides * n_pairs
    return fixed, cell
