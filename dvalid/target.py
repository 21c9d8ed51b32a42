"""What is being predicted, as one pass over the labels finds it."""

from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from dvalid.arrays import Array, Floats, Ints
from dvalid.block import Block, Scan, positions_in
from dvalid.errors import InputError

MAX_CLASSES = 10_000


@dataclass(frozen=True, eq=False)
class Target:
    """The one list of classes that every fold is aligned to; None for regression."""

    classes: Array | None = None
    positive: int = -1  # With two classes, the position of the positive one.

    @property
    def n_classes(self) -> int:
        """How many classes there are; 0 for regression."""
        return 0 if self.classes is None else len(self.classes)

    def encode(self, y: Array) -> Array:
        """Return class numbers, or float64 targets of shape (rows, targets)."""
        if self.classes is None:
            values = np.asarray(y, np.float64)
            return values if values.ndim > 1 else values[:, None]
        codes = positions_in(self.classes, np.asarray(y).reshape(len(y)))
        if (codes < 0).any():
            raise InputError(
                f"The label {np.asarray(y)[codes < 0].tolist()[0]!r} is not one of the target's "
                f"classes, {self.classes[:10].tolist()}. A classifier must predict the labels "
                "that it was fitted on."
            )
        return codes

    def decode(self, values: Array) -> Array:
        """Undo `encode`."""
        if self.classes is None:
            return values[:, 0] if values.shape[1] == 1 else values
        return self.classes[values]


@dataclass(frozen=True, eq=False)
class Census:
    """Counts of the labelled rows. Memory follows the blocks, classes and groups, not the rows."""

    sizes: tuple[int, ...]  # Rows per block.
    labels: Array | None  # The distinct targets, sorted; None if not counted or too many.
    totals: Floats  # The weight of each label.
    example: Any  # One row of y, as an array of length one.
    weight: float
    heaviest: float
    mean: Floats  # The weighted mean of each target of a regressor; otherwise empty.
    group_sizes: pd.Series[int] | None  # In order of first appearance.
    # Where a row's copies form a group, they are not listed: this has the groups per block.
    distinct: tuple[int, ...] | None = None

    @property
    def n_rows(self) -> int:
        """How many rows have a target."""
        return sum(self.sizes)

    @property
    def starts(self) -> Ints:
        """How many rows come before each block, and then how many there are."""
        return np.cumsum([0, *self.sizes])

    @property
    def is_grouped(self) -> bool:
        """Whether some rows must stay together: those of a group, or the copies of a row."""
        return self.group_sizes is not None or self.distinct is not None

    @property
    def n_units(self) -> int:
        """How many groups there are, or else rows."""
        groups = self.group_sizes
        return sum(self.distinct or self.sizes) if groups is None else len(groups)

    @property
    def noun(self) -> str:
        """What messages call the units."""
        return "groups" if self.is_grouped else "rows"

    @classmethod
    def take(cls, scan: Scan, classifies: bool | None, copies: bool = False) -> Self:
        """Count and check the labels for a classifier, a regressor, or with None for neither.

        `copies` says that the groups are the row numbers.
        """
        census = scan(partial(cls._of, classifies=classifies, copies=copies), cls._combine)
        if not census.n_rows:
            raise InputError("No row has a target. Pass data with at least one labelled sample.")
        if census.weight <= 0:
            raise InputError("All weights are zero. Give some rows a positive weight.")
        if classifies and census.labels is None:
            raise InputError(
                f"The target has more than {MAX_CLASSES:,} classes, which is the limit. "
                "Use a regressor if it is a quantity, or merge the rare classes."
            )
        return census

    def target(self, pos_label: Any = None, also: Array | None = None) -> Target:
        """Return the target, with the classes of a fitted model if there is one."""
        if self.labels is None:
            return Target()
        classes = self.labels if also is None else _union(self.labels, also)
        if pos_label is None:
            return Target(classes)
        if pos_label not in classes.tolist():
            raise InputError(
                f"pos_label={pos_label!r} is not a class. Pass one of {classes[:10].tolist()}."
            )
        return Target(classes, classes.tolist().index(pos_label))

    @classmethod
    def _of(cls, block: Block, classifies: bool | None, copies: bool) -> Self:
        _check(block, classifies)
        y, weights = block.y, block.weights
        labels, totals = None, np.empty(0)
        if classifies or (
            classifies is None and y is not None and y.ndim == 1 and y.dtype.kind != "f"
        ):
            labels, totals = _count(y, weights)
        is_listed = block.groups is not None and not copies
        return cls(
            sizes=(len(block),),
            labels=labels,
            totals=totals,
            example=None if y is None else y[:1].copy(),
            weight=len(block) if weights is None else float(weights.sum()),
            heaviest=1.0 if weights is None else float(weights.max(initial=0)),
            mean=_mean(Target().encode(y), weights) if classifies is False else np.empty(0),
            group_sizes=pd.Series(block.groups).value_counts(sort=False) if is_listed else None,
            distinct=(int(first_copies(block).sum()),) if copies else None,
        )

    @classmethod
    def _combine(cls, parts: list[Self]) -> Self:
        filled = [part for part in parts if part.n_rows] or parts[:1]
        labels, totals, groups = None, np.empty(0), None
        if all(part.labels is not None for part in filled):
            labels, totals = _count(
                np.concatenate([part.labels for part in filled]),
                np.concatenate([part.totals for part in filled]),
            )
        if filled[0].group_sizes is not None:
            sizes: Any = [part.group_sizes for part in filled]
            groups = pd.concat(sizes).groupby(level=0, sort=False).sum()
        return cls(
            sizes=tuple(size for part in parts for size in part.sizes),
            labels=labels,
            totals=totals,
            example=filled[0].example,
            weight=sum(part.weight for part in parts),
            heaviest=max(part.heaviest for part in parts),
            mean=_mean(np.array([p.mean for p in filled]), np.array([p.weight for p in filled])),
            group_sizes=groups,
            distinct=tuple(n for part in parts for n in part.distinct or ()) or None,
        )


