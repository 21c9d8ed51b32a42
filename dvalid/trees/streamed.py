"""Split one node whose rows are on disk, by the kernels that split a node in memory."""

from collections.abc import Iterator
from typing import Any

from numba import typeof, types

from dvalid.arrays import Array, Floats
from dvalid.disk import Pile
from dvalid.native.compiling import ZERO, kernel, reads
from dvalid.native.machine import advance, pointers
from dvalid.trees import node as parts
from dvalid.trees.growth import Bud, Growth, Sample, allocate, harvest, read_only
from dvalid.trees.histogram import Node, fill
from dvalid.trees.rules import N_BINS
from dvalid.trees.search import NOTHING, Best, draw, search_sweep, with_gain
from dvalid.trees.tree import Tree
from dvalid.trees.workspace import WORKSPACE, Workspace

_CELLS = 2**18  # Floats of histogram that one read of the rows fills.
_NO_SUMS = 0.0, 0.0, 0, False


def split_or_leaf(pile: Pile, batch_rows: int, growth: Growth, bud: Bud) -> Tree:
    """Return a leaf, or a split above two empty leaves. Every row that is counted has weight."""
    w = allocate(Sample(*next(pile.batches(1))), growth, bud, batch_rows, _CELLS)
    sums, variety, pivot = _NO_SUMS, 0, 0.0
    for targets, counts, weights in pile.batches(batch_rows, skipped=1):
        if counts.any():
            pivot = pivot if variety else float(targets[(counts > 0).argmax(), 0])
            own = w._replace(targets=read_only(targets))
            sums, variety = _total(own, counts, weights, pivot, sums, variety)
    node, may_split = _conclude(w, pile.n_rows, pivot, sums, variety, bud.depth, bud.key)
    best = NOTHING
    for start, size in _sweeps(w, node) if may_split else ():
        if best[0] >= 0 and start % w.max_features == 0:
            break
        for codes, targets, counts, weights in pile.batches(batch_rows):
            own = w._replace(codes=read_only(codes), targets=read_only(targets))
            _fill(own, counts, weights, node, start, size)
        best = _search(w, node, start, size, best)
    _write(w, node, best)
    if best[0] >= 0:
        w.nodes[3:9], w.used[2] = (0, ~0, 1, 0, ~1, 2), 2
    return harvest(w)


def _sweeps(w: Workspace, node: Node) -> Iterator[tuple[int, int]]:
    """Yield, round by round, the runs of drawn features that one read can serve."""
    per_sweep = len(w.histograms) // (N_BINS * node.width)
    for first in range(0, w.n_features, w.max_features):
        stop = min(first + w.max_features, w.n_features)
        yield from ((at, min(per_sweep, stop - at)) for at in range(first, stop, per_sweep))


_INT, _FLOAT = types.int64, types.float64
_BATCH = WORKSPACE, reads(types.int32), reads(_FLOAT, 2)
_SUMS, _BEST = typeof(_NO_SUMS), typeof(NOTHING)
_NODE = typeof(Node(0, 0, 0.0, 0.0, 0.0, 0.0, 0, 0, False))


@kernel(*_BATCH, _FLOAT, _SUMS, _INT)
def _total(
    workspace: Workspace, counts: Array, weights: Floats, pivot: float, sums: Any, variety: int
) -> tuple[parts.Sums, int]:
    w = pointers(workspace)
    n = parts.enter(w, counts, weights)
    if w.classifies:
        variety = parts.add_classes(w, ZERO, n, variety)
    else:
        variety = max(variety, 1 + parts.add_targets(w, ZERO, n, variety == 0))
    return parts.add_rows(w, ZERO, n, pivot, sums), variety


@kernel(WORKSPACE, _INT, _FLOAT, _SUMS, _INT, _INT, _INT)
def _conclude(
    workspace: Workspace, n_rows: int, pivot: float, sums: Any, variety: int, depth: int, key: int
) -> tuple[Node, bool]:
    """Finish the totals, and draw all the features: later rounds only continue the first."""
    w = pointers(workspace)
    draw(w, ZERO, w.n_features, key)
    if w.classifies:
        parts.seat_classes(w, variety)
    node = parts.conclude(w, ZERO, n_rows, pivot, sums, variety)
    return node, parts.may_split(w, node, depth)


@kernel(*_BATCH, _NODE, _INT, _INT)
def _fill(
    workspace: Workspace, counts: Array, weights: Floats, node: Node, first: int, size: int
) -> None:
    w = pointers(workspace)
    _, _, weight, draws, total, pivot, width, variety, dense = node
    n = parts.enter(w, counts, weights)
    batch = Node(ZERO, n, weight, draws, total, pivot, width, variety, dense)
    fill(w, batch, advance(w.features, first), size)


@kernel(WORKSPACE, _NODE, _INT, _INT, _BEST)
def _search(workspace: Workspace, node: Node, first: int, size: int, best: Best) -> Best:
    return search_sweep(pointers(workspace), node, first, size, best)


@kernel(WORKSPACE, _NODE, _BEST)
def _write(workspace: Workspace, node: Node, best: Best) -> None:
    w = pointers(workspace)
    if best[0] < 0:
        parts.write_leaf(w, ZERO, node)
    else:
        parts.write_split(w, ZERO, node, with_gain(node, best))
