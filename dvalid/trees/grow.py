"""Grow one tree, depth first, from binned rows in memory."""

from dataclasses import dataclass

import numpy as np
from numba import types

from dvalid.arrays import Array, Floats
from dvalid.trees.bins import Bins
from dvalid.trees.histogram import Node
from dvalid.trees.native import (
    Pointer,
    advance,
    inlined,
    kernel,
    load,
    pointers,
    prefetch,
    reads,
    scramble,
    store,
)
from dvalid.trees.rules import FIRST_SUBSET, N_BINS, RULE_BYTES, THRESHOLD_RULES, goes_right
from dvalid.trees.search import best_split, settle
from dvalid.trees.table import Table
from dvalid.trees.tree import Tree
from dvalid.trees.workspace import (
    AHEAD,
    FIRST_SUM,
    HISTOGRAM_CELLS,
    PAIR,
    ROW,
    WORKSPACE,
    Workspace,
)

_FRAME = 5  # A node waiting on the stack is (number, start, stop, depth, key).


@dataclass(frozen=True)
class Growth:
    """How the trees of a forest grow."""

    bins: Bins
    classifies: bool
    default: Floats  # The prediction of a tree whose bag has no weight.
    max_features: int
    min_leaf: int
    min_share: float  # Of the bag's weight, in a leaf.
    max_depth: int


def grow(table: Table, counts: Array, growth: Growth, key: int) -> Tree:
    """Grow the tree of a bag, given as the times that each row was drawn."""
    w = _workspace(table, growth, int(np.count_nonzero(counts)))
    _grow(w, counts, np.empty(0) if table.weights is None else table.weights, key >> 1)
    n_nodes, n_rules, n_leaves = w.used
    n_entries = w.leaf_starts[n_leaves]
    if not n_leaves:
        return Tree.constant(growth.default, w.n_features)
    return Tree(
        nodes=w.nodes[: 3 * n_nodes].reshape(-1, 3).copy(),
        subsets=w.rules.reshape(-1, RULE_BYTES)[FIRST_SUBSET:n_rules].copy(),
        leaf_starts=w.leaf_starts[: n_leaves + 1].copy(),
        leaf_columns=w.leaf_columns[:n_entries].copy(),
        leaf_values=w.leaf_values[:n_entries].copy(),
        gains=w.gains,
    )


