"""How targets, groups and weights lie in a store. See docs/data.md."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dvalid.arrays import Array, Bools
from dvalid.block import LABELS, Block, narrowed
from dvalid.errors import InputError

TEXT = np.dtypes.StringDType()
GAPS = "dvalid_gaps"
"""The attribute of labels whose own type has no missing value. It names that type."""


@dataclass(frozen=True)
class LabelType:
    """The one type that holds a column's labels in every block."""

    dtype: np.dtype[Any]
    has_gaps: bool

    @property
    def attributes(self) -> dict[str, Any]:
        """What `restore_gaps` needs to know."""
        if not self.has_gaps or self.dtype.kind == "f":
            return {}
        return {GAPS: "object" if self.dtype == TEXT else self.dtype.name}

    def flatten(self, name: str, values: Array) -> Array:
        """Return the labels with NaN, or in text with "", for the missing ones."""
        if not self.has_gaps:
            return values.astype(self.dtype, copy=False)
        gaps = _gaps(values)
        if self.dtype == TEXT:
            return np.where(gaps, "", values).astype(TEXT)
        flat = np.where(gaps, np.nan, values).astype(np.float64)
        if self.dtype.kind in "iu" and (np.abs(flat) >= 2**53).any():
            raise InputError(
                f"{name} has both missing values and integers beyond 2**53, which cannot be stored "
                "without loss. Convert it to text."
            )
        return flat


def restore_gaps(values: Array, dtype: str) -> Array:
    """Undo `LabelType.flatten`: return objects, with None for the missing ones."""
    gaps = values == "" if values.dtype == object else np.isnan(values)
    restored = np.full(values.shape, None)
    restored[~gaps] = values[~gaps].astype(dtype)
    return restored


def label_types(blocks: Iterable[Block]) -> dict[str, LabelType]:
    """Look at every block, since the first may have no missing label, or nothing else."""
    dtypes: dict[str, set[np.dtype[Any]]] = {}
    with_gaps = set()
    for block in blocks:
        for name in LABELS:
            if (values := getattr(block, name)) is None:
                continue
            found, gaps = dtypes.setdefault(name, set()), _gaps(values)
            if gaps.any():
                with_gaps.add(name)
            if not gaps.all():
                found.add(_dtype(name, values[~gaps]))
    return {name: LabelType(_common(name, dtypes[name]), name in with_gaps) for name in dtypes}


def _gaps(values: Array) -> Bools:
    return np.asarray(pd.isna(values)) if values.dtype == object else np.zeros(values.shape, bool)


def _dtype(name: str, values: Array) -> np.dtype[Any]:
    values = narrowed(values)
    if values.dtype != object:
        return TEXT if values.dtype.kind == "U" else values.dtype
    types = set(map(type, values))
    # Groups need only be told apart, so dates and the like may become text.
    if all(issubclass(t, str) for t in types) or (name == "groups" and len(types) == 1):
        return TEXT
    raise _unstorable(name, [t.__name__ for t in types])


def _common(name: str, dtypes: set[np.dtype[Any]]) -> np.dtype[Any]:
    if TEXT in dtypes and len(dtypes) > 1:
        raise _unstorable(name, ["str" if dtype == TEXT else dtype.name for dtype in dtypes])
    return np.result_type(*dtypes or [np.float64])


def _unstorable(name: str, types: list[str]) -> InputError:
    return InputError(
        f"{name} holds values of type {' and '.join(sorted(types))}, which cannot be stored as "
        "they are. Convert them all to text or all to numbers."
    )
