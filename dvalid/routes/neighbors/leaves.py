"""Arrange points into leaves of nearby points, under a binary tree of bounding boxes."""

from typing import NamedTuple

import numpy as np
from numba import float32, float64, int64

from dvalid.arrays import Array, Floats, Ints
from dvalid.native.compiling import inlined, kernel, reads, scramble, writes

_SAMPLE = 32  # Points that choose the feature on which a node is split.


class Leaves(NamedTuple):
    """Points in leaf order. Node 1 is the root, and node i has the children 2i and 2i + 1."""

    points: Floats
    numbers: Ints  # Among equally distant points the lowest wins.
    tags: Ints
    low: Floats  # (nodes, features): the corners of each box.
    high: Floats
    first: Ints  # The lowest number under each node.
    centres: Floats  # (leaves, features)
    scales: Floats  # Brings a leaf's centred points within the unit ball.
    packed: Array  # (points, features + 1): -2 times those points, and their squared norms.
    size: int  # Of every leaf but the last.


def leaf_size(n_features: int) -> int:
    """Return the points in a leaf. With few features boxes prune, and with many BLAS must pay."""
    return 64 if n_features <= 4 else 128 if n_features <= 8 else 256 if n_features <= 16 else 512


def leaf_order(points: Floats) -> Ints:
    """Return an order in which each run of `leaf_size` points is close together."""
    order, size = np.arange(len(points)), leaf_size(points.shape[1])
    _arrange(points, order, size, _width(len(points), size), np.empty(len(points)))
    return order


def leaves_of(points: Floats, tags: Ints, first_number: int) -> Leaves:
    """Return the tree of points that are numbered in their given order."""
    order, n_features = leaf_order(points), points.shape[1]
    size = leaf_size(n_features)
    width, n_leaves = _width(len(points), size), -(-len(points) // size)
    leaves = Leaves(
        points.take(order, axis=0),
        order + first_number,
        tags[order],
        np.full((2 * width, n_features), np.inf),
        np.full((2 * width, n_features), -np.inf),
        np.full(2 * width, np.iinfo(np.int64).max),
        np.zeros((n_leaves, n_features)),
        np.empty(n_leaves),
        np.empty((len(points), n_features + 1), np.float32),
        size,
    )
    _bound(leaves.points, leaves.numbers, size, leaves.low, leaves.high, leaves.first)
    _pack(leaves.points, size, leaves.centres, leaves.scales, leaves.packed)
    return leaves


def _width(n_points: int, size: int) -> int:
    """How many leaves the tree has room for: a power of two."""
    return 1 << ((n_points - 1) // size).bit_length()


@inlined
def _widest(points: Floats, members: Ints) -> int:
    """The feature that varies most within a sample."""
    best, most = 0, -1.0
    for feature in range(points.shape[1]):
        pivot, total, squares = points[members[0], feature], 0.0, 0.0
        for i in range(_SAMPLE):
            step = points[members[i * len(members) // _SAMPLE], feature] - pivot
            total += step
            squares += step * step
        spread = squares - total * total / _SAMPLE
        if spread > most:
            best, most = feature, spread
    return best


@inlined
def _select(keys: Floats, members: Ints, rank: int) -> None:
    """Move the `rank` members with the lowest keys to the front, by Hoare's selection."""
    low, high = 0, len(members) - 1
    while low < high:
        pivot, i, j = keys[low + scramble(low, high) % (high - low + 1)], low, high
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while keys[j] > pivot:
                j -= 1
            if i <= j:
                keys[i], keys[j] = keys[j], keys[i]
                members[i], members[j] = members[j], members[i]
                i, j = i + 1, j - 1
        if j < rank:
            low = i
        if rank < i:
            high = j


@kernel(reads(float64, 2), writes(int64), int64, int64, writes(float64))
def _arrange(points: Floats, order: Ints, size: int, width: int, keys: Floats) -> None:
    span = size * width
    while span > size:
        for start in range(0, len(order) - span // 2, span):
            members = order[start : start + span]
            feature = _widest(points, members)
            for i in range(len(members)):
                keys[i] = points[members[i], feature]
            _select(keys, members, span // 2)
        span //= 2


@kernel(
    reads(float64, 2), reads(int64), int64, writes(float64, 2), writes(float64, 2), writes(int64)
)
def _bound(
    points: Floats, numbers: Ints, size: int, low: Floats, high: Floats, first: Ints
) -> None:
    for i in range(len(points)):
        node = len(first) // 2 + i // size
        first[node] = min(first[node], numbers[i])
        for j in range(points.shape[1]):
            low[node, j] = min(low[node, j], points[i, j])
            high[node, j] = max(high[node, j], points[i, j])
    for node in range(len(first) - 1, 1, -1):
        parent = node // 2
        first[parent] = min(first[parent], first[node])
        for j in range(points.shape[1]):
            low[parent, j] = min(low[parent, j], low[node, j])
            high[parent, j] = max(high[parent, j], high[node, j])


@kernel(reads(float64, 2), int64, writes(float64, 2), writes(float64), writes(float32, 2))
def _pack(points: Floats, size: int, centres: Floats, scales: Floats, packed: Array) -> None:
    """Measured from its own centre, a leaf loses no digits of float32 to an offset."""
    n_features, norms = points.shape[1], np.empty(size)
    for leaf in range(len(centres)):
        own, centre = points[leaf * size : (leaf + 1) * size], centres[leaf]
        share, largest = 1 / len(own), 1e-200
        for i in range(len(own)):
            for j in range(n_features):
                centre[j] += own[i, j] * share
        for i in range(len(own)):
            norm = 0.0
            for j in range(n_features):
                norm += (own[i, j] - centre[j]) ** 2
            norms[i], largest = norm, max(largest, norm)
        scales[leaf] = scale = 1 / np.sqrt(largest)
        for i in range(len(own)):
            out = packed[leaf * size + i]
            out[n_features] = norms[i] / largest
            for j in range(n_features):
                out[j] = -2 * scale * (own[i, j] - centre[j])
