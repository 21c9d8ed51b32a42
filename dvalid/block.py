"""A block of rows: the unit that is read, split and scored."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from dvalid.arrays import Array, Features, Floats, Ints
from dvalid.errors import InputError

FIELDS = ("X", "y", "groups", "weights")
LABELS = FIELDS[1:]
_OBJECT_KINDS = {"integer": int, "boolean": bool, "floating": float, "mixed-integer-float": float}


@dataclass(frozen=True)
class Block:
    """Some of a dataset's rows. A field that the dataset lacks, or that was not read, is None."""

    number: int
    rows: Ints  # The source's row numbers.
    X: Features = None
    y: Any = None
    groups: Any = None
    weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Ints) -> Self:
        """Return a copy of the rows at the given positions."""
        taken = {name: take(getattr(self, name), positions) for name in ("rows", *FIELDS)}
        return type(self)(self.number, **taken)

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Self:
        """Return the rows of several blocks as one."""
        blocks = [block for block in blocks if len(block)] or blocks[:1]
        names = ("rows", *FIELDS)
        return cls(blocks[0].number, **{n: join([getattr(b, n) for b in blocks]) for n in names})

    def labelled(self) -> Self:
        """Return the rows that have a target: not NaN, None or empty text."""
        if self.y is None or self.y.dtype.kind in "biu":
            return self
        missing = pd.isna(self.y)
        if self.y.dtype.kind in "OU":
            missing[~missing] = self.y[~missing] == ""
        missing = missing.any(axis=1) if missing.ndim > 1 else missing
        block = self.take(np.flatnonzero(~missing)) if missing.any() else self
        return replace(block, y=narrowed(block.y))


class Scan(Protocol):
    """One pass over the labelled rows of a dataset, without the features."""

    def __call__[T](self, summarise: Callable[[Block], T], combine: Callable[[list[T]], T]) -> T:
        """Summarise each block, and combine neighbouring summaries in order until one is left."""


def joined(pieces: Iterable[Block], least: int) -> Iterator[Block]:
    """Yield runs of neighbouring blocks as one, each but the last of `least` rows or more."""
    held: list[Block] = []
    n_rows = 0
    for piece in pieces:
        held.append(piece)
        if (n_rows := n_rows + len(piece)) >= least:
            yield Block.join(held)
            held, n_rows = [], 0
    if held:
        yield Block.join(held)


def take(values: Any, positions: Ints) -> Any:
    """Return rows of an array, a table or a sparse matrix."""
    if values is None:
        return None
    strided = isinstance(values, np.ndarray) and not values.flags.c_contiguous
    if strided or sparse.issparse(values):  # `take` would first copy a strided array whole.
        return values[positions]
    return values.take(positions, axis=0)


def join(parts: Sequence[Any]) -> Any:
    """Stack rows of arrays, tables or sparse matrices."""
    first = parts[0]
    if len(parts) == 1 or first is None:
        return first
    if sparse.issparse(first):
        return sparse.vstack(parts, format="csr")
    return np.concatenate(parts) if isinstance(first, np.ndarray) else pd.concat(parts)


def positions_in(known: Array, values: Array) -> Ints:
    """Return where each value is in the sorted array `known`, or -1."""
    if known.dtype.kind not in "biuf" or values.dtype.kind not in "biuf":
        index = pd.Index(known, dtype=object)
        return np.asarray(index.get_indexer(pd.Index(values, dtype=object)))
    if values.dtype.kind in "biu" and np.array_equal(known, np.arange(len(known))):
        return np.where((values >= 0) & (values < len(known)), values.astype(np.intp), -1)
    places = np.minimum(np.searchsorted(known, values), len(known) - 1)
    return np.where(known[places] == values, places, -1)


def positions_by(codes: Ints, n_codes: int) -> list[Ints]:
    """Return the positions that hold each code."""
    order = np.argsort(codes.astype(np.min_scalar_type(n_codes)), kind="stable")
    ends = np.cumsum(np.bincount(codes, minlength=n_codes)).tolist()
    return [order[start:stop] for start, stop in zip([0, *ends], ends, strict=False)]


def as_labels(values: Any) -> Any:
    """Return targets, groups or weights as a NumPy array. A single column becomes a vector."""
    if values is None:
        return None
    if isinstance(values, pd.Series) and not isinstance(values.dtype, np.dtype) and values.hasnans:
        values = values.astype(object)  # Or integers would pass through floats.
    array = np.asarray(values)
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        array = np.asarray(values, dtype=object)  # Or NaN would become the label "nan".
    if array.dtype.kind in "ST":  # scikit-learn takes neither bytes nor StringDType.
        array = np.strings.decode(array) if array.dtype.kind == "S" else array.astype(object)
    return array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array


def check_lengths(lengths: dict[str, int]) -> int:
    """Return the number of rows that the named arrays all have."""
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise InputError(f"The numbers of rows differ: {listed}. Pass arrays of the same length.")
    return next(iter(lengths.values()))


def narrowed(values: Array) -> Array:
    """Return numbers that are held as objects, usually to make room for None, as numbers."""
    if values.dtype != object:
        return values
    kind = _OBJECT_KINDS.get(infer_dtype(values.ravel(), skipna=False), object)
    with suppress(OverflowError):  # Integers past 64 bits stay as they are.
        return values.astype(kind, copy=False)
    return values
