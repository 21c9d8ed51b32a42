"""The compiled loops. Matrix products only rule picks out; `_distance` decides.

A distance is a sum of squared differences in feature order, so it is the same in any block, pool or
process.
"""

from typing import Any

import numpy as np

from dvalid.arrays import Array, Floats, Ints
from dvalid.native.compiling import inlined, kernel

_RUN = 64  # Bounds that are compared at a time, which the compiler does without a branch.
_PRUNE_EVERY = 16  # Picks.


@kernel()
def add_exactly(bits: Ints, limbs: Ints) -> None:
    """Add float64, given as their bits, to each column's sum in digits of base 2**32."""
    for i in range(bits.shape[0]):
        for j in range(bits.shape[1]):
            word = bits[i, j]
            exponent, sign = (word >> 52) & 2047, 1 | (word >> 63)
            mantissa = (word & (2**52 - 1)) | (min(exponent, 1) << 52)
            place = max(exponent, 1) - 1
            limb, shift = np.uint64(place >> 5), place & 31
            upper = mantissa >> (32 - shift)
            limbs[j, limb] += sign * ((mantissa << shift) & (2**32 - 1))
            limbs[j, limb + np.uint64(1)] += sign * (upper & (2**32 - 1))
            limbs[j, limb + np.uint64(2)] += sign * (upper >> 32)


@inlined
def _distance(a: Floats, b: Floats, factors: Floats) -> float:
    total = 0.0
    for j in range(len(factors)):
        step = (a[j] - b[j]) * factors[j]
        total += step * step
    return total


@kernel()
def measure(X: Floats, point: Floats, factors: Floats, out: Floats) -> None:
    """Write each row's squared distance from a point."""
    for i in range(len(X)):
        out[i] = _distance(X[i], point, factors)


@kernel()
def centre(X: Floats, positions: Ints, mean: Floats, factors: Floats, out: Array) -> None:
    """Write some rows, centred and scaled, to the first columns of `out`."""
    for i in range(len(positions)):
        row, own = X[positions[i]], out[i]
        for j in range(len(factors)):
            own[j] = (row[j] - mean[j]) * factors[j]


@kernel()
def lower(
    X: Floats,
    positions: Ints,
    distances: Floats,
    picks: Floats,
    factors: Floats,
    bounds: Array,
    offsets: Floats,
) -> None:
    """Lower some rows' distances to those of the nearest picks.

    Row `positions[i]` is at least `bounds[i, k] + offsets[i]` from pick k.
    """
    for i in range(len(positions)):
        row, own = positions[i], bounds[i]
        nearest = distances[row]
        limit = bounds.dtype.type(nearest - offsets[i])
        for start in range(0, len(own), _RUN):
            run, is_near = own[start : start + _RUN], False
            for k in range(len(run)):
                is_near |= run[k] <= limit
            for k in range(len(run) if is_near else 0):
                if run[k] <= limit:
                    nearest = min(nearest, _distance(X[row], picks[start + k], factors))
                    limit = bounds.dtype.type(nearest - offsets[i])
        distances[row] = nearest


@kernel()
def pick_within(
    pool: Any, factors: Floats, bounding: Any, floor: float, last: int, out: Ints
) -> int:
    """Fill `out` with picks among a pool's rows, and return how many there are.

    It stops when the best is below `floor`, or at the floor and after position `last`. Row i is at
    least `terms[k] @ columns[:, i] + offsets[i]` from row k. The columns are overwritten.
    """
    X, _, units, distances = pool
    columns, offsets, terms = bounding
    held, places = distances.copy(), np.arange(len(X))
    bounds, n_held = np.empty(len(X), columns.dtype), len(X)
    for n_picks in range(len(out)):
        best = np.argmax(held[:n_held])
        if held[best] < floor or (held[best] == floor and places[best] > last):
            return n_picks
        out[n_picks] = pick = places[best]
        _combine(columns, terms[pick], bounds[:n_held])
        for i in range(n_held):
            row = places[i]
            if units[row] == units[pick]:
                held[i] = -1.0
            elif bounds[i] <= held[i] - offsets[row]:
                held[i] = min(held[i], _distance(X[row], X[pick], factors))
        if n_picks % _PRUNE_EVERY == 0:
            n_held = _prune(columns, held[:n_held], places, floor)
        if n_held == 0:
            return n_picks + 1
    return len(out)


@inlined
def _combine(columns: Array, amounts: Array, out: Array) -> None:
    out[:] = 0.0
    for j in range(len(amounts)):
        if amounts[j]:  # A wide pool's amounts are all zero but one.
            column, amount = columns[j], amounts[j]
            for i in range(len(out)):
                out[i] += column[i] * amount


@inlined
def _prune(columns: Array, held: Floats, places: Ints, floor: float) -> int:
    """Move the rows that can still be picked to the front, in order, and return their number."""
    kept = np.flatnonzero(held >= floor)
    if 8 * len(kept) > 7 * len(held):
        return len(held)
    for i in range(len(kept)):
        held[i], places[i] = held[kept[i]], places[kept[i]]
    for column in columns:
        for i in range(len(kept)):
            column[i] = column[kept[i]]
    return len(kept)
