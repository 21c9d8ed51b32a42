"""Sum a node's rows by bin, and list the bins that they occupy."""

from typing import Any, NamedTuple

from dvalid.trees.native import (
    Pointer,
    add_to,
    advance,
    count_bits,
    inlined,
    lanes,
    lowest_bit,
    prefetch,
    take_flags,
)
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
def _derives_weight(w: Workspace, node: Node) -> bool:
    """Whether rows add only to their class, and a cell's weight and count are summed later."""
    return w.classifies and node.width != PAIR and node.dense and not w.counts_apart


@inlined
def _row(w: Workspace, node: Node, i: int) -> tuple[Pointer, float, float, int]:
    """Return (codes, weight, target, row and count). Past the node's end, a row of no weight."""
    ahead = (w.rows[i + AHEAD] & ROW) * w.n_features
    prefetch(w.codes, ahead)
    prefetch(w.codes, ahead + w.n_features - 1)
    inside = i < node.stop
    i = min(i, node.stop - 1)
    row = w.rows[i]
    codes = advance(w.codes, (row & ROW) * w.n_features)
    return codes, w.pairs[2 * i] * inside, w.pairs[2 * i + 1], row if inside else row & ROW


@inlined
def _pair(w: Workspace, node: Node, row: Any) -> Any:
    second = row[1] * (row[2] - node.pivot) if node.width == PAIR else float(row[3] >> 32)
    return row[0], w.histograms, lanes((row[1], second))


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
        i, j, k, m = (
            base + a[0][feature],
            base + b[0][feature],
            base + c[0][feature],
            base + d[0][feature],
        )
        if flags:
            seen[i] = seen[j] = seen[k] = seen[m] = 255
        add_to(a[1], i * width, a[2])
        add_to(b[1], j * width, b[2])
        add_to(c[1], k * width, c[2])
        add_to(d[1], m * width, d[2])


@inlined
def fill(w: Workspace, node: Node, features: Pointer, size: int) -> None:
    """Add the node's rows, in order, to the histograms of `size` features in one sweep."""
    for i in range(node.start, node.stop, 4):
        a, b = _row(w, node, i), _row(w, node, i + 1)
        c, d = _row(w, node, i + 2), _row(w, node, i + 3)
        pairs = _pair(w, node, a), _pair(w, node, b), _pair(w, node, c), _pair(w, node, d)
        if node.width == PAIR:
            if node.dense:
                _add(features, size, PAIR, w.seen, False, pairs)
            else:
                _add(features, size, PAIR, w.seen, True, pairs)
            continue
        if not _derives_weight(w, node):
            _add(features, size, node.width, w.seen, not node.dense, pairs)
        if w.classifies:
            classes = _class(w, a), _class(w, b), _class(w, c), _class(w, d)
            _add(features, size, node.width, w.seen, False, classes)
        else:
            for k in range(w.n_outputs):
                targets = _target(w, a, k), _target(w, b, k), _target(w, c, k), _target(w, d, k)
                _add(features, size, node.width, w.seen, False, targets)


@inlined
def occupied(w: Workspace, node: Node, slot: int, order: Pointer) -> int:
    """List a filled histogram's occupied bins in rising order, and return how many there are."""
    n = 0
    if node.dense:
        for code in range(N_BINS):
            cell = advance(w.histograms, (slot * N_BINS + code) * node.width)
            if _derives_weight(w, node):
                weight = 0.0
                for k in range(FIRST_SUM, node.width):
                    weight += cell[k]
                cell[0] = cell[1] = weight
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
