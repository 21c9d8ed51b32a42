"""The search. Boxes and float32 products only rule points out; float64 distances decide.

A distance is the sum of squared differences in feature order, so it is the same in any leaf, block
or process. Each query keeps its nearest points in a heap, with the worst on top.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import float32, float64, int64, types
from numba.extending import intrinsic

from dvalid.arrays import Array, Floats, Ints
from dvalid.native.compiling import ZERO, inlined, kernel, writes
from dvalid.native.machine import Pointer, advance, lowest_bit, pointers
from dvalid.routes.neighbors.leaves import Leaves

_WORD = 64


class Queries(NamedTuple):
    """Points in leaf order, and the nearest that were found for each."""

    points: Floats
    tags: Ints  # A query never meets a point with its own tag.
    squares: Floats  # (queries, k): squared distances.
    numbers: Ints


_LEAVES = types.NamedTuple(
    [
        *(writes(float64, 2), writes(int64), writes(int64)),
        *(writes(float64, 2), writes(float64, 2), writes(int64)),
        *(writes(float64, 2), writes(float64), writes(float32, 2), int64),
    ],
    Leaves,
)
_QUERIES = types.NamedTuple(
    [writes(float64, 2), writes(int64), writes(float64, 2), writes(int64, 2)], Queries
)


@intrinsic  # type: ignore[untyped-decorator]
def _not_above(_: Any, pointer: Any, limit: Any) -> Any:
    """Return one bit for each of 64 float32, set unless it is above the limit."""
    vector = ir.VectorType(ir.FloatType(), _WORD)
    zeros = ir.VectorType(ir.IntType(32), _WORD)(None)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.load(builder.bitcast(arguments[0], vector.as_pointer()), "", 4, vector)
        first = builder.insert_element(vector(None), arguments[1], ir.IntType(32)(0))
        limits = builder.shuffle_vector(first, first, zeros)
        return builder.bitcast(builder.fcmp_unordered("<=", values, limits), ir.IntType(_WORD))

    return int64(pointer, float32), build


@inlined
def _precedes(square: float, number: int, other_square: float, other_number: int) -> bool:
    return (square < other_square) | ((square == other_square) & (number < other_number))


@inlined
def _replace_worst(squares: Pointer, numbers: Pointer, k: int, square: float, number: int) -> None:
    at, child = 0, 1
    while child < k:
        last = min(child + 1, k - 1)
        child += _precedes(squares[child], numbers[child], squares[last], numbers[last])
        if not _precedes(square, number, squares[child], numbers[child]):
            break
        squares[at], numbers[at] = squares[child], numbers[child]
        at, child = child, 2 * child + 1
    squares[at], numbers[at] = square, number


@inlined
def _measure(q: Any, r: Any, pairs: Pointer, n_pairs: int, d: int, k: int) -> None:
    """Offer some points to their queries. `pairs` holds four queries, then their four points.

    A sum in feature order waits for each addition, so four take little longer than one. Places
    past `n_pairs` hold earlier pairs, whose sums are dropped.
    """
    a = b = c = e = 0.0
    for j in range(d):
        a += (q.points[pairs[0] * d + j] - r.points[pairs[4] * d + j]) ** 2
        b += (q.points[pairs[1] * d + j] - r.points[pairs[5] * d + j]) ** 2
        c += (q.points[pairs[2] * d + j] - r.points[pairs[6] * d + j]) ** 2
        e += (q.points[pairs[3] * d + j] - r.points[pairs[7] * d + j]) ** 2
    for i in range(n_pairs):
        squares, numbers = advance(q.squares, pairs[i] * k), advance(q.numbers, pairs[i] * k)
        square, number = (a, b, c, e)[i], r.numbers[pairs[4 + i]]
        if _precedes(square, number, squares[0], numbers[0]):
            _replace_worst(squares, numbers, k, square, number)


@inlined
def _gaps(columns: Floats, n: int, low: Floats, high: Floats, gaps: Floats) -> None:
    """Each query's squared distance to a box. Rounding is monotone, so no point in it is nearer."""
    gaps[:n] = 0.0
    for j in range(len(low)):
        lower, upper = low[j], high[j]
        for i in range(n):
            gap = max(max(lower - columns[j, i], columns[j, i] - upper), 0.0)
            gaps[i] += gap * gap


@inlined
def _nearer_child(leaves: Leaves, node: int, middle: Floats) -> int:
    lead = 0.0
    for j in range(len(middle)):
        left = max(leaves.low[2 * node, j] - middle[j], middle[j] - leaves.high[2 * node, j])
        right = max(
            leaves.low[2 * node + 1, j] - middle[j], middle[j] - leaves.high[2 * node + 1, j]
        )
        lead += max(left, 0.0) ** 2 - max(right, 0.0) ** 2
    return 2 * node + (lead > 0)


