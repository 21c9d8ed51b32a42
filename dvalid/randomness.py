"""Random numbers that are functions of (seed, purpose, indices), whatever the order of work."""

import hashlib
import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dvalid.arrays import Ints

_ROUNDS = 6
_STRIDE = 2**15  # Numbers permuted at a time, so that all rounds run in the processor's cache.


def random_key(seed: int, purpose: str, *indices: int) -> int:
    """Return the 64-bit key of one random stream."""
    name = repr((int(seed), purpose, *map(int, indices))).encode()
    return int.from_bytes(hashlib.blake2b(name, digest_size=8).digest(), "little")


def split_mix(key: Any, number: Any) -> Any:
    """SplitMix64, on uint64 arrays here and on uint64 scalars in kernels."""
    bits = number * np.uint64(0x9E3779B97F4A7C15) + key
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def scramble(key: int, numbers: Ints) -> NDArray[np.uint64]:
    """Return the entries of a key's stream at the given positions."""
    return split_mix(np.uint64(key), numbers.astype(np.uint64))  # type: ignore[no-any-return]


def permute(key: int, numbers: Ints, size: int) -> Ints:
    """Return where a keyed permutation of range(size) sends `numbers`, without building it.

    This is a Feistel network on a grid of about sqrt(size) squared cells. A number that lands
    past `size` walks on along its cycle.
    """
    if size <= 256:  # A network with so few cells is measurably uneven.
        return np.argsort(scramble(key, np.arange(size)))[numbers]
    side = math.isqrt(size - 1) + 1
    steps = (scramble(key, np.arange(_ROUNDS * side)) % np.uint64(side)).astype(np.uint32)
    steps = steps.reshape(_ROUNDS, side)
    result = np.empty(len(numbers), np.int64)
    for start in range(0, len(numbers), _STRIDE):
        result[start : start + _STRIDE] = _feistel(numbers[start : start + _STRIDE], steps)
    outside = np.flatnonzero(result >= size)
    while outside.size:
        result[outside] = _feistel(result[outside], steps)
        outside = outside[result[outside] >= size]
    return result


def _feistel(numbers: Ints, steps: NDArray[np.uint32]) -> Ints:
    side = steps.shape[1]
    quotient = numbers // side
    left, right = quotient.astype(np.uint32), (numbers - quotient * side).astype(np.uint32)
    for step in steps:
        left += step.take(right)
        # Unsigned subtraction wraps around, so the smaller of the two is the remainder.
        left, right = right, np.minimum(left, left - np.uint32(side))
    return np.asarray(left.astype(np.int64) * side + right)


def share_of(fraction: float, total: int) -> int:
    """Return ceil(fraction * total) for the fraction as it was typed: 0.07 of 100 is 7, not 8."""
    exact = Fraction(float(fraction))
    return math.ceil((exact.limit_denominator(10**9) or exact) * total)
