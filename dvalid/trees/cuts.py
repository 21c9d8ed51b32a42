"""Where the bins of a numeric feature part.

Quantiles alone lump together the long tails where squared error is decided, so the edges mix
quantiles, geometric steps into each tail and an even grid.
"""

import numpy as np
from numba import types

from dvalid.arrays import Array, Floats, Ints
from dvalid.native.compiling import ZERO, kernel, pasted, reads, writes
from dvalid.trees.rules import MISSING

_N_QUANTILES, _N_TAIL, _N_GRID = 128, 21, 80
_LARGEST = 1e300


def cut(ordered: Floats, features: Ints, edges: Floats, centres: Floats) -> None:
    """Write the edges and centres of some features, given their sorted values. -1 is skipped."""
    gaps, following = np.empty((2, ordered.shape[1] + 1), np.int64)
    _cut(ordered, features, gaps, following, np.empty(len(gaps), bool), edges, centres)


@pasted
def _choose(values: Floats, n: int, following: Ints, n_gaps: int, chosen: Array) -> None:
    """Flag the 254 gaps that become edges. `following` has the first gap from each place on."""
    for k in range(1, _N_QUANTILES):
        chosen[following[n * k // _N_QUANTILES - 1]] = True
    for k in range(1, _N_TAIL):
        rank = int((n / _N_QUANTILES) ** (k / _N_TAIL))
        chosen[following[rank - 1]] = chosen[following[n - rank - 1]] = True
    low, high = (
        min(max(values[0], -_LARGEST), _LARGEST),
        min(max(values[n - 1], -_LARGEST), _LARGEST),
    )
    rank = 0
    for k in range(1, _N_GRID):
        while rank < n and values[rank] < low + (high - low) * (k / _N_GRID):
            rank += 1
        chosen[following[max(rank - 1, 0)]] = True
    n_others = 0
    for gap in range(n_gaps):  # `following` is free now, and lists the gaps that are left.
        following[n_others] = gap
        n_others += not chosen[gap]
    n_more = MISSING - 1 - (n_gaps - n_others)
    for k in range(n_more):
        chosen[following[(2 * k + 1) * n_others // (2 * n_more)]] = True


@kernel(
    *(reads(types.float64, 2), reads(types.int64), writes(types.int64), writes(types.int64)),
    *(writes(types.boolean), writes(types.float64, 2), writes(types.float64, 2)),
)
def _cut(
    ordered: Floats,
    features: Ints,
    gaps: Ints,
    following: Ints,
    chosen: Array,
    edges: Floats,
    centres: Floats,
) -> None:
    """A gap is a place after which the values rise. A bin's centre is its median."""
    for place, feature in enumerate(features):
        if feature < 0:
            continue
        values, n, n_gaps = ordered[place], ordered.shape[1], ZERO
        while n and np.isnan(values[n - 1]):
            n -= 1
        for i in range(n - 1):
            gaps[n_gaps] = i
            n_gaps += values[i] != values[i + 1]
        gap = 0
        for i in range(n):
            following[i], chosen[i] = min(gap, n_gaps - 1), n_gaps < MISSING
            gap += gap < n_gaps and gaps[gap] == i
        if n_gaps >= MISSING:
            _choose(values, n, following, n_gaps, chosen)
        code, start = 0, 0
        for gap in range(n_gaps):
            if chosen[gap]:
                stop = gaps[gap] + 1
                below, above = values[stop - 1], values[stop]
                middle = below / 2 + above / 2
                edges[feature, code] = middle if below <= middle < above else below
                centres[feature, code] = values[(start + stop) // 2]
                code, start = code + 1, stop
        if n:
            centres[feature, code] = values[(start + n) // 2]
