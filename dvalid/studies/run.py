"""The options that every study takes, and what its result records about it."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypedDict

from dvalid.arrays import Array
from dvalid.data.dataset import Dataset
from dvalid.engine.budget import as_bytes
from dvalid.engine.start import start_engine
from dvalid.errors import one_of, whole_number
from dvalid.results.layouts import SCHEMA
from dvalid.routes.problem import Problem

_PACKAGES = ("dvalid", "dask", "numpy", "pandas", "scipy", "sklearn", "xarray", "zarr")


class RunOptions(TypedDict, total=False):
    """The keyword arguments of every study; see `Run`."""

    client: Any
    memory_limit: int | str | None
    random_state: int
    shortcuts: bool
    progress: bool | None


@dataclass(frozen=True, kw_only=True)
class Run:
    """How a study runs.

    Parameters
    ----------
    client : distributed.Client, optional
        By default the current client, else this machine's cores.
    memory_limit : int or str, optional
        Bytes per worker, such as "2GB". By default the workers' own, or this machine's.
    random_state : int
        Seeds `cv=<int>`, and estimators whose own seed is None.
    shortcuts : bool
        False sends scikit-learn's models down the plain refit route.
    progress : bool, optional
        By default, on in a terminal or a notebook.
    """

    client: Any = None
    memory_limit: int | str | None = None
    random_state: int = 0
    shortcuts: bool = True
    progress: bool | None = None

    def __post_init__(self) -> None:
        whole_number("random_state", self.random_state, least=0)
        as_bytes(self.memory_limit)
        one_of("shortcuts", self.shortcuts, True, False)

    @contextmanager
    def start(
        self, data: Dataset, classifies: bool | None, classes: Array | None = None
    ) -> Iterator[Problem]:
        """Put a dataset on the engine, for as long as the study lasts."""
        with start_engine(self.client, self.progress, as_bytes(self.memory_limit)) as engine:
            problem = Problem.of(engine, data.source, classifies, data.pos_label, classes)
            yield replace(problem, seed=int(self.random_state), shortcuts=self.shortcuts)

    def provenance(self, problem: Problem) -> dict[str, Any]:
        """Return a result's attributes, as the numbers and text that any format can store."""
        source = problem.source
        versions = {name: sys.modules[name].__version__ for name in _PACKAGES}
        return {
            "schema_version": SCHEMA,
            "random_state": int(self.random_state),
            "data_fingerprint": source.fingerprint(),
            "n_rows": problem.census.n_rows,
            "n_unlabelled": source.n_rows - problem.census.n_rows,
            "n_filled_chunks": sum(column.n_filled for column in source.columns.values()),
            "versions": json.dumps(versions),
        }