def _workspace(table: Table, growth: Growth, n_rows: int) -> Workspace:
    """Allocate for the largest tree possible. Pages that are never written cost nothing."""
    n_features, n_outputs = table.codes.shape[1], len(growth.default)
    width = (FIRST_SUM + n_outputs + 3) & -4
    n_entries = n_rows * (1 if growth.classifies else n_outputs)
    n_rules = FIRST_SUBSET + (n_rows + 1 if growth.bins.categorical.any() else 0)
    rules = np.empty(n_rules * RULE_BYTES, np.uint8)
    rules[: THRESHOLD_RULES.size] = THRESHOLD_RULES.ravel()
    return Workspace(
        codes=_read_only(table.codes),
        targets=_read_only(table.targets),
        categorical=_read_only(growth.bins.categorical.view(np.uint8)),
        centres=_read_only(growth.bins.centres),
        n_features=n_features,
        n_outputs=n_outputs,
        classifies=growth.classifies,
        weighted=table.weights is not None,
        counts_apart=table.weights is not None and growth.min_leaf > 1,
        max_features=growth.max_features,
        min_leaf=growth.min_leaf,
        min_weight=np.array([growth.min_share]),
        max_depth=growth.max_depth,
        rows=np.empty(2 * (n_rows + AHEAD), np.int64),
        pairs=np.empty(4 * (n_rows + AHEAD)),
        spare=n_rows + AHEAD,
        stack=np.empty(_FRAME * 64, np.int64),
        features=np.arange(n_features),
        swaps=np.empty(n_features, np.int64),
        histograms=_aligned_zeros(max(HISTOGRAM_CELLS, N_BINS * width)),
        seen=np.zeros(HISTOGRAM_CELLS // PAIR, np.uint8),
        order=np.empty(N_BINS + 8, np.int32),
        means=np.empty(N_BINS * PAIR),
        totals=_aligned_zeros(width),
        left=_aligned_zeros(2 * width),
        pivots=np.empty(n_outputs),
        class_weights=np.zeros(n_outputs),
        present=np.empty(n_outputs + 1, np.int64),
        slots=np.empty(n_outputs, np.int64),
        nodes=np.empty(3 * (2 * n_rows + 1), np.int32),
        rules=rules,
        leaf_starts=np.zeros(n_rows + 1, np.int64),
        leaf_columns=np.empty(n_entries, np.int32),
        leaf_values=np.empty(n_entries),
        gains=np.zeros(n_features),
        used=np.array([1, FIRST_SUBSET, 0]),
    )


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def _aligned_zeros(size: int) -> Floats:
    """Zeros that start on a cache line, so that no four lanes straddle two."""
    padded = np.zeros(size + 8)
    return padded[-padded.ctypes.data % 64 // 8 :]


@inlined
def _enter_bag(w: Workspace, counts: Array, weights: Floats) -> int:
    """Write the drawn rows that have any weight, and return how many there are."""
    n = 0
    stride = 1 if w.classifies else w.n_outputs
    for row in range(len(counts)):
        weight = counts[row] * (weights[row] if w.weighted else 1.0)
        w.rows[n] = row | np.int64(counts[row]) << 32
        w.pairs[2 * n], w.pairs[2 * n + 1] = weight, w.targets[row * stride]
        n += weight > 0
    return n


@inlined
def _describe(w: Workspace, start: int, stop: int) -> tuple[Node, int]:
    """Return a node's totals, and 1 if it is pure, else its number of classes or more than 1."""
    pivot = w.pairs[2 * start + 1]
    weight, total, count, differs = 0.0, 0.0, 0, False
    for i in range(start, stop):
        centred = w.pairs[2 * i + 1] - pivot
        weight += w.pairs[2 * i]
        total += w.pairs[2 * i] * centred
        count += w.rows[i] >> 32
        differs |= centred != 0
    variety = 1 + differs
    wide = w.counts_apart
    n_sums = w.n_outputs
    if w.classifies:
        if differs and (wide or w.n_outputs > 2):
            n_sums = variety = _total_classes(w, start, stop)
        wide |= variety > 2
    elif wide or w.n_outputs > 1:
        variety, wide = 1 + _total_targets(w, start, stop), True
    width = (FIRST_SUM + n_sums + 3) & -4 if wide else PAIR
    for k in range(FIRST_SUM + n_sums, width):
        w.totals[k] = 0.0
    return Node(start, stop, weight, float(count), total, pivot, width), variety


@inlined
def _total_classes(w: Workspace, start: int, stop: int) -> int:
    """Give a lane to each class in a node, and total it. Deep nodes hold few of the classes."""
    n = 0
    for i in range(start, stop):
        label = int(w.pairs[2 * i + 1])
        w.present[n] = label
        n += w.class_weights[label] == 0
        w.class_weights[label] += w.pairs[2 * i]
    for k in range(n):
        label = w.present[k]
        w.slots[label] = FIRST_SUM + k
        w.totals[FIRST_SUM + k], w.class_weights[label] = w.class_weights[label], 0.0
    return n


@inlined
def _total_targets(w: Workspace, start: int, stop: int) -> bool:
    """Total each target about its first value, and return whether any varies."""
    differs = False
    for k in range(w.n_outputs):
        pivot, total = w.targets[(w.rows[start] & ROW) * w.n_outputs + k], 0.0
        for i in range(start, stop):
            centred = w.targets[(w.rows[i] & ROW) * w.n_outputs + k] - pivot
            total += w.pairs[2 * i] * centred
            differs |= centred != 0
        w.pivots[k], w.totals[FIRST_SUM + k] = pivot, total
    return differs


@inlined
def _write_leaf(w: Workspace, number: int, node: Node, variety: int) -> None:
    leaf = w.used[2]
    at, n = w.leaf_starts[leaf], 1
    if w.classifies and variety > 1:
        n = _total_classes(w, node.start, node.stop)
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
def _write(node: Pointer, first: int, second: int, child: int) -> None:
    node[0], node[1], node[2] = first, second, child


@inlined
def _partition(w: Workspace, start: int, stop: int, feature: int, rule: int) -> int:
    """Put the rows that go left first, each side in order; return where the right starts."""
    codes = advance(w.codes, feature)
    left, right = start, w.spare
    for i in range(start, stop):
        prefetch(codes, (w.rows[i + AHEAD] & ROW) * w.n_features)
        row, pair = w.rows[i], load(w.pairs, 2 * i, 2)
        side = goes_right(w.rules, rule, codes[(row & ROW) * w.n_features])
        # Writing to both sides spares a branch that no processor could predict.
        w.rows[left] = w.rows[right] = row
        store(w.pairs, 2 * left, pair)
        store(w.pairs, 2 * right, pair)
        left += 1 - side
        right += side
    for i in range(stop - left):
        w.rows[left + i] = w.rows[w.spare + i]
        store(w.pairs, 2 * (left + i), load(w.pairs, 2 * (w.spare + i), 2))
    return left


@inlined
def _push(frame: Pointer, number: int, start: int, stop: int, depth: int, key: int) -> None:
    frame[0], frame[1], frame[2], frame[3], frame[4] = number, start, stop, depth, key


@kernel(WORKSPACE, reads(types.int32), reads(types.float64), types.int64)
def _grow(workspace: Workspace, counts: Array, weights: Floats, key: int) -> None:
    w = pointers(workspace)
    n_rows = _enter_bag(w, counts, weights)
    _push(w.stack, 0, 0, n_rows, 0, key)
    height = 1 if n_rows else 0
    while height:
        height -= 1
        frame = advance(w.stack, _FRAME * height)
        number, start, stop, depth, key = frame[0], frame[1], frame[2], frame[3], frame[4]
        node, variety = _describe(w, start, stop)
        if not depth:
            w.min_weight[0] *= node.weight
        feature, pending, gain = -1, 0, 0.0
        if variety > 1 and depth < w.max_depth and node.draws >= 2 * w.min_leaf:
            feature, pending, gain = best_split(w, node, key)
        if feature < 0:
            _write_leaf(w, number, node, variety)
            continue
        if w.classifies and node.width == PAIR:
            # Two classes were scored as the numbers that they are; this makes it Gini's gain.
            gain *= 2 / (w.present[0] - w.present[1] if w.n_outputs > 2 else 1) ** 2
        w.gains[feature] += gain
        rule, child = settle(w, feature, pending), w.used[0]
        w.used[0] += 2
        _write(advance(w.nodes, 3 * number), feature, rule, child)
        middle = _partition(w, start, stop, feature, rule)
        # The smaller child goes on top, which keeps the stack within log2(rows) frames.
        on_top = middle - start <= stop - middle
        left, right = advance(frame, _FRAME * on_top), advance(frame, _FRAME * (1 - on_top))
        _push(left, child, start, middle, depth + 1, scramble(key, 1))
        _push(right, child + 1, middle, stop, depth + 1, scramble(key, 2))
        height += 2
