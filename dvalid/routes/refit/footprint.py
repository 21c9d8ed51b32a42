"""The memory that a refit takes, and the ways out when there is not that much."""

from typing import Any

from sklearn.linear_model import LogisticRegression

from dvalid.routes.models import parts
from dvalid.routes.problem import Problem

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
