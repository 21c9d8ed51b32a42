"""Find a node's best split from histograms of its rows.

Gini impurity is the variance of the class indicators, so one criterion serves all targets: with
weight W and sums S in the node, and w and s on the left, the gain is |sW - Sw|^2 / (w (W - w) W).
"""

from dvalid.native.compiling import ZERO, inlined, pasted
from dvalid.native.lanes import lane, lanes, load, store
from dvalid.native.machine import Pointer, advance
from dvalid.trees.histogram import Node, fill, occupied
from dvalid.trees.listing import derive_zeros, mark_zeros, not_zero
from dvalid.trees.rules import MISSING, MISSING_LEFT, N_BINS, RULE_BYTES, flip
from dvalid.trees.workspace import FIRST_SUM, HISTOGRAM_CELLS, PAIR, ROW, Workspace

type Best = tuple[int, int, float]
"""The best split so far: its feature, its pending rule, and the bar that another must clear."""

NOTHING = ZERO - 1, ZERO, -1.0

_MARGIN = 1 + 1e-10
"""A later split must win by this factor, so that rounding does not break ties."""


@pasted
def best_split(w: Workspace, node: Node, key: int) -> tuple[int, int, float]:
    """Return (feature, rule, gain), with feature -1 if the node cannot be split.

    Features are drawn by the node's key, and more are drawn while none gives a split. Equal gains
    go to the first drawn; when all are searched, that is the lowest.
    """
    per_sweep = 1 if w.has_listing else max(1, HISTOGRAM_CELLS // (N_BINS * node.width))
    best = NOTHING
    drawn = ZERO
    while best[0] < 0 and drawn < w.n_features:
        first, drawn = drawn, min(drawn + w.max_features, w.n_features)
        key = draw(w, first, drawn, key)
        while first < drawn:
            size, feature = min(per_sweep, drawn - first), w.features[first]
            part, is_rare = not_zero(w, node, feature) if w.has_listing else (node, False)
            if part.start < part.stop:  # Else the feature is all zeros here.
                fill(w, part, advance(w.features, first), size)
                if is_rare:
                    mark_zeros(w, part, feature)
                best = search_sweep(w, part, first, size, best)
            first += size
    for i in range(drawn - 1, -1, -1):
        _swap(w.features, i, w.swaps[i])
    return with_gain(node, best)


@pasted
def search_sweep(w: Workspace, node: Node, first: int, size: int, best: Best) -> Best:
    """Search the filled histograms of `size` drawn features, for a split that beats the best."""
    feature, rule, bar = best
    for slot in range(size):
        candidate = w.features[first + slot]
        found, bar = _search_feature(w, node, candidate, slot, bar)
        if found >= 0:
            feature, rule = candidate, found
    return feature, rule, bar


@inlined
def with_gain(node: Node, best: Best) -> tuple[int, int, float]:
    """Return the winner's feature, rule and gain."""
    return best[0], best[1], best[2] / _MARGIN / node.weight


@inlined
def _swap(items: Pointer, i: int, j: int) -> None:
    items[i], items[j] = items[j], items[i]


@inlined
def draw(w: Workspace, first: int, stop: int, key: int) -> int:
    """Continue a Fisher-Yates shuffle of the features."""
    for i in range(first, stop):
        key = key * 6364136223846793005 + 1442695040888963407
        choices = w.n_features - i if w.max_features < w.n_features else 0
        w.swaps[i] = i + ((((key >> 32) & ROW) * choices) >> 32)
        _swap(w.features, i, w.swaps[i])
    return key


@pasted
def _search_feature(
    w: Workspace, node: Node, feature: int, slot: int, bar: float
) -> tuple[int, float]:
    """Return (rule, new bar), with rule -1 if no split clears the bar. Clears the histogram."""
    histogram = advance(w.histograms, slot * N_BINS * node.width)
    order = advance(w.order, 1)
    n = occupied(w, node, slot, order)
    if w.is_wide:
        derive_zeros(w, node, feature, histogram, order, n)
    is_category = w.categorical[feature] != 0
    has_missing = order[n - 1] == MISSING and not is_category
    if is_category:
        _sort_by_mean(w, node, histogram, order, n)
    rule = -1
    for attempt in range(2 if has_missing else 1):
        if attempt:
            order = w.order
            order[0] = MISSING
        clears = attempt == 1 or not has_missing
        if node.width == PAIR:
            last, left, bar = _scan_pairs(w, node, histogram, order, n, bar, clears)
        else:
            last, left, bar = _scan_wide(w, node, histogram, order, n, bar, clears)
        if last >= 0:
            heavier_left = 2 * left >= node.weight
            if is_category:
                rule = _subset(w, order, n, last, heavier_left)
            else:
                missing_left = attempt == 1 if has_missing else heavier_left
                rule = _pending(order[last], order[last + 1], missing_left)
    return rule, bar


@inlined
def _sort_by_mean(w: Workspace, node: Node, histogram: Pointer, order: Pointer, n: int) -> None:
    """Order categories by mean target, so that the best subset is a prefix.

    That is exact for one target or two classes. Otherwise the node's first row's class, or the
    first target, sets the order.
    """
    column = 1
    if node.width != PAIR:
        column = w.slots[int(node.pivot)] if w.classifies else FIRST_SUM
    for i in range(n):
        w.means[i] = histogram[order[i] * node.width + column] / histogram[order[i] * node.width]
    gap = 40
    while gap:  # A Shell sort, which needs no memory.
        for i in range(gap, n):
            mean, code, j = w.means[i], order[i], i
            while j >= gap and w.means[j - gap] > mean:
                w.means[j], order[j] = w.means[j - gap], order[j - gap]
                j -= gap
            w.means[j], order[j] = mean, code
        gap //= 3


@inlined
def _scan_pairs(
    w: Workspace, node: Node, histogram: Pointer, order: Pointer, n: int, bar: float, clears: bool
) -> tuple[int, float, float]:
    """Return (last position on the left or -1, weight on the left, new bar)."""
    least = max(1e-300 if w.weighted else float(w.min_leaf), w.min_weight[0])
    sums = zero = lanes((0.0, 0.0))
    emptied = histogram if clears else w.means
    last, best_left = -1, 0.0
    for i in range(n - 1):
        sums = sums + load(histogram, order[i] * PAIR, 2)
        store(emptied, order[i] * PAIR, zero)
        left = lane(sums, 0)
        right = node.weight - left
        difference = lane(sums, 1) * node.weight - node.total * left
        if difference * difference > bar * (left * right) and min(left, right) >= least:
            last, best_left = i, left
            bar = difference * difference / (left * right) * _MARGIN
    store(emptied, order[n - 1] * PAIR, zero)
    return last, best_left, bar


@inlined
def _scan_wide(
    w: Workspace, node: Node, histogram: Pointer, order: Pointer, n: int, bar: float, clears: bool
) -> tuple[int, float, float]:
    """The same for wide cells, four lanes at a time."""
    width, weight = node.width, node.weight
    head = zero = lanes((0.0, 0.0, 0.0, 0.0))
    # The first two lanes are the weight and the count, which must add nothing to the gain.
    head_scale, scale = lanes((0.0, 0.0, weight, weight)), lanes((weight, weight, weight, weight))
    for k in range(4, width, 4):
        store(w.left, k, zero)
    last, best_left = -1, 0.0
    for i in range(n):
        cell = advance(histogram, order[i] * width)
        emptied = cell if clears else advance(w.left, width)
        head = head + load(cell, 0, 4)
        store(emptied, 0, zero)
        left, count = lane(head, 0), lane(head, 1)
        lefts = lanes((left, left, left, left))
        difference = head * head_scale - load(w.totals, 0, 4) * lefts
        squares = difference * difference
        for k in range(4, width, 4):
            sums = load(w.left, k, 4) + load(cell, k, 4)
            store(w.left, k, sums)
            store(emptied, k, zero)
            difference = sums * scale - load(w.totals, k, 4) * lefts
            squares = squares + difference * difference
        square = (lane(squares, 0) + lane(squares, 2)) + (lane(squares, 1) + lane(squares, 3))
        product = left * (weight - left)
        if (
            square > bar * product
            and product > 0
            and min(left, weight - left) >= w.min_weight[0]
            and i < n - 1
            and (w.min_leaf == 1 or min(count, node.draws - count) >= w.min_leaf)
        ):
            last, best_left, bar = i, left, square / product * _MARGIN
    return last, best_left, bar


@inlined
def _subset(w: Workspace, order: Pointer, n: int, last: int, heavier_left: bool) -> int:
    """Write a category rule to the next free place. Unseen categories go to the heavier side."""
    rule = w.used[1]
    for i in range(RULE_BYTES):
        w.rules[rule * RULE_BYTES + i] = 0 if heavier_left else 255
    for i in range(last + 1, n) if heavier_left else range(last + 1):
        flip(w.rules, rule, order[i])
    return _SUBSET


_SUBSET = 1 << 20


@inlined
def _pending(low: int, high: int, missing_left: bool) -> int:
    """Note a threshold between two bins. Most are soon beaten, so `settle` places it later."""
    return low | high << 8 | int(missing_left) << 16


@inlined
def settle(w: Workspace, feature: int, pending: int) -> int:
    """Return the rule of a node's winning split. A threshold lies midway between its two bins."""
    if pending == _SUBSET:
        w.used[1] += 1
        return w.used[1] - 1  # type: ignore[no-any-return]
    low, high = pending & 255, (pending >> 8) & 255
    if low == MISSING or high == MISSING:
        return MISSING - 1
    centres = advance(w.centres, feature * N_BINS)
    middle = centres[low] / 2 + centres[high] / 2
    span = high - low
    while span > 1:
        low += (span >> 1) * (centres[low + (span >> 1)] <= middle)
        span -= span >> 1
    return low + MISSING_LEFT * (pending >> 16)
