"""What a splitter is. Each is also a scikit-learn splitter that yields the very same rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.metadata_routing import MetadataRequest

from dvalid.arrays import Ints
from dvalid.block import Block, Scan, as_labels, check_lengths, take
from dvalid.errors import InputError
from dvalid.splits.folds import Split, divide_each
from dvalid.splits.units import Numbering
from dvalid.target import Census

Stratify = bool | Literal["auto"]
Pick = Callable[[int, bool], Ints]
"""Takes `n` and `scale`, and returns the numbers of Kennard-Stone's first units."""


class Splitter(ABC):
    """Turns counts of the labels into folds."""

    # Whether the folds may depend on the targets. If so, y-randomization cuts them anew each time.
    stratify: Stratify = True

    @abstractmethod
    def cut(self, census: Census, scan: Scan) -> Split:
        """Return the folds. The census holds labels if, and only if, they are classes."""

    def cut_with(self, census: Census, scan: Scan, pick: Pick) -> Split:
        """Return the folds, given also a way to order the units by their features."""
        return self.cut(census, scan)

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Ints, Ints]]:
        """Yield the training and test row numbers of each fold."""
        block, split = self._cut_arrays(X, y, groups)
        for train, test in divide_each(split.folds, block):
            yield block.rows[train], block.rows[test]

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return len(self._cut_arrays(X, y, groups)[1].folds)

    def get_metadata_routing(self) -> MetadataRequest:
        """Ask scikit-learn for the groups, where it routes metadata."""
        request = MetadataRequest(owner=type(self).__name__)
        request.split.add_request(param="groups", alias=True)
        return request

    def _cut_arrays(self, X: Any, y: Any, groups: Any) -> tuple[Block, Split]:
        given = {"X": X, "y": y, "groups": groups}
        lengths = {
            k: v.shape[0] if hasattr(v, "shape") else len(v)
            for k, v in given.items()
            if v is not None
        }
        if not lengths:
            raise InputError(f"The folds of {self!r} depend on the data. Pass X.")
        rows = np.arange(check_lengths(lengths))
        block = Block(0, rows, y=as_labels(y), groups=as_labels(groups)).labelled()

        def scan[T](summarise: Callable[[Block], T], combine: Callable[[list[T]], T]) -> T:
            return summarise(block)

        census = Census.take(scan, None)
        return block, self.cut_with(census, scan, partial(_pick_in_arrays, X, block, census))


def _pick_in_arrays(X: Any, labels: Block, census: Census, n: int, scale: bool) -> Ints:
    from dvalid.splits.kennard_stone.picking import pick_in_memory  # Numba is slow to load.

    if sparse.issparse(X):
        X = X.tocsr()
    elif not isinstance(X, pd.DataFrame | pd.Series):
        X = np.atleast_1d(X)
    if X.shape[0] <= labels.rows[-1]:
        raise InputError("order='kennard_stone' needs the features. Pass X.")
    block = replace(labels, X=X if X.shape[0] == len(labels) else take(X, labels.rows))
    return pick_in_memory(block, Numbering.of(census)(block), n, scale)
