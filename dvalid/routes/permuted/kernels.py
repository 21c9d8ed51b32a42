"""Keyed permutations, of many pools and under many keys at once."""

from typing import Any

import numpy as np
from numba import int64, uint32

from dvalid.arrays import Array, Ints
from dvalid.native.compiling import inlined, kernel, reads, writes

N_ROUNDS = 12
_SHORT_FROM = 2**12  # A network with this many cells is even after half the rounds.
_RANKED_UP_TO = 16  # One with so few is uneven however long it is.


@inlined
def _hash(number: Any, key: Any) -> Any:
    """A keyed bijection of 32-bit numbers, which fill twice the lanes that 64 bits would.

    Only its high bits are well mixed.
    """
    bits = np.uint32(np.uint32(np.uint32(number) ^ key) * np.uint32(0x7FEB352D))
    return np.uint32(np.uint32(bits ^ (bits >> np.uint32(15))) * np.uint32(0x846CA68B))


@inlined
def _step(left: Any, right: Any, salt: Any, key: Any, side: Any) -> Any:
    """Add a hash of one coordinate to the other."""
    move = np.uint32((_hash(right + salt, key) >> np.uint32(16)) * side) >> np.uint32(16)
    moved = np.uint32(left + move)
    # Unsigned subtraction wraps around, so the smaller of the two is the remainder.
    return min(moved, np.uint32(moved - side))


@inlined
def _rank(place: int, size: int, salt: Any, keys: Array, out: Ints) -> None:
    """Send a place to the rank of its hash."""
    first, second = keys[0], keys[1]
    for k in range(len(out)):
        out[k] = 0
    for other in range(size):
        for k in range(len(out)):
            own = _hash(_hash(place + salt, first[k]), second[k])
            out[k] += _hash(_hash(other + salt, first[k]), second[k]) < own


@inlined
def _feistel(place: int, size: int, salt: Any, keys: Array, cells: Array, out: Ints) -> None:
    """Move a place about a square grid. Past `size`, it walks on along its cycle."""
    side = np.uint32(np.ceil(np.sqrt(size)))
    n_pairs = N_ROUNDS // (4 if size >= _SHORT_FROM else 2)
    left, right = cells[0], cells[1]
    row, column = divmod(place, np.int64(side))
    for k in range(len(out)):
        left[k], right[k] = row, column
    for pair in range(n_pairs):
        first, second = keys[2 * pair], keys[2 * pair + 1]
        for k in range(len(out)):
            left[k] = _step(left[k], right[k], salt, first[k], side)
            right[k] = _step(right[k], left[k], salt, second[k], side)
    for k in range(len(out)):
        out[k] = np.uint32(left[k] * side + right[k])
    for k in range(len(out) if np.int64(side) * side > size else 0):
        while out[k] >= size:
            for pair in range(n_pairs):
                left[k] = _step(left[k], right[k], salt, keys[2 * pair, k], side)
                right[k] = _step(right[k], left[k], salt, keys[2 * pair + 1, k], side)
            out[k] = np.int64(left[k]) * side + right[k]


@kernel(reads(int64), reads(int64), reads(uint32, 2), writes(int64, 2))
def draw(slots: Ints, starts: Ints, keys: Array, out: Ints) -> None:
    """Write where each permutation sends each slot, within its pool.

    Pools are the runs of slots between `starts`. `keys` is (rounds, permutations), and `out` is
    (slots, permutations).
    """
    cells = np.empty((2, keys.shape[1]), np.uint32)
    for i in range(len(slots)):
        pool = np.searchsorted(starts, slots[i], "right") - 1
        first, size, own = starts[pool], starts[pool + 1] - starts[pool], out[i]
        salt = np.uint32(first)  # So that no two pools hash the same numbers.
        if size <= _RANKED_UP_TO:
            _rank(slots[i] - first, size, salt, keys, own)
        else:
            _feistel(slots[i] - first, size, salt, keys, cells, own)
        for k in range(len(own)):
            own[k] += first
