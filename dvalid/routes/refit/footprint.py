"""The memory that a refit takes."""

from dvalid.routes.problem import Problem

REMEDY = (
    "Give the workers more memory; or use dv.ForestClassifier or dv.ForestRegressor, which work at "
    "any size; or fit on a part from dv.train_test_split."
)


def fit_bytes(problem: Problem, n_train: int, n_test: int = 0, copies: int = 0) -> int:
    """Return what one fit holds, if its task keeps this many `copies` of the rows besides.

    An estimator is taken to make one working copy of its rows, as most do.
    """
    held = (2 + copies) * n_train + (n_test if n_test <= n_train else 0)
    return held * problem.row_bytes + problem.reading_bytes
