"""Variables on a grid, such as (time, lat, lon), whose cells are the rows, in C order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np
import xarray as xr

from dvalid.arrays import Array, Ints
from dvalid.data.columns import dense_row_bytes
from dvalid.data.zarr_arrays import ZarrColumn, dimensions
from dvalid.errors import InputError
from dvalid.fingerprint import fingerprint

Sizes = Mapping[Any, int]


@dataclass(frozen=True)
class Grid:
    """Where the rows came from."""

    sizes: Sizes
    coordinates: dict[Any, xr.Variable[Any, Any, Any]]
    full: tuple[int, ...]  # The features that vary along the most dimensions.

    @staticmethod
    def span(features: Sequence[Sizes]) -> tuple[Sizes, tuple[int, ...]]:
        """Return the `sizes` and `full` of some features. The first full one gives the order."""
        most = max(map(len, features))
        full = tuple(i for i, sizes in enumerate(features) if len(sizes) == most)
        return dict(features[full[0]]), full

    def masked(self, X: Array) -> Array:
        """Say which rows lie outside the data, as land does in a map of the sea."""
        return np.asarray(np.isnan(X[:, self.full]).all(axis=1))


def check_within(name: str, own: Sizes, grid: Sizes) -> None:
    """Refuse a variable that cannot be repeated to fill a grid."""
    if not own.items() <= grid.items():
        raise InputError(
            f"{name} has the dimensions {dict(own)}, which do not lie within the features' grid, "
            f"{dict(grid)}. Select or regrid with xarray, so that they do."
        )


def check_target(name: str, own: Sizes, grid: Sizes) -> None:
    """Refuse a target that would be repeated: its copies would be on both sides of a split."""
    if lacking := [dimension for dimension in grid if dimension not in own]:
        raise InputError(
            f"The target {name} lacks the features' dimensions {lacking}. Reduce the features "
            "along those, or stack them into one dimension of features, with xarray."
        )


def leak(name: Any) -> InputError:
    """Return the refusal of a target that is also a feature."""
    return InputError(
        f"The target {name!r} is among the features too, so any model would look perfect. List "
        "the features without it."
    )


@dataclass(frozen=True, eq=False)
class GridColumn:
    """Arrays of a store, each repeated along the dimensions that it lacks, and flattened."""

    arrays: Mapping[str, ZarrColumn]
    sizes: Sizes
    row_shape: tuple[int, ...]

    @classmethod
    def of(cls, arrays: Mapping[str, ZarrColumn], sizes: Sizes, *, stacked: bool) -> Self:
        """Check the arrays against the grid."""
        for name, column in arrays.items():
            check_within(repr(name), sizes_of(column), sizes)
        return cls(arrays, sizes, (len(arrays),) if stacked else ())

    @property
    def row_bytes(self) -> int:
        return dense_row_bytes(self.row_shape)

    @property
    def n_rows(self) -> int:
        return prod(self.sizes.values())

    @property
    def edges(self) -> Ints:
        """Only along the first dimension is a run of chunks a run of rows."""
        array = max((column.array for column in self.arrays.values()), key=lambda a: a.ndim)
        (first, *rest), chunks = self.sizes, dict(zip(dimensions(array), array.chunks, strict=True))
        return np.arange(0, self.n_rows, chunks.get(first, 1) * prod(self.sizes[d] for d in rest))

    @property
    def n_filled(self) -> int:
        return sum(column.n_filled for column in self.arrays.values())

    def read(self, start: int, stop: int) -> Array:
        boxes = list(_boxes(start, stop, tuple(self.sizes.values())))
        columns = [
            np.concatenate([self._cells(column, box) for box in boxes])
            for column in self.arrays.values()
        ]
        return np.stack(columns, axis=1) if self.row_shape else columns[0]

    def fingerprint(self) -> str:
        return fingerprint(self.sizes, [(n, c.fingerprint()) for n, c in self.arrays.items()])

    def _cells(self, column: ZarrColumn, box: tuple[slice, ...]) -> Array:
        cuts, own = dict(zip(self.sizes, box, strict=True)), dimensions(column.array)
        values = column.read_box(tuple(cuts[name] for name in own))
        values = values.transpose([own.index(name) for name in cuts if name in own])
        values = values[tuple(slice(None) if name in own else None for name in cuts)]
        return np.broadcast_to(values, [cut.stop - cut.start for cut in box]).ravel()


def sizes_of(column: ZarrColumn) -> Sizes:
    """Return the length of each of an array's dimensions."""
    array = column.array
    if not (names := dimensions(array)):
        raise InputError(
            f"The array {array.path!r} has no named dimensions, which a list of features needs. "
            "Write the store with xarray, or pass features= one array of (rows, features)."
        )
    return dict(zip(names, array.shape, strict=True))


def _boxes(start: int, stop: int, shape: tuple[int, ...]) -> Iterator[tuple[slice, ...]]:
    """Cover a range of cells with boxes, in order: at most two for each dimension."""
    inner = prod(shape[1:])
    while start < stop:
        layer, offset = divmod(start, inner)
        if not offset and (whole := (stop - start) // inner):
            yield slice(layer, layer + whole), *(slice(0, size) for size in shape[1:])
            start += whole * inner
        else:
            end = min(stop - layer * inner, inner)
            yield from ((slice(layer, layer + 1), *box) for box in _boxes(offset, end, shape[1:]))
            start += end - offset
