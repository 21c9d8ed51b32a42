"""Lazy parts of a dataset."""

from functools import partial
from typing import Any

from dvalid.data.dataset import Dataset, as_dataset
from dvalid.engine.budget import as_bytes
from dvalid.engine.start import start_engine
from dvalid.fingerprint import fingerprint
from dvalid.routes.problem import Problem
from dvalid.routes.schemes import pick_units
from dvalid.splits.folds import OnePart
from dvalid.splits.protocol import Stratify
from dvalid.splits.splitters import Holdout


def train_test_split(
    data: Any,
    *,
    test: float = 0.25,
    validation: float = 0.0,
    order: str = "random",
    stratify: Stratify = "auto",
    scale: bool = False,
    random_state: int = 0,
    client: Any = None,
    memory_limit: int | str | None = None,
    progress: bool | None = None,
) -> tuple[Dataset, ...]:
    """Return lazy views: (train, test), or (train, validation, test).

    Only the labels are read, except by Kennard-Stone, whose picks fill training, then validation,
    then test. Groups stay whole, and rows without a target are in no part.

    Parameters
    ----------
    data : Dataset, store or (X, y)
    test, validation : float or int
        Shares of the rows, or of the groups, rounded up; or their numbers.
    order, stratify, scale, random_state
        As for `Holdout`. In random order, "auto" stratifies unless y is floating-point.
    client, memory_limit, progress
        As for any study; see docs/running.md.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> [part.n_rows for part in train_test_split(load_iris(return_X_y=True), test=0.2)]
    [120, 30]
    """
    holdout = Holdout(test, order=order, stratify=stratify, random_state=random_state, scale=scale)
    limit = as_bytes(memory_limit)
    dataset = data if isinstance(data, Dataset) else as_dataset(data, client=client)
    source = dataset.source.only(("y", "groups", "X")[: 2 + holdout.reads_features])
    with start_engine(client, progress, limit) as engine:
        problem = Problem.of(engine, source, classifies=None)
        census, pick = problem.census, partial(pick_units, problem)
        (partition,) = holdout.partitions(census, problem.data.scan, validation, pick)
    return tuple(
        dataset.select(OnePart(partition, part, fingerprint(holdout, validation, part)))
        for part in ((0, 1, 2) if validation else (0, 2))
    )
