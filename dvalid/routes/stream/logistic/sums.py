"""One Newton pass: the loss, gradient and curvature of many fits, summed over the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from dvalid.arrays import Array, Floats, Ints
from dvalid.block import Block
from dvalid.routes.stream.logistic.rows import as_numbers, counts, dense
from dvalid.splits.folds import Fold
from dvalid.target import Target

_LARGEST_EXPONENT = 700
_MOST_ROWS = 1024
_LEAST_ROWS = 32
_PRODUCTS = 128  # Pairs of features that are multiplied at a time.


@dataclass(frozen=True)
class Sums:
    """Weighted sums over rows, for each point. The features have a one appended."""

    loss: Floats  # (points,)
    gradient: Floats  # (points, scores, features)
    # Per pair of classes, the upper triangle of the sum of p·p'·x·xᵀ. All blocks of the Hessian
    # are sums of these, since the probabilities add up to one.
    curvature: Floats  # (curved points, pairs of classes, pairs of features)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Return the sums over all the parts' rows."""
        return cls(*(sum(own[1:], own[0]) for own in zip(*(vars(p).values() for p in parts))))  # noqa: B905


@dataclass(frozen=True)
class Points:
    """Where some fits that have the same classes want their sums."""

    folds: Ints  # For each point, its position in the list of folds.
    weights: Floats  # (points, scores, features); two classes have one score.
    class_weights: Floats  # (points, classes)
    n_curved: int  # The first so many need their curvature.
    classes: Ints  # Positions in the target's classes.
    origin: Floats  # What is subtracted from the features.
    tile_bytes: int  # About the most that the arrays of one tile of rows may take together.

    def zero(self) -> Sums:
        """Return the sums over no rows."""
        k, width = len(self.classes), self.weights.shape[2]
        pairs = (self.n_curved, k * (k - 1) // 2, width * (width + 1) // 2)
        return Sums(np.zeros(len(self.folds)), np.zeros(self.weights.shape), np.zeros(pairs))

    def add(
        self, sums: Sums, block: Block, folds: Sequence[Fold], target: Target, share: slice
    ) -> None:
        """Add a share of a block's tiles."""
        X, trained = as_numbers(block.X)[0], counts(folds, block)
        # A class that these folds lack has no training row here, so any code will do for it.
        codes = np.searchsorted(self.classes[:-1], target.encode(block.y))
        (n_points, n_scores, width), n_pairs = self.weights.shape, sums.curvature.shape[1]
        per_row = 8 * (n_points * (3 + 2 * n_scores + n_pairs) + 3 * width + _PRODUCTS)
        step = min(max(self.tile_bytes // per_row, _LEAST_ROWS), _MOST_ROWS)
        is_balanced = (self.class_weights == 1).all()
        for start in range(0, len(block), step)[share]:
            tile = slice(start, start + step)
            weights: Array = trained[:, tile] * (
                1.0 if block.weights is None else block.weights[tile]
            )
            weights = weights[self.folds]
            if not is_balanced:
                weights *= self.class_weights[:, codes[tile]]
            features = np.ones((width, weights.shape[1]))
            np.subtract(dense(X[tile]).T, self.origin[:, None], out=features[:-1])
            self._add_tile(sums, features, codes[tile], weights)

    def _add_tile(self, sums: Sums, features: Floats, codes: Ints, weights: Floats) -> None:
        n_points, n_scores, width = self.weights.shape
        scores = (self.weights.reshape(-1, width) @ features).reshape(n_points, n_scores, -1)
        link = _binary if n_scores == 1 else _multinomial
        loss, slopes, bends = link(scores, codes, weights, self.n_curved)
        sums.loss[...] += loss
        sums.gradient[...] += (slopes.reshape(-1, len(codes)) @ features.T).reshape(
            -1, n_scores, width
        )
        if self.n_curved:
            curvature = sums.curvature.reshape(-1, sums.curvature.shape[2])
            many = len(curvature) >= width / 3 and width <= 100
            (_by_products if many else _by_columns)(
                curvature, features, bends.reshape(-1, len(codes))
            )


def _binary(
    scores: Floats, codes: Ints, weights: Floats, n_curved: int
) -> tuple[Floats, Floats, Floats]:
    signs = 1.0 - 2 * codes
    against = np.multiply(scores[:, 0], signs, out=scores[:, 0])
    odds = np.minimum(against, _LARGEST_EXPONENT)
    total = np.exp(odds, out=odds) + 1
    losses = np.log(total)
    loss = np.einsum("ij,ij->i", np.maximum(losses, against, out=losses), weights)
    right = np.divide(1, total, out=total)
    wrong = np.multiply(np.multiply(odds, right, out=odds), weights, out=odds)
    right[:n_curved] *= wrong[:n_curved]
    return loss, np.multiply(wrong, signs, out=wrong), right[:n_curved]


def _multinomial(
    scores: Floats, codes: Ints, weights: Floats, n_curved: int
) -> tuple[Floats, Floats, Floats]:
    rows, k = np.arange(len(codes)), scores.shape[1]
    scores -= scores.max(axis=1, keepdims=True)
    own = scores[:, codes, rows]
    shares = np.exp(scores, out=scores)
    total = shares.sum(axis=1)
    loss = np.einsum("ij,ij->i", np.log(total) - own, weights)
    shares /= total[:, None]
    slopes = shares * weights[:, None]
    bends = np.empty((n_curved, k * (k - 1) // 2, len(codes)))
    for pair, (first, second) in enumerate(combinations(range(k), 2)):
        np.multiply(slopes[:n_curved, first], shares[:n_curved, second], out=bends[:, pair])
    slopes[:, codes, rows] -= weights
    return loss, slopes, bends


def _by_products(curvature: Floats, features: Floats, bends: Floats) -> None:
    """Multiply the features in pairs once, and weigh them for all fits in one matrix product."""
    width, n_rows = features.shape
    products = np.empty((_PRODUCTS + width, n_rows))
    done = filled = 0
    for first in range(width):
        np.multiply(
            features[first:], features[first], out=products[filled : filled + width - first]
        )
        filled += width - first
        if filled + width > len(products) or first == width - 1:
            curvature[:, done : done + filled] += bends @ products[:filled].T
            done, filled = done + filled, 0


def _by_columns(curvature: Floats, features: Floats, bends: Floats) -> None:
    """One symmetric product for each fit, which is faster for few fits or many features."""
    upper = np.flatnonzero(np.tri(len(features), dtype=bool).T)
    scaled = np.empty_like(features)
    for own, roots in zip(curvature, np.sqrt(bends), strict=True):
        if roots.any():
            np.multiply(features, roots, out=scaled)
            own += (scaled @ scaled.T).take(upper)
