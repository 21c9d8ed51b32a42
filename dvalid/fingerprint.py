"""Short digests of content, by which results say what they were computed from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import xxhash
from pandas.api.types import infer_dtype
from scipy import sparse

from dvalid.arrays import Array

_STEP = 2**20  # Items hashed at a time, so that a strided array is never copied whole.


def fingerprint(*values: Any) -> str:
    """Return a digest of arrays, tables, sparse matrices and values with a stable repr.

    They may be nested in lists, tuples and dicts. A table's index is part of its content, since an
    estimator may read it; that of a single column is not.
    """
    digest = xxhash.xxh3_128()
    for piece in _pieces(values):
        digest.update(piece)
    return digest.hexdigest()


def running_fingerprint(batches: Iterable[Sequence[Array | None]]) -> str:
    """Return a digest of numeric columns that does not depend on how their rows are batched."""
    digests: defaultdict[int, xxhash.xxh3_128] = defaultdict(xxhash.xxh3_128)
    for columns in batches:
        for i, values in enumerate(columns):
            if values is not None:
                digests[i].update(values.ravel().data)
    return fingerprint({i: digest.hexdigest() for i, digest in digests.items()})


def _pieces(value: Any) -> Iterator[bytes | memoryview]:
    if isinstance(value, np.ndarray):
        yield from _array_pieces(value)
    elif (parts := _parts(value)) is None:
        yield f"{value!r},".encode()
    else:
        yield b"("
        for part in parts:
            yield from _pieces(part)
        yield b")"


def _parts(value: Any) -> Any:
    """What a container holds; None for anything else."""
    if isinstance(value, pd.DataFrame) and not value.index.equals(pd.RangeIndex(len(value))):
        index = value.index
        levels = map(index.get_level_values, range(index.nlevels))
        return chain(_columns(value), index.names, levels)
    if isinstance(value, pd.DataFrame):
        return _columns(value)
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, pd.Series | pd.Index):
        if isinstance(value.dtype, pd.CategoricalDtype):
            return value.dtype.categories, value.dtype.ordered, value.array.codes
        if isinstance(value.dtype, np.dtype):
            return [value.to_numpy()]
        return str(value.dtype), pd.util.hash_pandas_object(value, index=False)
    if sparse.issparse(value):
        rows = value.tocsr()
        return rows.shape, rows.indptr, rows.indices, rows.data
    return value if isinstance(value, list | tuple) else None


def _columns(table: pd.DataFrame) -> Iterator[tuple[Any, Any]]:
    """A table's items. Making a Series of each short column would take most of the time."""
    step = max(1, _STEP // max(len(table), 1))
    for start in range(0, table.shape[1], step):
        some = table.iloc[:, start : start + step]
        first, *others = set(some.dtypes)
        if others or not isinstance(first, np.dtype):
            yield from some.items()
        else:
            yield from zip(some.columns, ([own] for own in some.to_numpy().T), strict=True)


def _array_pieces(array: Array) -> Iterator[bytes | memoryview]:
    yield f"{array.shape}{array.dtype}".encode()
    array = np.atleast_1d(array)
    step = max(1, _STEP * len(array) // max(array.size, 1))
    for start in range(0, len(array), step):
        part = array[start : start + step].ravel()
        if part.dtype.kind in "OT":
            part = part.astype(object, copy=False)
            yield infer_dtype(part).encode()  # pandas hashes the number 1 as it does the text "1".
            try:
                part = pd.util.hash_array(part)
            except TypeError, ValueError:  # A cell holds a list, say.
                part = pd.util.hash_array(np.array(list(map(fingerprint, part)), object))
        yield part.view("u1").data
