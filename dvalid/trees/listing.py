"""For features that are mostly zero, sum only the rows that are not.

The bin of zero gets what is left of the node's totals. That is exact for unweighted classes, whose
sums are whole numbers, so only they use a listing, and their trees are the same without one.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dvalid.arrays import Array, Ints
from dvalid.native.compiling import ZERO, inlined
from dvalid.native.lanes import load, store
from dvalid.native.machine import advance
from dvalid.trees.bins import Bins
from dvalid.trees.histogram import Node, occupied
from dvalid.trees.table import Table
from dvalid.trees.workspace import FIRST_SUM, PAIR, ROW, Workspace

_FEWEST_FEATURES = 64
_MOST_LISTED = 1 / 16  # Of the values. The listing is then smaller than the table.
_SLAB = 2**22  # Values at a time.


class Listing(NamedTuple):
    """From `starts[f]` on, `rows` lists those whose feature f is not in the bin `zeros[f]`."""

    starts: Ints
    rows: Array
    zeros: Array


UNLISTED = Listing(np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.uint8))


class Listed(NamedTuple):
    """A table, as `Rows`, with its listing."""

    table: Table
    listing: Listing

    def batches(self) -> Iterable[Table]:
        """Return the one batch."""
        return [self.table]


def may_list(bins: Bins) -> bool:
    """Return whether there are enough features for a listing to pay."""
    return len(bins.edges) >= _FEWEST_FEATURES


def listed(table: Table, bins: Bins) -> Table | Listed:
    """Add a listing to a table, if it is mostly zero and has no weights."""
    n_rows, n_features = table.codes.shape
    if table.weights is not None:
        return table
    (zeros,), step, slabs = bins.encode(np.zeros((1, n_features))), _SLAB // n_features + 1, []
    for first in range(0, n_rows, step):
        others = table.codes[first : first + step] != zeros
        if np.count_nonzero(others) > _MOST_LISTED * others.size:
            return table
        slabs.append(sparse.csr_array(others))
    columns = sparse.vstack(slabs).tocsc()
    starts, rows = columns.indptr.astype(np.int64), columns.indices.astype(np.int32, copy=False)
    return Listed(table, Listing(starts, rows, zeros))


@inlined
def note_places(w: Workspace, start: int, stop: int) -> None:
    """Note where some rows now are, if there is a listing."""
    for i in range(start, stop if w.has_listing else 0):
        w.places[w.rows[i] & ROW] = i


@inlined
def is_rare(w: Workspace, node: Node, feature: int) -> bool:
    """Return whether a feature's list is quicker to read than a node's rows."""
    n_rows = node.stop - node.start
    return w.has_listing and w.starts[feature + 1] - w.starts[feature] <= n_rows + 32


@inlined
def not_zero(w: Workspace, node: Node, feature: int) -> Node:
    """Copy out the node's rows that a feature lists. The result has the whole node's totals."""
    at = w.spare
    for entry in range(w.starts[feature], w.starts[feature + 1]):
        i = w.places[w.listed[entry]]
        if node.start <= i < node.stop:
            w.rows[at] = w.rows[i]
            store(w.pairs, 2 * at, load(w.pairs, 2 * i, 2))
            at += 1
    _, _, weight, draws, total, pivot, width, variety, _ = node
    return Node(w.spare, at, weight, draws, total, pivot, width, variety, False)


@inlined
def add_zeros(w: Workspace, node: Node, feature: int) -> None:
    """Complete the first histogram, which holds the rows that are `not_zero`."""
    code = w.zeros[feature]
    rest = advance(w.histograms, code * node.width)
    rest[0], rest[1] = node.weight, node.total if node.width == PAIR else node.draws
    for k in range(FIRST_SUM, node.width):
        rest[k] = w.totals[k]
    for i in range(occupied(w, node, ZERO, w.order)):
        w.seen[w.order[i]] = 255
        for k in range(node.width):
            rest[k] -= w.histograms[w.order[i] * node.width + k]
    w.seen[code] = 255 * (rest[0] > 0)