@inlined
def _centre(point: Pointer, centre: Pointer, scale: float, d: int, out: Pointer) -> float:
    """Write a query as a leaf sees it, and return its squared norm."""
    for j in range(d):
        out[j] = (point[j] - centre[j]) * scale
    a = b = c = e = 0.0  # Four sums run side by side.
    for j in range(0, d - 3, 4):
        a += np.float64(out[j]) ** 2
        b += np.float64(out[j + 1]) ** 2
        c += np.float64(out[j + 2]) ** 2
        e += np.float64(out[j + 3]) ** 2
    for j in range(d - d % 4, d):
        a += np.float64(out[j]) ** 2
    return a + b + c + e


@inlined
def _allowance(norm: float, n_features: int) -> float:
    """What to add to a scaled squared distance, so that no nearer point's product is above it.

    A product lacks the query's squared norm, and errs by under (features + 6) / 2**24 times
    (|query| + |point|)**2, where |point| is at most 1. This allows twice that.
    """
    if not norm < 1e30:  # The product may have overflowed.
        return np.inf
    return (n_features + 6) * 2.0**-22 * (norm + 1) - norm


@inlined
def _meet(
    queries: Queries,
    active: Ints,
    leaves: Leaves,
    leaf: int,
    centred: Array,
    products: Array,
    slack: Floats,
    pairs: Ints,
) -> None:
    """Offer the points of one leaf to some queries."""
    q, r = pointers(queries), pointers(leaves)
    rows, tile, waiting = pointers((centred, products, pairs))
    d, k = queries.points.shape[1], queries.squares.shape[1]
    scale, start, n_waiting = r.scales[leaf], leaf * r.size, ZERO
    n_points = min(r.size, len(leaves.points) - start)
    for i in range(len(active)):
        point, out = advance(q.points, active[i] * d), advance(rows, i * (d + 1))
        slack[i] = _allowance(_centre(point, advance(r.centres, leaf * d), scale, d, out), d)
    used = products[: len(active) * n_points].reshape(len(active), n_points)
    np.dot(centred[: len(active)], leaves.packed[start : start + n_points].T, used)
    for i in range(len(active)):
        query, own = active[i], advance(tile, i * n_points)
        limit = np.float32(q.squares[query * k] * scale * scale + slack[i])
        for word in range(0, n_points, _WORD):
            bits = _not_above(advance(own, word), limit)
            while bits:
                j = word + lowest_bit(bits)
                bits &= bits - 1
                if own[j] > limit or j >= n_points or r.tags[start + j] == q.tags[query]:
                    continue
                waiting[n_waiting], waiting[4 + n_waiting] = query, start + j
                n_waiting += 1
                if n_waiting == 4:
                    _measure(q, r, waiting, n_waiting, d, k)
                    n_waiting = ZERO
                    limit = np.float32(q.squares[query * k] * scale * scale + slack[i])
    if n_waiting:
        _measure(q, r, waiting, n_waiting, d, k)


@kernel(_QUERIES, _LEAVES)
def offer(queries: Queries, leaves: Leaves) -> None:
    """Let each query keep whichever of the leaves' points are among its nearest so far."""
    d, size, width = queries.points.shape[1], leaves.size, len(leaves.first) // 2
    batch = min(size, 256, len(queries.points))
    columns, middle, gaps = np.empty((d, batch)), np.empty(d), np.empty(batch)
    centred, pairs = np.ones((batch, d + 1), np.float32), np.zeros(8, np.int64)
    products = np.empty(batch * size + _WORD, np.float32)  # Whole words are read.
    active, stack = np.empty(batch, np.int64), np.empty(64, np.int64)
    for start in range(0, len(queries.points), batch):
        n = min(batch, len(queries.points) - start)
        for j in range(d):
            total = 0.0
            for i in range(n):
                columns[j, i] = queries.points[start + i, j]
                total += columns[j, i]
            middle[j] = total / n
        stack[0], depth = 1, 1
        while depth:
            depth -= 1
            node, n_active = stack[depth], 0
            _gaps(columns, n, leaves.low[node], leaves.high[node], gaps)
            for i in range(n):
                active[n_active] = query = start + i
                worst = queries.squares[query, 0], queries.numbers[query, 0]
                n_active += _precedes(gaps[i], leaves.first[node], *worst)
            if n_active and node >= width:
                leaf = node - width
                _meet(queries, active[:n_active], leaves, leaf, centred, products, gaps, pairs)
            elif n_active:
                nearer = _nearer_child(leaves, node, middle)
                stack[depth], stack[depth + 1] = nearer ^ 1, nearer
                depth += 2


@kernel(writes(float64, 2), writes(int64, 2))
def sort_heaps(squares: Floats, numbers: Ints) -> None:
    """Put each query's nearest point first."""
    k, (all_squares, all_numbers) = squares.shape[1], pointers((squares, numbers))
    for query in range(len(squares)):
        heap = advance(all_squares, query * k), advance(all_numbers, query * k)
        for last in range(k - 1, 0, -1):
            square, number = heap[0][last], heap[1][last]
            heap[0][last], heap[1][last] = heap[0][0], heap[1][0]
            _replace_worst(heap[0], heap[1], last, square, number)
