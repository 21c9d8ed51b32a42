"""A grown tree, and the votes that it casts on binned rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import types

from dvalid.arrays import Array, Floats, Ints
from dvalid.disk import Columns
from dvalid.native.compiling import kernel, reads, writes
from dvalid.native.machine import advance, pointers
from dvalid.trees.rules import RULE_BYTES, THRESHOLD_RULES, goes_right
from dvalid.trees.votes import Ballot

_STAY = np.zeros((1, RULE_BYTES), np.uint8)  # The rule that keeps a row in its leaf.
_TILE = 256  # Rows that descend together; their codes and places stay in the nearest caches.


@dataclass(frozen=True)
class Tree:
    """A tree as plain arrays.

    A row of `nodes` is (feature, rule, left child), the right child following the left; or, for
    leaf k, (0, ~k, itself). From `leaf_starts[k]` on, `leaf_columns` and `leaf_values` list the
    share of each class that is present, or the mean of each target. `gains` is the fall in weighted
    impurity, per feature.
    """

    nodes: Array
    subsets: Array
    leaf_starts: Ints
    leaf_columns: Array
    leaf_values: Floats
    gains: Floats

    @classmethod
    def constant(cls, value: Floats, gains: Floats) -> Self:
        """Return the tree of one leaf."""
        return cls(
            nodes=np.array([[0, ~0, 0]], np.int32),
            subsets=np.empty((0, RULE_BYTES), np.uint8),
            leaf_starts=np.array([0, len(value)]),
            leaf_columns=np.arange(len(value), dtype=np.int32),
            leaf_values=value,
            gains=gains,
        )

    @property
    def nbytes(self) -> int:
        """Its size in memory."""
        return sum(array.nbytes for array in vars(self).values())

    @property
    def split_on(self) -> Ints:
        """The feature of each split."""
        return self.nodes[self.nodes[:, 1] >= 0, 0]

    @property
    def features(self) -> set[int]:
        """The features that it uses."""
        return set(np.flatnonzero(np.bincount(self.split_on)).tolist())

    def meet(self, batches: Iterable[Columns]) -> Iterator[tuple[Tree, Columns]]:
        """Pair each batch of rows with itself, as a `PagedTree` does with its pages."""
        return ((self, batch) for batch in batches)

    def leaves(self, codes: Array) -> Array:
        """Return the leaf that each row ends in."""
        leaves = np.empty(len(codes), np.int32)
        rules = np.concatenate([THRESHOLD_RULES, self.subsets, _STAY])
        _descend(self.nodes, rules, codes, leaves, np.empty((3, _TILE + 8), np.int64))
        return leaves

    def vote(self, codes: Array, rows: Ints) -> Ballot:
        """Return the tree's prediction for some rows, under the given numbers."""
        leaves = self.leaves(codes)
        one_each = len(self.leaf_values) == len(self.leaf_starts) - 1
        if one_each:
            return Ballot(rows, self.leaf_columns.take(leaves), self.leaf_values.take(leaves))
        starts = self.leaf_starts.take(leaves)
        sizes = self.leaf_starts.take(leaves + 1) - starts
        entries = np.repeat(starts + sizes - np.cumsum(sizes), sizes)
        entries += np.arange(len(entries))
        return Ballot(
            np.repeat(rows, sizes), self.leaf_columns.take(entries), self.leaf_values.take(entries)
        )


@kernel(
    reads(types.int32, 2),
    reads(types.uint8, 2),
    reads(types.uint8, 2),
    writes(types.int32),
    writes(types.int64, 2),
)
def _descend(nodes: Array, rules: Array, codes: Array, leaves: Array, tile: Ints) -> None:
    """Take a tile of rows down one level at a time, so that their waits for memory overlap."""
    n_features, stay = codes.shape[1], len(rules) - 1
    node_at, rule_at, code_at, leaf_at, place, offset, position = pointers(
        (nodes, rules, codes, leaves, tile[0], tile[1], tile[2])
    )
    for first in range(0, len(codes), _TILE):
        n = min(_TILE, len(codes) - first)
        for i in range(n):
            place[i], offset[i], position[i] = 0, (first + i) * n_features, first + i
        while n:
            for _ in range(4):
                for i in range(n):
                    node = advance(node_at, 3 * place[i])
                    rule = min(node[1] & 0xFFFFFFFF, stay)
                    place[i] = node[2] + goes_right(rule_at, rule, code_at[offset[i] + node[0]])
            remaining = 0
            for i in range(n):
                rule = node_at[3 * place[i] + 1]
                leaf_at[position[i]] = ~rule
                place[remaining], offset[remaining] = place[i], offset[i]
                position[remaining] = position[i]
                remaining += rule >= 0
            n = remaining
