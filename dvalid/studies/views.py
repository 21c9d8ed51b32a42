"""Lazy parts of a dataset."""

from typing import Any

from dvalid.data.dataset import Dataset, as_dataset
from dvalid.engine.start import start_engine
from dvalid.fingerprint import fingerprint
from dvalid.routes.problem import Problem
from dvalid.splits.folds import OnePart
from dvalid.splits.splitters import Holdout, Stratify


def train_test_split(
    data: Any,
    *,
    test: float = 0.25,
    validation: float = 0.0,
    order: str = "random",
    stratify: Stratify = "auto",
    random_state: int = 0,
    client: Any = None,
) -> tuple[Dataset, ...]:
    """Return lazy views: (train, test), or (train, validation, test).

    Only the labels are read. Groups stay whole, and rows without a target are in no part.

    Parameters
    ----------
    data : Dataset, store or (X, y)
    test, validation : float or int
        Shares of the rows, or of the groups, rounded up; or their numbers.
    order, stratify, random_state
        As for `Holdout`. "auto" stratifies unless y is floating-point.
    client : distributed.Client, optional

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> [part.n_rows for part in train_test_split(load_iris(return_X_y=True), test=0.2)]
    [120, 30]
    """
    holdout = Holdout(test, order=order, stratify=stratify, random_state=random_state)
    dataset = data if isinstance(data, Dataset) else as_dataset(data)
    with start_engine(client, progress=False) as engine:
        problem = Problem.of(engine, dataset.source.only(("y", "groups")), classifies=None)
        (partition,) = holdout.partitions(problem.census, problem.data.scan, validation)
    return tuple(
        dataset.select(OnePart(partition, part, fingerprint(holdout, validation, part)))
        for part in ((0, 1, 2) if validation else (0, 2))
    )
