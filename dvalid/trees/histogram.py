"""Sum a node's rows by bin, and list the bins that they occupy."""

from typing import Any, NamedTuple

from dvalid.native.compiling import FALSE, TRUE, inlined, pasted
from dvalid.native.lanes import add_to, lanes
from dvalid.native.machine import Pointer, advance, count_bits, lowest_bit, prefetch, take_flags
from dvalid.trees.rules import N_BINS
from dvalid.trees.workspace import AHEAD, FIRST_SUM, PAIR, ROW, Workspace

DENSE = 384
"""From this many rows on, it is cheaper to inspect every bin than to flag the bins in use."""


class Node(NamedTuple):
    """A range of the workspace's rows, with its totals."""

    start: int
    stop: int
    weight: float
    draws: float
    total: float  # The weighted sum of target - pivot.
    pivot: float
    width: int  # Of a histogram cell.
    variety: int  # 1 if it is pure; else its number of classes, or 2 for regression.
    dense: bool


@inlined
def weighs_by_class(w: Workspace, node: Node) -> bool:
    """Return whether a cell's classes add up to all that is needed of its weight and count."""
    return w.classifies and node.width != PAIR and not w.counts_apart


@inlined
def weigh(cell: Pointer, width: int) -> None:
    """Write the sum of a cell's classes as its weight and its count."""
    weight = 0.0
    for k in range(FIRST_SUM, width):
        weight += cell[k]
    cell[0] = cell[1] = weight


@inlined
def _derives_weight(w: Workspace, node: Node) -> bool:
    """Whether rows add only to their class, and a cell's weight and count are summed later."""
    return node.dense and weighs_by_class(w, node)


@inlined
def _row(w: Workspace, i: int, counts: bool) -> tuple[Pointer, float, float, int]:
    """Return (codes, weight, target, row and count). A row that only pads has no weight."""
    row = w.rows[i]
    codes = advance(w.codes, (row & ROW) * w.n_features)
    return codes, w.pairs[2 * i] * counts, w.pairs[2 * i + 1], row if counts else row & ROW


@inlined
def _four_rows(w: Workspace, node: Node, i: int) -> Any:
    """Return four rows from a place on, and past the node's end its last row as padding."""
    last = node.stop - 1
    return (
        _row(w, i, True),
        _row(w, min(i + 1, last), i < last),
        _row(w, min(i + 2, last), i + 1 < last),
        _row(w, min(i + 3, last), i + 2 < last),
    )


@inlined
def _pair(w: Workspace, row: Any, second: float) -> Any:
    return row[0], w.histograms, lanes((row[1], second))


@inlined
def _centred(w: Workspace, node: Node, row: Any) -> Any:
    return _pair(w, row, row[1] * (row[2] - node.pivot))


@inlined
def _counted(w: Workspace, row: Any) -> Any:
    return _pair(w, row, float(row[3] >> 32))


@inlined
def _class(w: Workspace, row: Any) -> Any:
    return row[0], advance(w.histograms, w.slots[int(row[2])]), lanes((row[1],))


@inlined
def _target(w: Workspace, row: Any, k: int) -> Any:
    centred = w.targets[(row[3] & ROW) * w.n_outputs + k] - w.pivots[k]
    return row[0], advance(w.histograms, FIRST_SUM + k), lanes((row[1] * centred,))


@inlined
def _add(features: Pointer, size: int, width: int, seen: Pointer, flags: bool, four: Any) -> None:
    """Add four entries (codes, lane, value) to the histogram of each feature."""
    a, b, c, d = four
    for slot in range(size):
        feature, base = features[slot], slot * N_BINS
        i, j, k, m = a[0][feature], b[0][feature], c[0][feature], d[0][feature]
        if flags:
            own = advance(seen, base)
            own[i] = own[j] = own[k] = own[m] = 255
        add_to(advance(a[1], base * width), i * width, a[2])
        add_to(advance(b[1], base * width), j * width, b[2])
        add_to(advance(c[1], base * width), k * width, c[2])
        add_to(advance(d[1], base * width), m * width, d[2])


@inlined
def _four_centred(w: Workspace, node: Node, rows: Any) -> Any:
    a, b, c, d = rows
    return _centred(w, node, a), _centred(w, node, b), _centred(w, node, c), _centred(w, node, d)


@inlined
def _fill_pairs(w: Workspace, node: Node, features: Pointer, size: int, flags: bool) -> None:
    """Most of a forest's time is spent here, so only the last four rows are tested for padding."""
    whole = node.stop - (node.stop - node.start) % 4
    for i in range(node.start, whole, 4):
        for k in range(0 if flags else 4):
            ahead = advance(w.codes, (w.rows[i + k + AHEAD] & ROW) * w.n_features)
            prefetch(ahead, 0)
            prefetch(ahead, w.n_features - 1)
        rows = _row(w, i, True), _row(w, i + 1, True), _row(w, i + 2, True), _row(w, i + 3, True)
        _add(features, size, PAIR, w.seen, flags, _four_centred(w, node, rows))
    if whole < node.stop:
        rows = _four_rows(w, node, whole)
        _add(features, size, PAIR, w.seen, flags, _four_centred(w, node, rows))


@inlined
def _fill_wide(w: Workspace, node: Node, features: Pointer, size: int) -> None:
    for i in range(node.start, node.stop, 4):
        for k in range(4 if node.dense else 0):
            ahead = advance(w.codes, (w.rows[i + k + AHEAD] & ROW) * w.n_features)
            for slot in range(size):
                prefetch(ahead, features[slot])
        a, b, c, d = _four_rows(w, node, i)
        if not _derives_weight(w, node):
            counts = _counted(w, a), _counted(w, b), _counted(w, c), _counted(w, d)
            _add(features, size, node.width, w.seen, not node.dense, counts)
        if w.classifies:
            classes = _class(w, a), _class(w, b), _class(w, c), _class(w, d)
            _add(features, size, node.width, w.seen, False, classes)
        else:
            for k in range(w.n_outputs):
                targets = _target(w, a, k), _target(w, b, k), _target(w, c, k), _target(w, d, k)
                _add(features, size, node.width, w.seen, False, targets)


@pasted
def fill(w: Workspace, node: Node, features: Pointer, size: int) -> None:
    """Add the node's rows, in order, to the histograms of `size` features in one sweep."""
    if node.width != PAIR:
        _fill_wide(w, node, features, size)
    elif node.dense:  # Each call is inlined with its own constant.
        _fill_pairs(w, node, features, size, FALSE)
    else:
        _fill_pairs(w, node, features, size, TRUE)


@inlined
def occupied(w: Workspace, node: Node, slot: int, order: Pointer) -> int:
    """List a filled histogram's occupied bins in rising order, and return how many there are."""
    n = 0
    if node.dense:
        for code in range(N_BINS):
            cell = advance(w.histograms, (slot * N_BINS + code) * node.width)
            if _derives_weight(w, node):
                weigh(cell, node.width)
            order[n] = code
            n += cell[0] > 0
        return n
    for base in range(0, N_BINS, 64):
        word = take_flags(w.seen, slot * N_BINS + base)
        at, n = n, n + count_bits(word)
        # Writing four at a time, past the end if need be, makes the branch predictable.
        while True:
            for k in range(4):
                order[at + k] = base + lowest_bit(word)
                word &= word - 1
            at += 4
            if word == 0:
                break
    return n
