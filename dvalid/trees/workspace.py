"""Everything that growing one tree reads and writes, allocated before the kernel starts."""

from typing import Annotated, Any, NamedTuple, get_type_hints

from numba import types

from dvalid.native.compiling import reads, writes

ROW = 0xFFFFFFFF

AHEAD = 24
"""How many rows ahead to prefetch."""

FRAME = 5
"""A node that waits on the stack is (number, start, stop, depth, key)."""

PAIR = 2
"""The width of a histogram cell that holds (weight, weighted target)."""

FIRST_SUM = 2
"""A wider cell holds (weight, count, one sum per class or target), padded to fours."""

HISTOGRAM_CELLS = 16_384
"""Floats of histogram that one sweep of a node's rows fills; more would leave the cache."""

_Int = Annotated[int, types.int64]
_Flag = Annotated[bool, types.boolean]
_Bytes = Annotated[Any, writes(types.uint8)]
_Ints32 = Annotated[Any, writes(types.int32)]
_Ints = Annotated[Any, writes(types.int64)]
_Floats = Annotated[Any, writes(types.float64)]


class Workspace(NamedTuple):
    """Arrays in Python, raw pointers inside a kernel."""

    codes: Annotated[Any, reads(types.uint8, 2)]  # The binned features, row-major.
    targets: Annotated[Any, reads(types.float64, 2)]  # Per row, its class or its targets.
    categorical: Annotated[Any, reads(types.uint8)]
    centres: Annotated[Any, reads(types.float64, 2)]  # The value that each bin stands for.
    n_features: _Int
    n_outputs: _Int  # Classes, or targets.
    classifies: _Flag
    weighted: _Flag
    counts_apart: _Flag  # Leaf sizes matter and weights hide them, so cells need the count lane.
    max_features: _Int
    min_leaf: _Int
    min_weight: _Floats  # Of a leaf: one number, a share until the root is weighed.
    max_depth: _Int
    is_wide: _Flag
    zeros: Annotated[Any, reads(types.uint8)]  # Each feature's bin of zero.
    has_listing: _Flag  # The next two are a `Listing`.
    starts: Annotated[Any, reads(types.int64)]
    listed: Annotated[Any, reads(types.int32)]
    places: _Ints32  # With a listing, where each row of the table is in `rows`, or -1.
    # A node is a range of the next two, always in row order, so its sums always round alike.
    rows: _Ints  # The row in the low 32 bits and the times drawn in the high 32.
    pairs: _Floats  # (weight times the times drawn, class or first target).
    spare: _Int  # Where the second halves of `rows` and `pairs`, which are scratch, begin.
    stack: _Ints
    features: _Ints  # The identity permutation between nodes.
    swaps: _Ints
    histograms: _Floats  # All zero between nodes, as is `seen`.
    seen: _Bytes  # Per feature and bin, 255 if occupied.
    order: _Ints32  # A feature's occupied bins, in the order of the scan.
    means: _Floats
    totals: _Floats  # The node's own wide cell.
    left: _Floats
    pivots: _Floats  # Subtracted from targets, so that a large offset costs no precision.
    class_weights: _Floats  # All zero between nodes.
    present: _Ints  # The node's classes.
    slots: _Ints  # Each present class's lane.
    # The tree, as `Tree` describes it.
    nodes: _Ints32
    rules: _Bytes
    leaf_starts: _Ints
    leaf_columns: _Ints32
    leaf_values: _Floats
    gains: _Floats
    used: _Ints  # How many nodes, rules and leaves are written.


WORKSPACE = types.NamedTuple(
    [hint.__metadata__[0] for hint in get_type_hints(Workspace, include_extras=True).values()],
    Workspace,
)
