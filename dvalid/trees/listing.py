"""For features that are mostly zero, sum only the rows that are not.

The bin of zero gets what is left of the node's totals. In a wide table it does so wherever it has
most of the weight, even if its rows were summed, so a tree is the same with or without a listing.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numba import types

from dvalid.arrays import Array, Ints
from dvalid.native.compiling import inlined, kernel, reads, writes
from dvalid.native.lanes import load, store
from dvalid.native.machine import Pointer, advance
from dvalid.trees.bins import Bins
from dvalid.trees.histogram import Node, weigh, weighs_by_class
from dvalid.trees.table import Table
from dvalid.trees.workspace import FIRST_SUM, PAIR, ROW, Workspace

_FEWEST_FEATURES = 16
_MOST_LISTED = 1 / 5  # Of the values. The listing is then smaller than the table.
_GLANCE = 2**18  # Values that show most tables to be dense.


class Listing(NamedTuple):
    """From `starts[f]` on, `rows` lists those whose feature f is not in the bin of zero."""

    starts: Ints
    rows: Array


UNLISTED = Listing(np.empty(0, np.int64), np.empty(0, np.int32))


class Listed(NamedTuple):
    """A table, as `Rows`, with its listing."""

    table: Table
    listing: Listing

    def batches(self) -> Iterable[Table]:
        """Return the one batch."""
        return [self.table]


def is_wide(bins: Bins) -> bool:
    """Return whether there are enough features for a listing to pay."""
    return len(bins.edges) >= _FEWEST_FEATURES


def listed(table: Table, bins: Bins) -> Table | Listed:
    """Add a listing to a table, if it is mostly zero."""
    codes, zeros = table.codes, bins.zeros()
    some = codes[:: codes.size // _GLANCE + 1]
    if np.count_nonzero(some != zeros) > _MOST_LISTED * some.size:
        return table
    starts = np.zeros(len(zeros) + 1, np.int64)
    _enlist(codes, zeros, starts[1:], UNLISTED.rows)
    if starts.cumsum(out=starts)[-1] > _MOST_LISTED * codes.size:
        return table
    rows = np.empty(starts[-1], np.int32)
    _enlist(codes, zeros, starts.copy(), rows)
    return Listed(table, Listing(starts, rows))


@kernel(reads(types.uint8, 2), reads(types.uint8), writes(types.int64), writes(types.int32))
def _enlist(codes: Array, zeros: Array, ends: Ints, rows: Array) -> None:
    """Extend each feature's list at its end. Without room for `rows`, only move the ends."""
    for row in range(len(codes)):
        for feature in range(len(zeros)):
            if codes[row, feature] != zeros[feature]:
                if len(rows):
                    rows[ends[feature]] = row
                ends[feature] += 1


@inlined
def note_places(w: Workspace, start: int, stop: int) -> None:
    """Note where some rows now are, if there is a listing."""
    for i in range(start, stop if w.has_listing else 0):
        w.places[w.rows[i] & ROW] = i


@inlined
def not_zero(w: Workspace, node: Node, feature: int) -> tuple[Node, bool]:
    """Return the rows to sum for a feature, and whether they are only those that it lists.

    Such rows are copied out, with the whole node's totals.
    """
    first, stop, zero = w.starts[feature], w.starts[feature + 1], w.zeros[feature]
    at = w.spare  # Places are written whether or not they are kept, which spares a branch.
    if stop - first <= 2 * (node.stop - node.start):
        for entry in range(first, stop):
            w.rows[at] = i = w.places[w.listed[entry]]
            at += (node.start <= i) & (i < node.stop)
    else:
        for i in range(node.start, node.stop):
            w.rows[at] = i
            at += w.codes[(w.rows[i] & ROW) * w.n_features + feature] != zero
    own = 0.0
    for k in range(w.spare, at):
        i = w.rows[k]
        w.rows[k], own = w.rows[i], own + w.pairs[2 * i]
        store(w.pairs, 2 * k, load(w.pairs, 2 * i, 2))
    _, _, weight, draws, total, pivot, width, variety, _ = node
    if 4 * own >= weight:  # `derive_zeros` needs over half for the zeros, however they round.
        return node, False
    return Node(w.spare, at, weight, draws, total, pivot, width, variety, False), True


@inlined
def mark_zeros(w: Workspace, node: Node, feature: int) -> None:
    """Have the bin of zero derived in the first histogram, of rows that are `not_zero`."""
    w.histograms[w.zeros[feature] * node.width], w.seen[w.zeros[feature]] = node.weight, 255


@inlined
def derive_zeros(
    w: Workspace, node: Node, feature: int, histogram: Pointer, order: Pointer, n: int
) -> None:
    """If the bin of zero has most of the weight, give it what the `n` occupied bins leave."""
    zero, width = w.zeros[feature], node.width
    rest = advance(histogram, zero * width)
    if 2 * rest[0] <= node.weight:
        return
    rest[0], rest[1] = node.weight, node.total if width == PAIR else node.draws
    for k in range(FIRST_SUM, width):
        rest[k] = w.totals[k]
    for i in range(n):
        if order[i] != zero:
            cell = advance(histogram, order[i] * width)
            if weighs_by_class(w, node):  # Or it would round by whether the node is dense.
                weigh(cell, width)
            for k in range(width):
                rest[k] -= cell[k]
