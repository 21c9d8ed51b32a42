"""The sums of features beside many targets, of whose products with each other no fit has need."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dvalid.arrays import Floats
from dvalid.routes.moments.factors import divided, factor, tremor
from dvalid.routes.moments.sums import Form, Frame, Moments


@dataclass(frozen=True, kw_only=True)
class Tall(Form):
    """Keeps the products of the features with all columns. Its frame turns only the features."""

    n_features: int

    def refined(self, whole: Moments) -> Self:
        p = self.n_features
        features = replace(whole, squares=whole.squares[:p], scatter=whole.scatter[:, :p])
        return replace(self, frame=Frame.of(features))

    def sums(self, rows: Floats) -> tuple[Floats, Floats]:
        p, scatter = self.n_features, np.empty((self.n_features, rows.shape[1]))
        X = rows[:, :p] @ self.frame.into if self.frame else rows[:, :p]
        np.matmul(X.T, X, out=scatter[:, :p])
        np.matmul(X.T, rows[:, p:], out=scatter[:, p:])
        return np.einsum("ij,ij->j", rows, rows), scatter

    def root(self, moments: Moments, shaken: bool) -> Floats:
        """Return the first rows of Cholesky's factor, and one for the targets' remaining spread."""
        p, squares = self.n_features, moments.squares
        own, root = factor(moments.scatter[:, :p], shaken), np.zeros((p + 1, len(squares)))
        targets = divided(own, moments.scatter[:, p:], transposed=True)
        root[:p, :p] = self.unframed(own, squares[:p], shaken)
        root[:p, p:] = targets + tremor(targets, np.sqrt(squares[p:])) if shaken else targets
        root[p, p:] = np.sqrt(np.maximum(squares[p:] - np.einsum("ij,ij->j", targets, targets), 0))
        return root


@dataclass(frozen=True, kw_only=True)
class Wide(Form):
    """Keeps the centred rows themselves, where they are hardly more than the features."""

    is_quick: bool  # Whether solvers may work on the rows' products, and lose what those lose.

    @property
    def is_precise(self) -> bool:
        return not self.is_quick

    def refined(self, whole: Moments) -> Self | None:
        return replace(self, is_quick=False) if self.is_quick else None

    def sums(self, rows: Floats) -> tuple[Floats, Floats]:
        return np.einsum("ij,ij->j", rows, rows), rows

    def total(self, scatter: Floats, others: Sequence[Floats]) -> Floats:
        return np.concatenate([*others, scatter])

    def root(self, moments: Moments, shaken: bool) -> Floats:
        rows = moments.scatter
        return rows + tremor(rows, 4 * np.sqrt(moments.squares)) if shaken else rows
