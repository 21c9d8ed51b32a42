"""Grow a tree, depth first, from rows in memory."""

import numpy as np
from numba import types

from dvalid.arrays import Array, Floats
from dvalid.native.compiling import ZERO, inlined, kernel, reads, scramble
from dvalid.native.lanes import load, store
from dvalid.native.machine import Pointer, advance, pointers, prefetch
from dvalid.trees.growth import Bud, Growth, Sample, allocate, harvest
from dvalid.trees.listing import UNLISTED, Listing, note_places
from dvalid.trees.node import (
    add_classes,
    describe,
    enter,
    may_split,
    seat_classes,
    write_leaf,
    write_split,
)
from dvalid.trees.rules import goes_right
from dvalid.trees.search import best_split
from dvalid.trees.tree import Tree
from dvalid.trees.workspace import AHEAD, FRAME, ROW, WORKSPACE, Workspace


def grow(sample: Sample, growth: Growth, bud: Bud, listing: Listing = UNLISTED) -> Tree:
    """Return the tree, or the subtree, that a bud grows into."""
    w = allocate(sample, growth, bud, int(np.count_nonzero(sample.counts)), listing=listing)
    _grow(w, sample.counts, sample.weights, bud.depth, bud.key)
    return harvest(w) if w.used[2] else Tree.constant(growth.default, bud.gains)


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


@kernel(WORKSPACE, reads(types.int32), reads(types.float64, 2), types.int64, types.int64)
def _grow(workspace: Workspace, counts: Array, weights: Floats, depth: int, key: int) -> None:
    w = pointers(workspace)
    n_rows = enter(w, counts, weights)
    _push(w.stack, ZERO, ZERO, n_rows, depth, key)
    note_places(w, ZERO, n_rows)
    height = 1 if n_rows else 0
    while height:
        height -= 1
        frame = advance(w.stack, FRAME * height)
        number, start, stop, depth, key = frame[0], frame[1], frame[2], frame[3], frame[4]
        node = describe(w, start, stop)
        found = best_split(w, node, key) if may_split(w, node, depth) else (-1, 0, 0.0)
        if found[0] < 0:
            if w.classifies and node.variety > 1:
                seat_classes(w, add_classes(w, start, stop, ZERO))
            write_leaf(w, number, node)
            continue
        child = w.used[0]
        middle = _partition(w, start, stop, found[0], write_split(w, number, node, found))
        note_places(w, start, stop)
        # The smaller child goes on top, which keeps the stack within log2(rows) frames.
        on_top = middle - start <= stop - middle
        left, right = advance(frame, FRAME * on_top), advance(frame, FRAME * (1 - on_top))
        _push(left, child, start, middle, depth + 1, scramble(key, 1))
        _push(right, child + 1, middle, stop, depth + 1, scramble(key, 2))
        height += 2
