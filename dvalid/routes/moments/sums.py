"""Centred sums of rows, which merge without cancellation."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dvalid.arrays import Floats
from dvalid.routes.moments.factors import factor, tremor

PLAIN = -1
"""In a summary, the key of all rows without their weights."""

_MOST_CANCELLED = 32  # A subtraction may cost five bits.
_LARGEST = 1e280


@dataclass(frozen=True)
class Frame:
    """Axes along which the columns are nearly uncorrelated.

    Cross-products lose the directions in which collinear columns hardly vary. Along these axes
    each such direction is a column of its own, and their Cholesky factor is as good as a QR factor.
    """

    into: Floats
    back: Floats

    @classmethod
    def of(cls, moments: Moments) -> Self:
        """Return the principal axes of the standardised columns."""
        scale = np.sqrt(np.where(moments.squares > 0, moments.squares, 1))
        _, axes = np.linalg.eigh(moments.scatter / scale / scale[:, None])
        return cls(axes / scale[:, None], axes.T * scale)


@dataclass(frozen=True)
class Form:
    """Which sums are kept."""

    diagonal: bool  # Without products of different columns.
    plain: bool  # Also without the weights.
    pooled: bool = False  # With one scatter for all classes.
    frame: Frame | None = None
    n_sets: int = 1  # Of targets, side by side, each of which is fitted on its own.

    @property
    def is_precise(self) -> bool:
        """Whether its factors hold directions that cross-products would lose."""
        return self.frame is not None

    def refined(self, whole: Moments) -> Self | None:
        """Return the form for a second, more exact pass, given the sums of the first."""
        return replace(self, frame=Frame.of(whole))

    def sums(self, rows: Floats) -> tuple[Floats, Floats]:
        """Return the sums of squares, and the cross-products."""
        if self.diagonal or self.frame:
            squares = np.einsum("ij,ij->j", rows, rows)
            rows = rows @ self.frame.into if self.frame else rows[:0, :0]
            return squares, rows.T @ rows
        # For one row, NumPy's product is far slower than its broadcast.
        scatter = rows.T @ rows if len(rows) > 1 else rows.T * rows
        return scatter.diagonal().copy(), scatter

    def total(self, scatter: Floats, others: Sequence[Floats]) -> Floats:
        """Add cross-products to the first, which may be overwritten."""
        for other in others:
            scatter += other
        return scatter

    def joined(self, gaps: Floats, parts: Sequence[Moments]) -> tuple[Floats, Floats]:
        """Return the `sums` of several parts' rows, given the weighted gaps between their means."""
        squares, scatter = self.sums(gaps)
        for part in parts:
            squares += part.squares
        return squares, self.total(scatter, [part.scatter for part in parts])

    def root(self, moments: Moments, shaken: bool) -> Floats:
        """Return a few rows with the same scatter, or if `shaken` the same but for rounding."""
        if self.diagonal or moments.count == 1:
            return np.sqrt(moments.squares)[None]
        return self.unframed(factor(moments.scatter, shaken), moments.squares, shaken)

    def unframed(self, root: Floats, squares: Floats, shaken: bool) -> Floats:
        """Return a factor along the columns' own axes."""
        if not self.frame:
            return root
        sizes = np.linalg.norm(root, axis=0) @ np.abs(self.frame.back)
        root = root @ self.frame.back
        if shaken:
            root += tremor(root, sizes)
        root *= squares > 0
        return root


@dataclass(frozen=True)
class Moments:
    """The weighted mean and scatter of some rows: the features, then a regressor's targets.

    The mean is `origin + shift`, and the origin is one of the rows. So a large offset costs no
    digits, and a constant column has sums of exactly zero.
    """

    count: int
    weight: float
    origin: Floats
    shift: Floats
    squares: Floats
    scatter: Floats  # In the form's frame, if it has one.

    @classmethod
    def of(cls, rows: Floats, origin: Floats, weights: Floats | None, form: Form) -> Self:
        """Sum rows that are measured from the heaviest of them, and overwrite them."""
        count = len(rows)
        weight = count if weights is None else float(weights.sum())
        shift = (np.ones(count) if weights is None else weights) @ rows / (weight or 1)
        rows -= shift
        if weights is not None:
            rows *= np.sqrt(weights)[:, None]
        return cls(count, weight, origin, shift, *form.sums(rows))

    @classmethod
    def merge(cls, parts: Sequence[Self], form: Form) -> Self:
        """Return the moments of all the parts' rows."""
        if len(parts) == 1:
            return parts[0]
        weights = np.array([part.weight for part in parts], float)
        origin, weight = parts[int(weights.argmax())].origin, float(weights.sum())
        shift, gaps = centred(np.array([part.mean_from(origin) for part in parts]), weights)
        count = sum(part.count for part in parts)
        return cls(count, weight, origin, shift, *form.joined(gaps, parts))

    def whole(self, form: Form) -> Moments:
        """Return the moments about the mean of all its rows."""
        return self

    @property
    def is_in_range(self) -> bool:
        """Whether the squares are far from overflow and, unless of a constant, from underflow."""
        is_lost = (self.squares < 1 / _LARGEST) & (self.shift != 0)
        return bool((self.squares < _LARGEST).all() and not is_lost.any())

    def mean_from(self, origin: Floats) -> Floats:
        """Return the mean, measured from some point."""
        return self.origin - origin + self.shift

    def without(self, row: Floats, weight: float, form: Form) -> Self | None:
        """Take one row out. Return None if it counts for so much that digits would be lost."""
        rest = self.weight - weight
        if rest * _MOST_CANCELLED <= self.weight:
            return None
        gap = row - self.origin - self.shift
        squares, scatter = form.sums(gap[None] * np.sqrt(weight * self.weight / rest))
        squares, scatter = self.squares - squares, self.scatter - scatter
        pairs = (squares, self.squares), (scatter.diagonal(), self.scatter.diagonal())
        if any((after * _MOST_CANCELLED < before).any() for after, before in pairs):
            return None
        shift = self.shift - gap * (weight / rest)
        return replace(
            self, count=self.count - 1, weight=rest, shift=shift, squares=squares, scatter=scatter
        )


def centred(means: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the mean of some means, and rows with the scatter between them."""
    mean = weights @ means / (weights.sum() or 1)
    return mean, (means - mean) * np.sqrt(weights)[:, None]


type Summary = dict[int, Moments]
"""Moments by class number, or under 0 for regression or if pooled; and perhaps under `PLAIN`."""


def combine(summaries: Iterable[Summary], form: Form) -> Summary:
    """Return the summary of all the summaries' rows."""
    parts: dict[int, list[Moments]] = {}
    for summary in summaries:
        for key, moments in summary.items():
            parts.setdefault(key, []).append(moments)
    return {key: parts[key][0].merge(parts[key], form) for key in sorted(parts)}


def each_left_out(cells: Sequence[Summary], outside: Summary, form: Form) -> Iterator[Summary]:
    """Yield, for each cell, the others with the rows outside. Halving avoids all subtraction."""
    if len(cells) == 1:
        yield outside
        return
    first, second = cells[: len(cells) // 2], cells[len(cells) // 2 :]
    yield from each_left_out(first, combine([outside, *second], form), form)
    yield from each_left_out(second, combine([outside, *first], form), form)


def is_finite(summary: Summary) -> bool:
    """Return whether the rows were free of NaN and infinity."""
    return all(np.isfinite(moments.shift).all() for moments in summary.values())
