"""How many folds share a pair of passes, and the memory that takes."""

from dataclasses import dataclass
from typing import Self

from dvalid.results.outcome import Request
from dvalid.routes.moments.divisions import Division, waves
from dvalid.routes.moments.gathering import BATCH_BYTES
from dvalid.routes.moments.solving import Solver
from dvalid.routes.problem import Problem

_SOLVING_COPIES = 12  # Of one summary: merged, factored, shaken and decomposed.


def width_of(problem: Problem) -> int:
    """Return how many columns the moments have."""
    return problem.n_features + (0 if problem.target.n_classes else problem.census.example.size)


def summary_size(problem: Problem, diagonal: bool) -> int:
    """Return about how many numbers the moments of some rows take."""
    return max(problem.target.n_classes, 1) * width_of(problem) ** (1 if diagonal else 2)


@dataclass(frozen=True)
class Schedule:
    """As many folds as the budget allows share a pair of passes."""

    waves: list[list[Division]]  # None are needed to leave single rows out.
    most_cells: int
    memory: int  # Of one job.

    @classmethod
    def of(cls, problem: Problem, solver: Solver, request: Request | None) -> Self:
        """Plan a sweep, or with no request a single fit."""
        size = summary_size(problem, solver.form.diagonal) + 4 * width_of(problem)
        summary = 8 * size * (1 + solver.form.plain)
        n_scores = max(problem.target.n_classes, problem.census.example.size)
        rules = sum(
            size if recipe.final.name.startswith("Quadratic") else 2 * n_scores * width_of(problem)
            for recipe in solver.recipes.values()
        )
        chains = {tuple(step.key for step in recipe.steps) for recipe in solver.recipes.values()}
        rows = min(3 * BATCH_BYTES, 2 * problem.census.n_rows * problem.row_bytes)
        fixed = (_SOLVING_COPIES + 2 * sum(map(len, chains))) * summary + rows
        fixed += problem.reading_bytes + (_scored_bytes(problem, solver, request) if request else 0)
        cell = 2 * summary + 8 * rules + 1024 * len(solver.recipes)
        budget = problem.engine.budget
        # Where all threads cannot work at once, fewer do, rather than read the data more often.
        room = budget.share if budget.share > 2 * fixed else budget.room
        most = max(2, (room - fixed) // cell)
        if request is None or (request.split.rowwise and not request.train_score):
            return cls([], most, fixed + 2 * cell)
        folds = request.split.folds
        own = waves(folds, range(len(folds)), most)
        n_cells = max(sum(len(division.folds) + 1 for division in wave) for wave in own)
        return cls(own, most, fixed + n_cells * cell)


def _scored_bytes(problem: Problem, solver: Solver, request: Request) -> int:
    """What metrics that keep their rows hold, and the predictions for a block on their way."""
    n_repeats = request.split.folds[-1].repeat + 1
    n_scored = n_repeats + (len(request.split.folds) if request.train_score else 0)
    kept = problem.census.n_rows * n_scored * request.scoring.bytes_per_row
    columns = 4 + problem.target.n_classes + problem.census.example.size
    sent = request.predictions * 8 * columns * problem.block_rows * n_repeats
    return len(solver.recipes) * (kept + sent)  # type: ignore[no-any-return]
