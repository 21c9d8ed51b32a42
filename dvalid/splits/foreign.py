"""Folds from scikit-learn's splitters and from lists of index pairs.

These are index arrays, so unlike dvalid's own splits they take memory in proportion to the rows.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn import model_selection

from dvalid.arrays import Ints
from dvalid.block import Block
from dvalid.errors import InputError
from dvalid.fingerprint import fingerprint
from dvalid.splits.folds import Split


@dataclass(frozen=True)
class ListedFold:
    """A fold given by the source's row numbers, sorted."""

    train: Ints | None  # None stands for all rows that are not tested.
    test: Ints
    sizes: tuple[int, int]
    repeat: int
    order: Ints | None

    def divide(self, block: Block) -> tuple[Ints, Ints]:
        """Return the positions of a block's training rows and of its test rows."""
        test = _positions(block, self.test)
        if self.train is None:
            return np.delete(np.arange(len(block)), test), test
        return _positions(block, self.train), test


def _positions(block: Block, rows: Ints) -> Ints:
    if not len(block):
        return rows[:0]
    first, stop = np.searchsorted(rows, [block.rows[0], block.rows[-1] + 1])
    own = rows[first:stop]
    positions = np.searchsorted(block.rows, own)
    if np.diff(block.rows).all():
        return positions
    # In a bootstrap sample a number stands for several rows, and each mention takes the next.
    mentions = np.arange(len(own)) - np.searchsorted(own, own)
    return np.minimum(positions + mentions, np.searchsorted(block.rows, own, "right") - 1)


def check_splits(cv: Any) -> None:
    """Refuse what is neither a splitter nor a list of folds."""
    if isinstance(cv, str | type) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise InputError(
            f"cv={cv!r} is not a way to split. Pass a number of folds, a splitter such as "
            "KFold(5), or a list of (training rows, test rows)."
        )


def foreign_split(cv: Any, labels: Block, features: Any) -> Split:
    """Return the folds that `cv` gives for all of a dataset's labels, missing ones included.

    A splitter sees only the labelled rows. Listed indices count all rows, as their author did.
    """
    check_splits(cv)
    labelled = labels.labelled()
    ranks = np.full(len(labels), -1)
    ranks[_positions(labels, labelled.rows)] = np.arange(len(labelled))
    if isinstance(cv, model_selection.PredefinedSplit):
        cv = cv.split()
    elif hasattr(cv, "split"):
        cv, ranks = _ask(cv, labelled, features), np.arange(len(labelled))
    return _listed(cv, ranks, labelled)


def takes_groups(splitter: Any) -> bool:
    """Return whether a splitter has a use for groups. Those that have none warn when given them."""
    if not hasattr(splitter, "get_metadata_routing"):
        return True
    own = type(splitter).__module__.startswith("sklearn.")
    return not own or bool(splitter.get_metadata_routing().consumes("split", ["groups"]))


def _ask(splitter: Any, labelled: Block, features: Any) -> Iterable[Any]:
    try:
        yield from splitter.split(
            features, labelled.y, labelled.groups if takes_groups(splitter) else None
        )
    except ValueError as error:
        raise InputError(
            f"cv={splitter!r} cannot split this data: {error} "
            "Change its settings, or use dvalid's KFold."
        ) from error


def _listed(pairs: Iterable[Any], ranks: Ints, labelled: Block) -> Split:
    n = len(labelled)
    groups = None if labelled.groups is None else pd.factorize(labelled.groups)[0]
    folds: list[ListedFold] = []
    digest, repeat, tested = "", 0, np.zeros(n, bool)
    is_plain = True  # No fold names a row twice.
    for number, pair in enumerate(pairs):
        train, test = _sides(pair, ranks, number)
        if groups is not None and (cut := np.isin(groups[test], groups[train])).any():
            raise InputError(
                f"Fold {number} of cv has the group {labelled.groups[test][cut].tolist()[0]!r} in "
                "both its training and its test rows. Use a splitter that keeps groups whole, "
                "such as dvalid's KFold."
            )
        if tested[test].any():
            repeat, tested = repeat + 1, np.zeros(n, bool)
        tested[test] = True
        is_plain = is_plain and bool(np.bincount(np.concatenate([train, test])).max() == 1)
        digest = fingerprint(digest, train, test)
        folds.append(_fold(train, np.sort(test), repeat, labelled.rows))
    if not folds:
        raise InputError(
            "cv gave no folds. If it is a generator that was used before, pass a list."
        )
    return Split(folds, digest, has_interval=is_plain and (len(folds) == 1 or _cover(folds, n)))


def _cover(folds: list[ListedFold], n_rows: int) -> bool:
    """Return whether each repeat tests as many rows as there are, and each fold uses as many."""
    tested = np.bincount([fold.repeat for fold in folds], [fold.sizes[1] for fold in folds])
    return bool((tested == n_rows).all()) and all(sum(fold.sizes) == n_rows for fold in folds)


def _fold(train: Ints, test: Ints, repeat: int, rows: Ints) -> ListedFold:
    fold = ListedFold(None, rows[test], (len(train), len(test)), repeat, None)
    if np.array_equal(train, np.delete(np.arange(len(rows)), test)):
        return fold
    rising = np.argsort(train, kind="stable")
    order = np.argsort(rising) if (np.diff(train) < 0).any() else None
    return replace(fold, train=rows[train[rising]], order=order)


def _sides(pair: Any, ranks: Ints, number: int) -> list[Ints]:
    try:
        train, test = pair
        sides = [
            ranks[side] if np.size(side) else ranks[:0]
            for side in map(np.atleast_1d, (train, test))
        ]
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            f"Fold {number} of cv is not a pair of row numbers below {len(ranks)} ({error}). "
            "Pass (training rows, test rows) for each fold."
        ) from None
    sides = [side[side >= 0] for side in sides]
    if not all(map(len, sides)):
        raise InputError(
            f"Fold {number} of cv has no training or no test rows. Leave that fold out."
        )
    return sides
