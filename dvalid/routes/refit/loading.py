"""Bring the rows of one fit into memory."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dvalid.arrays import Array, Ints
from dvalid.block import Block
from dvalid.splits.folds import Fold, has_copies


def stack(blocks: Iterable[Block], n_rows: int) -> Block:
    """Join blocks as they are read, so that an array's rows are never held twice."""
    parts: list[Block] = []
    X: Array | None = None
    at = 0
    for block in filter(len, blocks):
        if isinstance(block.X, np.ndarray) and len(block) < n_rows:
            X = np.empty((n_rows, *block.X.shape[1:]), block.X.dtype) if X is None else X
            X = X.astype(np.result_type(X, block.X), copy=False)
            X[at : at + len(block)] = block.X
            at += len(block)
            block = replace(block, X=None)
        parts.append(block)
    whole = Block.join(parts)
    return whole if X is None else replace(whole, X=X)


def training_rows(fold: Fold, blocks: Iterable[Block], test: list[Block] | None) -> Block:
    """Return a fold's training rows, and add its test rows to `test` if that is given."""

    def divide(block: Block) -> Block:
        trained, tested = fold.divide(block)
        if test is not None:
            test.append(block.take(tested))
        return copy_of(block, trained)

    train = grouping_copies(fold, stack(map(divide, blocks), fold.sizes[0]))
    return train if fold.order is None else train.take(fold.order)


def grouping_copies(fold: Fold, train: Block) -> Block:
    """Return training rows in which a bootstrap's copies of a row form a group."""
    is_needed = has_copies(fold) and train.groups is None
    return replace(train, groups=train.rows.copy()) if is_needed else train


def own_copy(values: Any) -> Any:
    """Return a copy that rounds as the original would: an array keeps its order in memory."""
    return values.copy("K") if isinstance(values, np.ndarray) else deepcopy(values)


def copy_of(block: Block, positions: Ints | None = None) -> Block:
    """Return some or all rows, for a fit that may overwrite them."""
    rows = block.take(np.arange(len(block)) if positions is None else positions)
    # Asked for all its rows, pandas shares its memory, and scikit-learn writes there regardless.
    shared = isinstance(rows.X, pd.DataFrame | pd.Series) and len(rows) == len(block)
    return replace(rows, X=rows.X.copy()) if shared else rows
