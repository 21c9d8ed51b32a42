"""How the trees of a forest grow, and the workspace in which they do."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from dvalid.arrays import Array, Floats
from dvalid.trees.bins import Bins
from dvalid.trees.listing import UNLISTED, Listing, is_wide
from dvalid.trees.rules import FIRST_SUBSET, N_BINS, RULE_BYTES, THRESHOLD_RULES
from dvalid.trees.table import Table
from dvalid.trees.tree import Tree
from dvalid.trees.workspace import AHEAD, FIRST_SUM, FRAME, HISTOGRAM_CELLS, PAIR, Workspace


@dataclass(frozen=True)
class Growth:
    """The settings of the kernels."""

    bins: Bins
    classifies: bool
    default: Floats  # The prediction of a tree whose bag has no weight.
    class_weights: Floats | None  # At most 1.
    max_features: int
    min_leaf: int
    min_share: float  # Of the bag's weight, in a leaf.
    max_depth: int


class Sample(NamedTuple):
    """Rows, with how a tree counts them."""

    codes: Array
    targets: Floats
    counts: Array
    weights: Floats  # Of one draw. Without weights it has no columns, and costs nothing.

    @classmethod
    def of(cls, table: Table, counts: Array, growth: Growth) -> Sample:
        """Return the rows of a table, given the times that each was drawn."""
        weights = table.weights
        if growth.class_weights is not None:
            by_class = growth.class_weights[table.targets[:, 0].astype(np.intp)]
            weights = by_class if weights is None else by_class * weights
        column = np.empty((len(counts), 0)) if weights is None else weights[:, None]
        return cls(table.codes, table.targets, counts, column)


@dataclass(frozen=True)
class Bud:
    """A node that has yet to grow. All those of one tree share the two arrays."""

    key: int
    depth: int
    min_weight: Floats
    gains: Floats

    @classmethod
    def root(cls, growth: Growth, key: int) -> Self:
        """Return the start of a tree."""
        return cls(key >> 1, 0, np.array([growth.min_share]), np.zeros(len(growth.bins.edges)))


def allocate(
    sample: Sample,
    growth: Growth,
    bud: Bud,
    n_rows: int,
    cells: int = HISTOGRAM_CELLS,
    listing: Listing = UNLISTED,
) -> Workspace:
    """Allocate for the largest tree of `n_rows`. Pages that are never written cost nothing."""
    n_features, n_outputs = len(bud.gains), len(growth.default)
    width = (FIRST_SUM + n_outputs + 3) & -4
    one = N_BINS * width
    n_entries = max(n_rows * (1 if growth.classifies else n_outputs), n_outputs)
    n_rules = FIRST_SUBSET + (n_rows + 1 if growth.bins.categorical.any() else 0)
    rules = np.empty(n_rules * RULE_BYTES, np.uint8)
    rules[: THRESHOLD_RULES.size] = THRESHOLD_RULES.ravel()
    weighted = bool(sample.weights.shape[1])
    has_listing = bool(len(listing.starts))
    return Workspace(
        codes=read_only(sample.codes),
        targets=read_only(sample.targets),
        categorical=read_only(growth.bins.categorical.view(np.uint8)),
        centres=read_only(growth.bins.centres),
        n_features=n_features,
        n_outputs=n_outputs,
        classifies=growth.classifies,
        weighted=weighted,
        counts_apart=weighted and growth.min_leaf > 1,
        max_features=growth.max_features,
        min_leaf=growth.min_leaf,
        min_weight=bud.min_weight,
        max_depth=growth.max_depth,
        is_wide=is_wide(growth.bins),
        zeros=read_only(growth.bins.zeros()),
        has_listing=has_listing,
        starts=read_only(listing.starts),
        listed=read_only(listing.rows),
        places=np.full(len(sample.counts) * has_listing, -1, np.int32),
        rows=np.empty(2 * (n_rows + AHEAD), np.int64),
        pairs=np.empty(4 * (n_rows + AHEAD)),
        spare=n_rows + AHEAD,
        stack=np.empty(FRAME * 64, np.int64),
        features=np.arange(n_features),
        swaps=np.empty(n_features, np.int64),
        histograms=_aligned_zeros(max(min(cells, growth.max_features * one), one)),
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
        gains=bud.gains,
        used=np.array([1, FIRST_SUBSET, 0]),
    )


def harvest(w: Workspace) -> Tree:
    """Return a copy of what the kernels have written."""
    n_nodes, n_rules, n_leaves = w.used
    n_entries = w.leaf_starts[n_leaves]
    return Tree(
        nodes=w.nodes[: 3 * n_nodes].reshape(-1, 3).copy(),
        subsets=w.rules.reshape(-1, RULE_BYTES)[FIRST_SUBSET:n_rules].copy(),
        leaf_starts=w.leaf_starts[: n_leaves + 1].copy(),
        leaf_columns=w.leaf_columns[:n_entries].copy(),
        leaf_values=w.leaf_values[:n_entries].copy(),
        gains=w.gains,
    )


def read_only(array: Array) -> Array:
    """Return a view of the type that a workspace declares."""
    view = array.view()
    view.flags.writeable = False
    return view


def _aligned_zeros(size: int) -> Floats:
    """Zeros that start on a cache line, so that no four lanes straddle two."""
    padded = np.zeros(size + 8)
    return padded[-padded.ctypes.data % 64 // 8 :]
