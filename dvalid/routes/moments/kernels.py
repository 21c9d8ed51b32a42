"""Pick rows and measure them from a point, in one sweep of memory."""

from numba import float64, int64

from dvalid.arrays import Floats, Ints
from dvalid.native.compiling import kernel, reads, writes
from dvalid.native.machine import pointers, prefetch

_AHEAD = 4  # Rows. A fold's are scattered, so the processor cannot guess the next.
_LINE = 8  # Numbers in a cache line.


@kernel(reads(float64, 2), reads(int64), reads(float64), writes(float64, 2))
def subtract_rows(X: Floats, positions: Ints, origin: Floats, out: Floats) -> None:
    """Write `X[positions] - origin` to the first columns of `out`."""
    n_rows, width = len(positions), X.shape[1]
    (values,) = pointers((X,))
    for i in range(n_rows):
        coming = positions[min(i + _AHEAD, n_rows - 1)] * width
        for j in range(0, width, _LINE):
            prefetch(values, coming + j)
        row, result = X[positions[i]], out[i]
        for j in range(width):
            result[j] = row[j] - origin[j]
