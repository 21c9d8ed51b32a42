"""The sums of many classes, for models that need each one's mean but only their joint scatter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csc_array

from dvalid.arrays import Floats, Ints
from dvalid.routes.moments.sums import Form, Moments, centred


@dataclass(frozen=True)
class Pooled(Moments):
    """`origin` and `shift` have a row for each class, and the scatter is that within the classes.

    A class without rows has no weight, and any origin.
    """

    counts: Ints
    weights: Floats

    @classmethod
    def of_classes(
        cls, rows: Floats, classes: Ints, n_classes: int, weights: Floats | None, form: Form
    ) -> Self:
        """Sum rows as they were read, and overwrite them."""
        n, heaviest = len(rows), np.zeros(n_classes, int)
        rising = np.arange(n) if weights is None else weights.argsort()
        heaviest[classes[rising]] = rising
        origin, shares = rows[heaviest], np.ones(n) if weights is None else weights
        rows -= origin.take(classes, axis=0)
        totals = np.asarray(np.bincount(classes, shares, n_classes), float)
        members = csc_array((shares, classes, np.arange(n + 1)), (n_classes, n))
        shift = _means(members @ rows, totals)
        rows -= shift.take(classes, axis=0)
        if weights is not None:
            rows *= np.sqrt(weights)[:, None]
        counts = np.bincount(classes, minlength=n_classes)
        return cls(n, totals.sum(), origin, shift, *form.sums(rows), counts, totals)

    @classmethod
    def merge(cls, parts: Sequence[Self], form: Form) -> Self:
        if len(parts) == 1:
            return parts[0]
        weights = np.array([part.weights for part in parts])
        means, totals = np.array([part.origin for part in parts]), weights.sum(axis=0)
        origin = means[weights.argmax(axis=0), np.arange(len(totals))]
        means -= origin
        means += [part.shift for part in parts]
        shift = _means(np.einsum("ic,icj->cj", weights, means), totals)
        means -= shift
        means *= np.sqrt(weights)[..., None]
        sums = form.joined(means.reshape(-1, origin.shape[1]), parts)
        counts = np.sum([part.counts for part in parts], axis=0)
        return cls(int(counts.sum()), totals.sum(), origin, shift, *sums, counts, totals)

    def whole(self, form: Form) -> Moments:
        origin = self.origin[self.weights.argmax()]
        shift, gaps = centred(self.mean_from(origin), self.weights)
        return Moments(self.count, self.weight, origin, shift, *form.joined(gaps, [self]))


def _means(sums: Floats, weights: Floats) -> Floats:
    return sums / np.where(weights > 0, weights, 1)[:, None]
