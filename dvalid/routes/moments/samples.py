"""A training set as the solvers see it: a few rows with the same moments."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from dvalid.arrays import Array, Floats, Ints
from dvalid.routes.moments.sums import PLAIN, Form, Moments, Summary

T = TypeVar("T")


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
    def pool(cls, clouds: Sequence[Self]) -> Self:
        """Return the rows of several clouds as one."""
        if len(clouds) == 1:
            return clouds[0]
        weights = np.array([cloud.weight for cloud in clouds], float)
        pivot = clouds[int(weights.argmax())].mean
        means = np.array([cloud.mean for cloud in clouds]) - pivot
        shift = weights @ means / (weights.sum() or 1)
        between = (means - shift) * np.sqrt(weights)[:, None]
        root = np.concatenate([*(cloud.root for cloud in clouds), between])
        return cls(sum(cloud.count for cloud in clouds), weights.sum(), pivot + shift, root)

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

    clouds: tuple[Cloud, ...]  # One for each class that has rows.
    unweighted: Cloud | None
    classes: Ints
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
        origin = max(summary.values(), key=lambda moments: moments.weight).origin
        clouds = {key: Cloud.of(moments, origin, form, shaken) for key, moments in summary.items()}
        unweighted = clouds.pop(PLAIN, None)
        classes = np.array(list(clouds))
        present = None if labels is None else labels[classes]
        own = tuple(clouds.values())
        return cls(
            own,
            unweighted,
            classes,
            present,
            origin,
            n_features,
            form.is_precise,
            shaken,
            form.n_sets,
        )

    @cached_property
    def whole(self) -> Cloud:
        """All rows."""
        return Cloud.pool(self.clouds)

    @property
    def plain(self) -> Cloud:
        """All rows, without their weights."""
        return self.unweighted or self.whole

    @cached_property
    def counts(self) -> Ints:
        """The number of rows in each class."""
        return np.array([cloud.count for cloud in self.clouds])

    @cached_property
    def means(self) -> Floats:
        """The mean of each class."""
        return np.array([cloud.mean for cloud in self.clouds])

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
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
            clouds=tuple(map(move, self.clouds)),
            unweighted=self.unweighted and move(self.unweighted),
            offset=apply(offset),
            n_features=mapping.shape[-1],
            mapping=whole,
        )
