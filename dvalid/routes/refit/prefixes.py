"""The first steps that pipelines have in common, which are fitted once per fold."""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import preprocessing
from sklearn.pipeline import Pipeline

from dvalid.block import Block
from dvalid.fingerprint import fingerprint
from dvalid.routes.refit.fitting import Fitter
from dvalid.routes.refit.loading import own_copy

type Side = Callable[[], Iterable[Block]]
"""Gives the rows to be scored, as often as it is called."""

_CHEAP = (
    str,
    type(None),
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.Normalizer,
    preprocessing.StandardScaler,
)


def step_keys(fitter: Fitter) -> tuple[str, ...]:
    """Return a digest for each step but the last. Equal digests promise equal fits."""
    model, keys = fitter.model, []
    if type(model) is not Pipeline or vars(model) != vars(Pipeline(model.steps)):
        return ()
    if len({name for name, _ in model.steps}) < len(model.steps):
        return ()  # The pipeline refuses this, and its parts would not.
    for name, step in model.steps[:-1]:
        try:
            # Unlike the parameters, a pickle also holds `set_output` and metadata requests.
            content = np.frombuffer(cloudpickle.dumps(step), np.uint8)
        except Exception:
            break
        keys.append(fingerprint(name, content, fitter.routed))
    return tuple(keys)


def costly_keys(fitter: Fitter, keys: tuple[str, ...]) -> tuple[str, ...]:
    """Return the keys up to the first step that is worth giving up small jobs for, if any is."""
    for i in range(len(keys)):
        if not isinstance(fitter.model.steps[i][1], _CHEAP):
            return keys[: i + 1]
    return ()


def bytes_of(values: Any) -> int:
    """Return about how much memory a step's output takes."""
    if isinstance(values, pd.DataFrame):
        return int(values.memory_usage().sum())
    if sparse.issparse(values):
        return int(values.nnz * (values.dtype.itemsize + 8))
    if isinstance(values, list | tuple):
        return sys.getsizeof(values) + sum(map(bytes_of, values))
    return int(getattr(values, "nbytes", sys.getsizeof(values)))


@dataclass
class Transformed:
    """A side, after some fitted steps. If it is `kept`, each block is transformed only once."""

    head: Pipeline
    side: Side
    kept: bool
    blocks: list[Block] = field(default_factory=list)

    def __call__(self) -> Iterator[Block] | list[Block]:
        if self.kept and not self.blocks:
            self.blocks = list(self._stream())
        return self.blocks or self._stream()

    def _stream(self) -> Iterator[Block]:
        for block in filter(len, self.side()):
            X = own_copy(block.X)
            # The pipeline's own `transform` would take a stateless last step for unfitted.
            for _, step in self.head.steps:
                X = X if step is None or isinstance(step, str) else step.transform(X)
            yield replace(block, X=X)