def first_copies(block: Block) -> Array:
    """Return which of a block's rows are not a copy of the one before."""
    return np.diff(block.rows, prepend=-1).astype(bool)


def _mean(values: Floats, weights: Floats | None) -> Floats:
    weights = np.ones(len(values)) if weights is None else weights
    if not weights.any():
        return np.zeros(values.shape[1])
    pivot = values[weights.argmax()]  # Measured from here, a large offset costs no digits.
    return np.asarray(pivot + np.average(values - pivot, axis=0, weights=weights))


def _count(y: Array, weights: Floats | None) -> tuple[Array | None, Floats]:
    codes, labels = pd.factorize(y)
    if len(labels) > MAX_CLASSES:
        return None, np.empty(0)
    try:
        order = np.argsort(labels)
    except TypeError:
        raise InputError(
            f"The labels mix types that cannot be sorted: {labels[:10].tolist()}. "
            "Convert them all to text or all to numbers."
        ) from None
    return labels[order].astype(y.dtype), np.bincount(codes, weights)[order].astype(float)


def _union(labels: Array, known: Array) -> Array:
    if (labels.dtype.kind in "biuf") != (known.dtype.kind in "biuf"):
        raise InputError(
            f"The data's labels, {labels[:10].tolist()}, are not of the same type as the model's "
            f"classes, {known[:10].tolist()}. Pass labels as the model was fitted on them."
        )
    return np.union1d(labels, known)


def _check(block: Block, classifies: bool | None) -> None:
    def refuse(bad: Array, values: Array, what: str, remedy: str) -> None:
        if bad.any():
            i = np.argwhere(bad)[0, 0]
            raise InputError(
                f"{what}: row {block.rows[i]} has {values[i : i + 1].tolist()[0]!r}. {remedy}"
            )

    y, weights = block.y, block.weights
    if weights is not None:
        bad = ~(np.isfinite(weights) & (weights >= 0))
        refuse(bad, weights, "Weights must be finite and not negative", "Use 0 to ignore a row.")
    if block.groups is not None:
        if block.groups.ndim != 1:
            raise InputError(f"The groups have the shape {block.groups.shape}. Pass one column.")
        refuse(pd.isna(block.groups), block.groups, "A group is missing", "Give each row a group.")
    if classifies is not None and y is None:
        raise InputError("The data has no target, and the model needs one. Pass y.")
    if classifies is None or not len(block):
        return
    if y.dtype.kind == "f":
        refuse(np.isinf(y), y, "The target is infinite", "Use NaN to leave a row out.")
    if classifies and y.ndim > 1:
        raise InputError(
            f"The target has {y.shape[1]} columns, but a classifier takes one. "
            "Pass one column of labels."
        )
    if classifies and y.dtype.kind == "f":
        what = "A classifier needs classes, but the target is continuous"
        refuse(y != np.floor(y), y, what, "Use a regressor, or turn the target into classes.")
    if not classifies and y.dtype.kind not in "biuf":
        what = "A regressor needs numbers, but the target is not numeric"
        numbers = [y.dtype == object and isinstance(value, Real) for value in y.flat]
        bad = ~np.reshape(numbers, y.shape)
        refuse(bad, y, what, "Use a classifier, or convert the target to numbers.")
