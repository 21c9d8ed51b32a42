"""Total a node's rows, and write the node into the tree.

Each total can be continued over further rows, so a node on disk adds up exactly as one in memory.
"""

import numpy as np

from dvalid.arrays import Array, Floats
from dvalid.native.compiling import FALSE, TRUE, ZERO, inlined, pasted
from dvalid.native.machine import Pointer, advance
from dvalid.trees.histogram import DENSE, Node
from dvalid.trees.search import settle
from dvalid.trees.workspace import FIRST_SUM, PAIR, ROW, Workspace

type Sums = tuple[float, float, int, bool]
"""The weight, the weighted sum of target - pivot, the draws, and whether the target varies."""


@inlined
def enter(w: Workspace, counts: Array, weights: Floats) -> int:
    """Write the drawn rows that have any weight, and return how many there are."""
    n = 0
    stride = 1 if w.classifies else w.n_outputs
    for row in range(len(counts)):
        weight = counts[row] * (weights[row, 0] if w.weighted else 1.0)
        w.rows[n] = row | np.int64(counts[row]) << 32
        w.pairs[2 * n], w.pairs[2 * n + 1] = weight, w.targets[row * stride]
        n += weight > 0
    return n


@inlined
def add_rows(w: Workspace, start: int, stop: int, pivot: float, sums: Sums) -> Sums:
    """Continue the sums of the class number, or of the first target."""
    weight, total, draws, differs = sums
    for i in range(start, stop):
        centred = w.pairs[2 * i + 1] - pivot
        weight += w.pairs[2 * i]
        total += w.pairs[2 * i] * centred
        draws += w.rows[i] >> 32
        differs |= centred != 0
    return weight, total, draws, differs


@inlined
def add_classes(w: Workspace, start: int, stop: int, n: int) -> int:
    """Continue the weights of `n` classes, and return how many there are now."""
    for i in range(start, stop):
        label = int(w.pairs[2 * i + 1])
        w.present[n] = label
        n += w.class_weights[label] == 0
        w.class_weights[label] += w.pairs[2 * i]
    return n


@inlined
def seat_classes(w: Workspace, n: int) -> int:
    """Give a lane to each class that was added. Deep nodes hold few of the classes."""
    for k in range(n):
        label = w.present[k]
        w.slots[label] = FIRST_SUM + k
        w.totals[FIRST_SUM + k], w.class_weights[label] = w.class_weights[label], 0.0
    return n


@inlined
def add_targets(w: Workspace, start: int, stop: int, begins: bool) -> bool:
    """Continue each target's sum about its first value, and return whether any varies."""
    differs = False
    for k in range(w.n_outputs):
        if begins:
            w.pivots[k] = w.targets[(w.rows[start] & ROW) * w.n_outputs + k]
            w.totals[FIRST_SUM + k] = 0.0
        pivot, total = w.pivots[k], w.totals[FIRST_SUM + k]
        for i in range(start, stop):
            centred = w.targets[(w.rows[i] & ROW) * w.n_outputs + k] - pivot
            total += w.pairs[2 * i] * centred
            differs |= centred != 0
        w.totals[FIRST_SUM + k] = total
    return differs


@inlined
def conclude(w: Workspace, start: int, stop: int, pivot: float, sums: Sums, variety: int) -> Node:
    """Return the node of finished totals; see `Node` for `variety`."""
    wide = w.counts_apart or (variety > 2 if w.classifies else w.n_outputs > 1)
    n_sums = variety if w.classifies else w.n_outputs
    width = (FIRST_SUM + n_sums + 3) & -4 if wide else PAIR
    for k in range(FIRST_SUM + n_sums, width):
        w.totals[k] = 0.0
    dense = stop - start >= DENSE
    return Node(start, stop, sums[0], float(sums[2]), sums[1], pivot, width, variety, dense)


@pasted
def describe(w: Workspace, start: int, stop: int) -> Node:
    """Return the node of a range of rows."""
    pivot = w.pairs[2 * start + 1]
    sums = add_rows(w, start, stop, pivot, (0.0, 0.0, ZERO, FALSE))
    variety = 1 + sums[3]
    if w.classifies:
        if sums[3] and (w.counts_apart or w.n_outputs > 2):
            variety = seat_classes(w, add_classes(w, start, stop, ZERO))
    elif w.counts_apart or w.n_outputs > 1:
        variety = 1 + add_targets(w, start, stop, TRUE)
    return conclude(w, start, stop, pivot, sums, variety)


@inlined
def may_split(w: Workspace, node: Node, depth: int) -> bool:
    """Return whether to search for a split. The root also sets the least weight of a leaf."""
    if not depth:
        w.min_weight[0] *= node.weight
    return node.variety > 1 and depth < w.max_depth and node.draws >= 2 * w.min_leaf


@inlined
def write_leaf(w: Workspace, number: int, node: Node) -> None:
    """Write a leaf. If it has several classes, they must be seated."""
    leaf = w.used[2]
    at, n = w.leaf_starts[leaf], 1
    if w.classifies and node.variety > 1:
        n = node.variety
        for k in range(n):
            w.leaf_columns[at + k] = w.present[k]
            w.leaf_values[at + k] = w.totals[FIRST_SUM + k] / node.weight
    elif w.classifies:
        w.leaf_columns[at], w.leaf_values[at] = int(node.pivot), 1.0
    elif node.width == PAIR:
        w.leaf_columns[at], w.leaf_values[at] = 0, node.pivot + node.total / node.weight
    else:
        n = w.n_outputs
        for k in range(n):
            w.leaf_columns[at + k] = k
            w.leaf_values[at + k] = w.pivots[k] + w.totals[FIRST_SUM + k] / node.weight
    w.used[2], w.leaf_starts[leaf + 1] = leaf + 1, at + n
    _write(advance(w.nodes, 3 * number), 0, ~leaf, number)


@inlined
def write_split(w: Workspace, number: int, node: Node, found: tuple[int, int, float]) -> int:
    """Write what `best_split` found, reserve the next two nodes, and return the rule."""
    feature, pending, gain = found
    if w.classifies and node.width == PAIR:
        # Two classes were scored as the numbers that they are; this makes it Gini's gain.
        gain *= 2 / (w.present[0] - w.present[1] if w.n_outputs > 2 else 1) ** 2
    w.gains[feature] += gain
    rule = settle(w, feature, pending)
    _write(advance(w.nodes, 3 * number), feature, rule, w.used[0])
    w.used[0] += 2
    return rule


@inlined
def _write(node: Pointer, first: int, second: int, child: int) -> None:
    node[0], node[1], node[2] = first, second, child
