"""What one tree says about rows that it did not draw."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from dvalid.arrays import Floats, Ints
from dvalid.bag import Bag
from dvalid.block import take
from dvalid.disk import Columns
from dvalid.randomness import permute, random_key
from dvalid.trees.paged import PagedTree
from dvalid.trees.rules import N_BINS
from dvalid.trees.table import Rows, drawn
from dvalid.trees.tree import Tree
from dvalid.trees.votes import Ballot


def cast(tree: Tree | PagedTree, rows: Rows, bag: Bag | None) -> Iterator[Ballot]:
    """Yield the votes on the rows outside a bag, or without one on all rows."""

    def voters() -> Iterator[Columns]:
        for first, table, counts in drawn(rows, bag):
            own = np.flatnonzero(counts == 0)
            yield table.codes if bag is None else table.codes.take(own, axis=0), first + own

    for page, columns in tree.meet(voters()):
        yield page.vote(*columns)


def left_out(rows: Rows, bag: Bag) -> Iterator[Columns]:
    """Yield the codes, targets and weights of the rows outside a bag."""
    for _, table, counts in drawn(rows, bag):
        own = np.flatnonzero(counts == 0)
        yield [take(column, own) for column in table[:3]]


def rises(
    tree: Tree | PagedTree, rows: Iterable[Columns], n_features: int, n_classes: int, key: int
) -> Floats:
    """Return how much the error rises when each feature in turn is permuted among some rows.

    The rows are read many times. Without any weight among them, the rises are NaN.
    """
    counts, weight = np.zeros((n_features, N_BINS), np.int64), 0.0
    for codes, _, weights in rows:
        counts += [np.bincount(column, minlength=N_BINS) for column in codes.T]
        weight += len(codes) if weights is None else weights.sum()
    loss = partial(_loss, tree, n_classes)
    ends, before = np.cumsum(counts, axis=1), loss(rows)
    after = np.full(n_features, before)
    for f in tree.features:
        after[f] = loss(_permuted(rows, f, ends[f], random_key(key, "feature", f)))
    return np.asarray((after - before) / (weight or np.nan))


def _permuted(rows: Iterable[Columns], feature: int, ends: Ints, key: int) -> Iterator[Columns]:
    """A column of bytes, once sorted, is known from its counts; so no row needs any other."""
    first = 0
    for codes, *others in rows:
        ranks = permute(key, np.arange(first, first + len(codes)), int(ends[-1]))
        own = codes[:, feature].copy()
        codes[:, feature] = np.searchsorted(ends, ranks, "right")
        yield codes, *others
        codes[:, feature], first = own, first + len(codes)


def _loss(tree: Tree | PagedTree, n_classes: int, rows: Iterable[Columns]) -> float:
    total = 0.0
    for page, (codes, targets, weights) in tree.meet(rows):
        losses = page.vote(codes, np.arange(len(codes))).losses(targets, n_classes)
        total += losses.sum() if weights is None else (losses * weights).sum()
    return total
