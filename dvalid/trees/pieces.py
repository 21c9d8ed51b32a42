"""Grow a tree from more rows than fit in memory, as pieces that each do.

A node that is too large is split on disk, into two piles. The pieces come in the order in which
`grow` visits their nodes, so grafted together they are the very tree that it would give.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dvalid.disk import Pile
from dvalid.randomness import scramble
from dvalid.trees.grow import grow
from dvalid.trees.growth import Bud, Growth, Sample
from dvalid.trees.histogram import DENSE
from dvalid.trees.rules import FIRST_SUBSET, THRESHOLD_RULES
from dvalid.trees.streamed import split_or_leaf
from dvalid.trees.tree import Tree

_COUNTS = Sample._fields.index("counts")
_STAYS_FROM = 0.6  # Of a pile's rows, as its first batch suggests. No tree depends on it.


@dataclass(frozen=True)
class Workshop:
    """Where one job spills, and how much of each thing it may hold."""

    folder: Path
    batch_rows: int  # Read at a time.
    node_rows: int  # Of a node that grows in memory.
    page_bytes: int  # Of a part of a tree that votes in memory.


@dataclass(frozen=True)
class Piece:
    """A subtree, or one split above two empty leaves."""

    tree: Tree
    parent: int = -1  # The position of the split above it; -1 for the root.
    side: int = 0
    share: float = 1.0  # Of the bag's rows that end in it.

    @property
    def is_split(self) -> bool:
        """Whether other pieces hang from it."""
        return not len(self.tree.leaf_values)


def grow_pieces(
    samples: Iterable[Sample], growth: Growth, root: Bud, workshop: Workshop
) -> Iterator[Piece]:
    """Yield the pieces of the tree of a bag, which comes in batches."""
    stack = [(_bag(samples, workshop), root, -1, 0)]
    n_rows, position = stack[0][0].n_rows, 0
    if not n_rows:
        yield Piece(Tree.constant(growth.default, root.gains))
    while stack and n_rows:
        node, bud, parent, side = stack.pop()
        if node.n_rows <= max(workshop.node_rows, DENSE):
            tree = grow(_whole(node, workshop), growth, bud)
        else:
            tree = split_or_leaf(node.pile, workshop.batch_rows, growth, bud)
        piece = Piece(tree, parent, side, node.n_rows / n_rows)
        if piece.is_split:
            children = zip(_partition(node, tree, workshop), _buds(bud), strict=True)
            waiting = [(*child, position, side) for side, child in enumerate(children)]
            stack += sorted(waiting, key=lambda child: child[0].n_rows)[::-1]
            del waiting, children  # A pile's files last as long as it is referred to.
        yield replace(piece, share=0.0) if piece.is_split else piece
        del piece, tree
        position += 1


class _Rows(NamedTuple):
    """A node's rows: those of a pile of `Sample` whose count is not zero."""

    pile: Pile
    n_rows: int


def _bag(samples: Iterable[Sample], workshop: Workshop) -> _Rows:
    pile = Pile(workshop.folder)
    for sample in samples:
        counted = (sample.counts > 0) & (sample.weights > 0).all(axis=1)
        pile.append(sample, np.flatnonzero(counted))
    return _Rows(pile, pile.n_rows)


def _whole(node: _Rows, workshop: Workshop) -> Sample:
    if node.pile.n_rows > max(workshop.node_rows, node.n_rows):
        node = _bag(map(Sample._make, node.pile.batches(workshop.batch_rows)), workshop)
    return Sample(*node.pile.whole())


def _partition(node: _Rows, split: Tree, workshop: Workshop) -> list[_Rows]:
    """Writing is most of the cost, so a side that fills most of the pile gets only new counts."""
    feature, rule, _ = split.nodes[0]
    bits = THRESHOLD_RULES[rule] if rule < FIRST_SUBSET else split.subsets[0]
    goes_right = np.unpackbits(bits, bitorder="little").view(bool)
    piles, sizes = [Pile(workshop.folder), Pile(workshop.folder)], [0, 0]
    stays: list[bool] = []
    for sample in map(Sample._make, node.pile.batches(workshop.batch_rows)):
        right, counted = goes_right.take(sample.codes[:, feature]), sample.counts > 0
        sides = counted & ~right, counted & right
        found = [int(np.count_nonzero(own)) for own in sides]
        share = node.n_rows / node.pile.n_rows / max(sum(found), 1)
        stays = stays or [share * n > _STAYS_FROM for n in found]
        for side, own in enumerate(sides):
            sizes[side] += found[side]
            if stays[side]:
                piles[side].append([sample.counts * own])
            else:
                piles[side].append(sample, np.flatnonzero(own))
    return [
        _Rows(node.pile.with_column(_COUNTS, pile) if own else pile, size)
        for pile, size, own in zip(piles, sizes, stays, strict=True)
    ]


def _buds(parent: Bud) -> list[Bud]:
    keys = scramble(parent.key % 2**64, np.array([1, 2])).view(np.int64).tolist()
    return [replace(parent, key=key, depth=parent.depth + 1) for key in keys]


def graft(pieces: Sequence[Piece]) -> Tree:
    """Join all the pieces of a tree."""
    if len(pieces) == 1:
        return pieces[0].tree
    nodes = np.empty((1 + sum(len(piece.tree.nodes) - 1 for piece in pieces), 3), np.int32)
    firsts: list[int] = []
    starts = [np.zeros(1, np.int64)]
    n_nodes, n_subsets, n_leaves = 1, 0, 0
    for piece in pieces:
        own = piece.tree.nodes.copy()
        root = 0 if piece.parent < 0 else firsts[piece.parent] + piece.side
        rules, children = own[:, 1], own[:, 2]
        rules += np.where(rules < 0, -n_leaves, (rules >= FIRST_SUBSET) * n_subsets)
        children[:] = np.where(children == 0, root, children + (n_nodes - 1))
        nodes[root], nodes[n_nodes : n_nodes + len(own) - 1] = own[0], own[1:]
        firsts.append(n_nodes)
        n_nodes, n_subsets = n_nodes + len(own) - 1, n_subsets + len(piece.tree.subsets)
        if not piece.is_split:
            starts.append(piece.tree.leaf_starts[1:] + starts[-1][-1])
            n_leaves += len(starts[-1])
    trees = [piece.tree for piece in pieces]
    return Tree(
        nodes,
        np.concatenate([tree.subsets for tree in trees]),
        np.concatenate(starts),
        np.concatenate([tree.leaf_columns for tree in trees]),
        np.concatenate([tree.leaf_values for tree in trees]),
        trees[0].gains,
    )
