"""The memory that scoring takes on any route, and what a worker holds of a route's jobs."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

from dvalid.engine.budget import Budget
from dvalid.errors import BudgetError
from dvalid.metrics.classes import table_bytes
from dvalid.metrics.footprint import STREAMING, StateBytes, gathering
from dvalid.results.outcome import Request
from dvalid.routes.problem import Problem

_POOLING_COPIES = 2  # The folds' predictions are joined, and then sorted.
_MOST_TABLES = 10  # Where folds are many, a job adds up those of a run.
_MERGED_TABLES = 2  # The sum so far, and the next.
_BOOKED_TABLES = 2


def peak(budget: Budget, memory: int, n_jobs: int) -> int:
    """Return what a worker holds when it runs as many of these jobs as it can."""
    return memory * max(1, min(budget.room // memory, budget.threads, n_jobs))


def state_bytes(problem: Problem, request: Request) -> StateBytes:
    """Return what one candidate's metric states keep of a row."""
    return StateBytes.of(request.scoring, problem.n_targets, request.predictions)


def scored_bytes(problem: Problem, request: Request) -> int:
    """Return about what one fit's scores and predictions take, where that grows with the rows."""
    sides = request.scored(request.split.largest)
    kept = (
        sides[0]
        * request.predictions
        * (16 + 16 * problem.n_targets + 8 * problem.target.n_classes)
    )
    return sum(map(state_bytes(problem, request).on, sides)) + kept + confusion_bytes(request)


def confusion_bytes(request: Request) -> int:
    """Return what one fit's confusion tables take."""
    k = request.scoring.target.n_classes
    return sum(table_bytes(k, n_rows) for n_rows in request.scored(request.split.largest))


def tabulated_bytes(request: Request) -> int:
    """Return what one candidate's confusion tables take, until its folds are added up."""
    split, whole = request.split, request.n_sides * table_bytes(request.scoring.target.n_classes)
    listed = len(split.folds) // split.n_repeats * confusion_bytes(request)
    n_apart = min(len(split.unlike) // split.n_repeats, _MOST_TABLES)
    return min(listed, n_apart * whole) + _MERGED_TABLES * min(listed, whole)


def confusion_refusal(problem: Problem, held: int) -> BudgetError | None:
    """Return the error if a table cannot be booked beside so many bytes of others."""
    k = problem.target.n_classes
    return problem.engine.budget.refusal(
        f"Tabulating each pair of {k:,} classes",
        held + _BOOKED_TABLES * table_bytes(k),
        "Give the workers more memory, or merge the rare classes.",
    )


def gathered_bytes(problem: Problem, request: Request) -> int:
    """Return what metrics that are not mergeable keep of one candidate, on all folds."""
    row = state_bytes(problem, request).gathered
    return row and row * _rows_by_repeat(request).total()


@dataclass(frozen=True)
class Pooling:
    """The predictions that a metric which is not built in gathers from all folds of a repeat."""

    budget: Budget
    n_rows: int  # For one candidate; 0 if there is no such metric.
    n_bytes: int

    @classmethod
    def of(cls, problem: Problem, request: Request) -> Self:
        """Count the rows of the largest repeat."""
        states = state_bytes(problem, request)
        n_rows = max(_rows_by_repeat(request).values()) if states.gathered else 0
        return cls(problem.engine.budget, n_rows, n_rows * states.per_row)

    def at_once(self, wanted: int) -> int:
        """Return how many of so many candidates may await their last fold together."""
        if not self.n_bytes:
            return wanted
        return max(1, min(wanted, self.budget.room // self.n_bytes - _POOLING_COPIES))

    def refusal(self, n_candidates: int = 1) -> BudgetError | None:
        """Return the error if this many may not."""
        needed, what = (n_candidates + _POOLING_COPIES) * self.n_bytes, n_candidates * self.n_rows
        return self.budget.refusal(gathering(what), needed, STREAMING)


def _rows_by_repeat(request: Request) -> Counter[int]:
    split, scored = request.split, Counter[int]()
    alike = len(split.folds) // len(split.unlike)
    for fold in split.unlike:
        scored[fold.repeat] += alike * int(sum(request.scored(fold.sizes)))
    return scored
