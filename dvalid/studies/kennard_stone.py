"""Rows that span the features evenly."""

from dataclasses import replace
from typing import Any, Unpack

from dvalid.arrays import Ints
from dvalid.data.dataset import Dataset, as_dataset
from dvalid.errors import DvalidError, InputError, one_of, whole_number
from dvalid.routes.kennard_stone import pick
from dvalid.studies.run import Run, RunOptions


def kennard_stone(
    data: Any, n: int | None = None, *, scale: bool = False, **options: Unpack[RunOptions]
) -> Ints:
    """Return the row numbers of Kennard and Stone's first `n` picks, in order.

    The first is the row farthest from the mean. Each next is the row whose Euclidean distance to
    its nearest pick is largest, and ties go to the lowest row. The workers keep one distance for
    each row, and time grows as rows x picks x features.

    Parameters
    ----------
    data : Dataset, store, (X, y) or X
        Rows whose target is missing are left out. Groups and weights play no part.
    n : int, optional
        By default, all the rows.
    scale : bool
        Divide each feature by its standard deviation.
    **options
        `client`, `memory_limit` and `progress`; see docs/running.md.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> kennard_stone(load_iris().data, 5).tolist()
    [118, 13, 106, 50, 15]
    """
    run = Run(**options)
    run.refuse_checkpoint("kennard_stone")
    one_of("scale", scale, True, False)
    wanted = None if n is None else whole_number("n", n, least=1)
    with run.start(_opened(data, run.client), None) as problem:
        n_rows = problem.census.n_rows
        if wanted and wanted > n_rows:
            raise InputError(
                f"n={n} is more than the {n_rows:,} rows that can be picked. Pass a smaller n."
            )
        by_row = replace(problem, census=replace(problem.census, group_sizes=None))
        return pick(by_row, wanted or n_rows, scale)[0]


def _opened(data: Any, client: Any) -> Dataset:
    """Return the dataset, with its target if it has one."""
    try:
        return as_dataset(data, client=client)
    except DvalidError:  # If more is wrong than that, this raises it again.
        return as_dataset(data, needs_target=False, client=client)
