"""The memory that a refit takes, and the ways out when there is not that much."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

from sklearn.linear_model import LogisticRegression

from dvalid.engine.budget import Budget
from dvalid.errors import BudgetError
from dvalid.metrics.foreign import STREAMING, Gathered, gathering
from dvalid.metrics.ranking import MAX_SCORES
from dvalid.results.outcome import Request
from dvalid.routes.models import parts
from dvalid.routes.problem import Problem

_POOLING_COPIES = 2  # The folds' predictions are joined, and then sorted.

REMEDY = (
    "Give the workers more memory; or fit on a sample with dv.Subsample(model, max_rows); or use a "
    "model that works at any size: dv.Incremental around one with partial_fit, dv.ForestClassifier "
    "or dv.ForestRegressor."
)
_OTHER_SOLVER = (
    'LogisticRegression(solver="newton-cholesky") works at any size, alone or behind '
    "StandardScaler."
)
_SAME_SOLVER = (
    'Here solver="newton-cholesky" is not streamed. dv.plan says why, unless its Hessian is '
    "singular: then put StandardScaler before it, or strengthen its penalty."
)


def remedy(model: Any) -> str:
    """Return the ways out for a model, or a list of them, whose training rows do not fit."""
    solvers = {part.solver for part in parts(model) if isinstance(part, LogisticRegression)}
    if not solvers:
        return REMEDY
    return f"{REMEDY} {_SAME_SOLVER if solvers == {'newton-cholesky'} else _OTHER_SOLVER}"


def fit_bytes(problem: Problem, n_train: int, n_test: int = 0, copies: int = 0) -> int:
    """Return what one fit holds, if its task keeps this many `copies` of the rows besides.

    An estimator is taken to make one working copy of its rows, as most do.
    """
    held = (2 + copies) * n_train + (n_test if n_test <= n_train else 0)
    return held * problem.row_bytes + problem.reading_bytes


def scored_bytes(problem: Problem, request: Request) -> int:
    """Return about what one fit's scores and predictions take, where that grows with the rows."""
    n_train, n_test = request.split.largest
    sides = (n_test, n_train)[: request.n_sides]
    is_bounded = Gathered not in request.scoring.kinds
    states = (
        sum(min(n, MAX_SCORES) if is_bounded else n for n in sides) * request.scoring.bytes_per_row
    )
    return states + n_test * request.predictions * (32 + 8 * problem.target.n_classes)


@dataclass(frozen=True)
class Pooling:
    """The predictions that a metric which is not built in gathers from all folds of a repeat."""

    budget: Budget
    n_rows: int  # For one candidate; 0 if there is no such metric.
    n_bytes: int

    @classmethod
    def of(cls, problem: Problem, request: Request) -> Self:
        """Count the rows of the largest repeat."""
        split, scored = request.split, Counter({0: 0})
        if Gathered in request.scoring.kinds:
            folds, alike = (
                ([split.folds[0]], len(split.folds)) if split.rowwise else (split.folds, 1)
            )
            for fold in folds:
                scored[fold.repeat] += alike * sum(fold.sizes[::-1][: request.n_sides])
        n_rows = int(max(scored.values()))
        return cls(problem.engine.budget, n_rows, n_rows * request.scoring.bytes_per_row)

    def at_once(self, wanted: int) -> int:
        """Return how many of so many candidates may await their last fold together."""
        if not self.n_bytes:
            return wanted
        return max(1, min(wanted, self.budget.room // self.n_bytes - _POOLING_COPIES))

    def refusal(self, n_candidates: int = 1) -> BudgetError | None:
        """Return the error if this many may not."""
        needed, what = (n_candidates + _POOLING_COPIES) * self.n_bytes, n_candidates * self.n_rows
        return self.budget.refusal(gathering(what), needed, STREAMING)
