"""Short digests of content, by which results say what they were computed from."""

from typing import Any

import numpy as np
import pandas as pd
import xxhash
from scipy import sparse

_STEP = 2**20  # Items hashed at a time, so that a strided array is never copied whole.


def fingerprint(*values: Any) -> str:
    """Return a digest of arrays, tables, sparse matrices and values with a stable repr."""
    digest = xxhash.xxh3_128()
    for value in values:
        _update(digest, value)
    return digest.hexdigest()


def _update(digest: xxhash.xxh3_128, value: Any) -> None:
    if isinstance(value, pd.DataFrame):
        for name, column in value.items():
            _update(digest, (name, str(column.dtype)))
            _update(digest, column)
    elif isinstance(value, pd.Series):
        plain = isinstance(value.dtype, np.dtype)
        _update(
            digest, np.asarray(value if plain else pd.util.hash_pandas_object(value, index=False))
        )
    elif sparse.issparse(value):
        for part in (value.shape, value.indptr, value.indices, value.data):
            _update(digest, part)
    elif isinstance(value, np.ndarray):
        _update(digest, (value.shape, value.dtype.str))
        step = max(1, _STEP * len(value) // max(value.size, 1))
        for start in range(0, len(value), step):
            part = value[start : start + step].ravel()
            digest.update((pd.util.hash_array(part) if part.dtype == object else part).view("u1"))
    else:
        digest.update(repr(value).encode())
