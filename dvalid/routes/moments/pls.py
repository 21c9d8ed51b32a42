"""Partial least squares: NIPALS, with one run of components for every `n_components`."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dvalid.arrays import Bools, Floats
from dvalid.routes.moments.factors import Doubt
from dvalid.routes.moments.linear import System
from dvalid.routes.moments.recipes import Step
from dvalid.routes.moments.rules import Attributes, Linear
from dvalid.routes.moments.samples import Sample

_LOOK_AHEAD = 24  # Components. They cost less than factoring the moments did.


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
    """The components of each set of targets, in the units of the data."""

    rotations: Floats  # (sets, components, features)
    loadings: Floats  # (sets, targets, components)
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
        rotations, loadings = np.zeros((m, n, p)), np.zeros((len(system.Y.T), n))
        if not system.Y.any():
            return cls(rotations, loadings.reshape(m, -1, n), n, n)
        spreads = np.sqrt(cloud.variances * cloud.count)
        scale = np.where((spreads > 0) & step["scale"], spreads / np.sqrt(cloud.count - 1), 1)
        X = np.divide(system.X, scale[:p], order="C")
        Y = np.divide(system.Y.T, scale[p:, None], order="C")
        shares, counts = np.empty((m, n)), np.empty((m, n), np.int64)
        limits = int(step["max_iter"]), float(step["tol"])
        find_components(X, Y, (spreads / scale)[:p], *limits, rotations, loadings, shares, counts)
        rotations /= scale[:p]
        loadings = (loadings * scale[p:, None]).reshape(m, -1, n)
        is_sound = shares > (1e-12 if sample.is_precise else 1e-6)
        return cls(rotations, loadings, _leading(is_sound), _leading(counts < limits[0]))

    @property
    def n_components(self) -> int:
        return int(self.rotations.shape[1])

    def coef(self, n: int) -> Floats:
        """The (features, targets) coefficients of the first n components."""
        by_set = self.loadings[:, :, :n] @ self.rotations[:, :n]
        return by_set.reshape(-1, by_set.shape[-1]).T


def _leading(flags: Bools) -> int:
    """How many components come before the first that some set does not flag."""
    everywhere = flags.all(axis=0)
    return len(everywhere) if everywhere.all() else int(everywhere.argmin())
