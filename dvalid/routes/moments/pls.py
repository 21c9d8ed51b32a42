"""Partial least squares: NIPALS, with one run of components for every `n_components`."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dvalid.arrays import Bools, Floats
from dvalid.routes.moments.factors import Doubt, divided, factor
from dvalid.routes.moments.linear import System
from dvalid.routes.moments.recipes import Step
from dvalid.routes.moments.rules import Attributes, Linear
from dvalid.routes.moments.samples import Sample

_LOOK_AHEAD = 24  # Components. They cost less than factoring the moments did.
_WORTH_TURNING = 3  # A QR factor takes about as long as this many reads of the rows per feature.
_SETS_AT_ONCE = 56  # Enough to share the products, and few enough to stay in cache.


def pls(sample: Sample, step: Step) -> tuple[Linear, Attributes]:
    """Fit a PLSRegression."""
    count, wanted = sample.whole.count, step["n_components"]
    if count < 2:
        raise ValueError("Found array with 1 sample(s) while a minimum of 2 is required.")
    if wanted > (most := min(count, sample.n_features)):
        raise ValueError(
            f"`n_components` upper bound is {most}. Got {wanted} instead. Reduce `n_components`."
        )
    key = "pls", step["scale"], step["max_iter"], step["tol"]
    found: list[_Path] = sample.remember(key, list)
    if not found or found[-1].n_components < wanted:
        # Looking ahead serves the next candidates. Many sets of targets come largest first.
        ahead = max(2 * wanted, _LOOK_AHEAD) if sample.n_sets == 1 else wanted
        found.append(_Path.of(sample, step, min(ahead, most)))
    if wanted > found[-1].n_sound:
        raise Doubt  # The features have no direction left, and NIPALS would fit its rounding.
    if wanted > found[-1].n_converged:
        warnings.warn("Maximum number of iterations reached", ConvergenceWarning, stacklevel=1)
    return System.of(sample, step).rule(found[-1].coef(wanted)), dict


@dataclass(frozen=True)
class _Path:
    """The components of each set of targets."""

    rotations: Floats  # (sets, components, axes)
    loadings: Floats  # (sets, targets, components), in the targets' units.
    back: Callable[[Floats], Floats]  # Takes coefficients along those axes to the features.
    n_sound: int
    n_converged: int

    @classmethod
    def of(cls, sample: Sample, step: Step, n: int) -> Self:
        from dvalid.routes.moments.nipals import find_components

        system, cloud, p, m = (
            System.of(sample, step),
            sample.whole,
            sample.n_features,
            sample.n_sets,
        )
        spreads = np.sqrt(cloud.variances * cloud.count)
        scale = np.where((spreads > 0) & step["scale"], spreads / np.sqrt(cloud.count - 1), 1)
        X, sizes = np.divide(system.X, scale[:p], order="C"), (spreads / scale)[:p]
        back = partial(np.multiply, 1 / scale[:p, None])
        if system.is_wide and not sample.is_precise:
            X, sizes, back = _narrowed(X, scale[:p], sample.is_shaken)
        Y = np.divide(system.Y.T, scale[p:, None], order="C")
        if len(Y) == m and m * n * (len(X) - p) > _WORTH_TURNING * len(X) * p:
            # Each component reads all rows twice, and p rows pose the same problem.
            basis, X = map(np.ascontiguousarray, np.linalg.qr(X))
            Y = Y @ basis
        rotations, loadings = np.zeros((m, n, len(sizes))), np.zeros((len(Y), n))
        shares, counts = np.ones((m, n)), np.zeros((m, n), np.int64)
        limits = int(step["max_iter"]), float(step["tol"])
        t = len(Y) // m
        for i in range(0, m if Y.any() else 0, _SETS_AT_ONCE):
            sets, own = slice(i, i + _SETS_AT_ONCE), slice(i * t, (i + _SETS_AT_ONCE) * t)
            outputs = rotations[sets], loadings[own], shares[sets], counts[sets]
            find_components(X, Y[own], sizes, *limits, *outputs)
        by_set = (loadings * scale[p:, None]).reshape(m, -1, n)
        is_sound = shares > (1e-12 if sample.is_precise else 1e-6)
        return cls(rotations, by_set, back, _leading(is_sound), _leading(counts < limits[0]))

    @property
    def n_components(self) -> int:
        return int(self.rotations.shape[1])

    def coef(self, n: int) -> Floats:
        """The (features, targets) coefficients of the first n components."""
        by_set = self.loadings[:, :, :n] @ self.rotations[:, :n]
        return self.back(by_set.reshape(-1, by_set.shape[-1]).T)


def _narrowed(X: Floats, scale: Floats, shaken: bool) -> tuple[Floats, Floats, Any]:
    """Turn wide rows to as many axes as there are rows, which changes none of their components."""
    root = factor(X @ X.T, shaken)

    def back(coef: Floats) -> Floats:
        return X.T @ divided(root, coef, transposed=False) / scale[:, None]

    # Every axis shares in the rounding of the products, however little the rows spread along it.
    return root.T.copy(), np.full(len(X), np.linalg.norm(root) / len(X)), back


def _leading(flags: Bools) -> int:
    """How many components come before the first that some set does not flag."""
    everywhere = np.asarray(flags.all(axis=0))
    return len(everywhere) if everywhere.all() else int(everywhere.argmin())
