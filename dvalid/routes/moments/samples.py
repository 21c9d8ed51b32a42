"""A training set as the solvers see it: a few rows with the same moments."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from dvalid.arrays import Array, Floats, Ints
from dvalid.routes.moments.pooled import Pooled
from dvalid.routes.moments.sums import PLAIN, Form, Moments, Summary, centred


@dataclass(frozen=True)
class Cloud:
    """Rows, as their mean and a factor of their scatter, `root.T @ root`."""

    count: int
    weight: float
    mean: Floats
    root: Floats

    @classmethod
    def of(cls, moments: Moments, origin: Floats, form: Form, shaken: bool = False) -> Self:
        """Factor moments. If `shaken`, first move them by a few times their rounding error."""
        root = form.root(moments, shaken)
        return cls(moments.count, moments.weight, moments.mean_from(origin), root)

    @classmethod
    def pool(cls, count: int, weights: Floats, means: Floats, within: Floats) -> Self:
        """Return several classes as one, given a factor of the scatter within them."""
        pivot = means[weights.argmax()]
        shift, between = centred(means - pivot, weights)
        return cls(count, weights.sum(), pivot + shift, np.concatenate([within, between]))

    @cached_property
    def variances(self) -> Floats:
        """Each column's, over the total weight."""
        return np.einsum("ij,ij->j", self.root, self.root) / (self.weight or 1)  # type: ignore[no-any-return]


def times(values: Floats, mapping: Floats) -> Floats:
    """Multiply rows by a matrix, or by a diagonal one that is given as a vector."""
    return values * mapping if mapping.ndim == 1 else values @ mapping


def spectrum(root: Floats) -> tuple[Floats, Floats]:
    """Return one singular value for each column, largest first, and their axes as rows."""
    n_rows, n_columns = root.shape
    if n_rows > 2 * n_columns:
        root = np.asarray(np.linalg.qr(root, mode="r"))
    _, values, axes = np.linalg.svd(root, full_matrices=n_rows < n_columns)
    return np.concatenate([values, np.zeros(n_columns - len(values))]), axes


@dataclass(frozen=True, eq=False)
class Sample:
    """A training set after some steps. Columns are the features, then a regressor's targets.

    Means are measured from one row of the data, which the steps have taken to `offset`.
    """

    classes: Ints  # Those that have rows.
    counts: Ints
    weights: Floats
    means: Floats
    roots: tuple[Floats, ...]  # Of each class's scatter; or if they are pooled, of the sum.
    unweighted: Cloud | None
    labels: Array | None  # Of those classes; None for regression.
    offset: Floats
    n_features: int
    is_precise: bool  # Whether the roots hold directions that cross-products would lose.
    is_shaken: bool
    n_sets: int  # Of targets, each of which is fitted on its own.
    mapping: Floats | None = None  # What the steps have multiplied the features by.
    _memory: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, summary: Summary, n_features: int, labels: Array | None, form: Form, shaken: bool
    ) -> Self:
        """Factor a summary."""
        parts = {key: moments for key, moments in summary.items() if key != PLAIN}
        if isinstance(pooled := parts.get(0), Pooled):
            classes, origin = np.flatnonzero(pooled.counts), pooled.origin[pooled.weights.argmax()]
            counts, weights = pooled.counts[classes], pooled.weights[classes]
            means = pooled.mean_from(origin)[classes]
        else:
            classes = np.array(list(parts))
            origin = max(summary.values(), key=lambda moments: moments.weight).origin
            counts = np.array([part.count for part in parts.values()])
            weights = np.array([part.weight for part in parts.values()], float)
            means = np.array([part.mean_from(origin) for part in parts.values()])
        return cls(
            classes,
            counts,
            weights,
            means,
            tuple(form.root(part, shaken) for part in parts.values()),
            Cloud.of(summary[PLAIN], origin, form, shaken) if PLAIN in summary else None,
            None if labels is None else labels[classes],
            origin,
            n_features,
            form.is_precise,
            shaken,
            form.n_sets,
        )

    @cached_property
    def clouds(self) -> list[Cloud]:
        """Each class, unless they are pooled."""
        fields = self.counts.tolist(), self.weights, self.means, self.roots
        return [Cloud(*own) for own in zip(*fields, strict=True)]

    @cached_property
    def whole(self) -> Cloud:
        """All rows."""
        if len(self.classes) == 1:
            return self.clouds[0]
        within = np.concatenate(self.roots)
        return Cloud.pool(int(self.counts.sum()), self.weights, self.means, within)

    @property
    def plain(self) -> Cloud:
        """All rows, without their weights."""
        return self.unweighted or self.whole

    def within(self, factors: Floats) -> Floats:
        """Return a factor of the classes' scatters, each times a number; if pooled, the same."""
        pairs = zip(self.roots, np.sqrt(factors), strict=False)
        return np.concatenate([root * factor for root, factor in pairs])

    def remember[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute something once for all candidates."""
        if key not in self._memory:
            self._memory[key] = compute()
        return self._memory[key]  # type: ignore[no-any-return]

    def mapped(self, mapping: Floats, centre: Floats | None) -> Self:
        """Subtract a centre from the features, if one is given, and multiply them."""
        p = self.n_features

        def apply(values: Floats) -> Floats:
            return np.concatenate([times(values[..., :p], mapping), values[..., p:]], axis=-1)

        def move(cloud: Cloud) -> Cloud:
            return Cloud(cloud.count, cloud.weight, apply(cloud.mean), apply(cloud.root))

        offset = self.offset if centre is None else np.concatenate([-centre, self.offset[p:]])
        before = self.mapping
        if before is not None and before.ndim < mapping.ndim:
            whole = before[:, None] * mapping
        else:
            whole = mapping if before is None else times(before, mapping)
        return replace(
            self,
            means=apply(self.means),
            roots=tuple(map(apply, self.roots)),
            unweighted=self.unweighted and move(self.unweighted),
            offset=apply(offset),
            n_features=mapping.shape[-1],
            mapping=whole,
        )
