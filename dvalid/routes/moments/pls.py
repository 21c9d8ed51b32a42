"""Partial least squares: NIPALS, with one run of components for every `n_components`."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dvalid.arrays import Bools, Floats
from dvalid.routes.moments.linear import System
from dvalid.routes.moments.recipes import Step
from dvalid.routes.moments.rules import Attributes, Linear
from dvalid.routes.moments.samples import Doubt, Sample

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
    if not found or len(found[-1].coefs) < wanted:  # Looking ahead serves the next candidates.
        found.append(_Path.of(sample, step, min(max(2 * wanted, _LOOK_AHEAD), most)))
    if wanted > found[-1].n_sound:
        raise Doubt  # The features have no direction left, and NIPALS would fit its rounding.
    if wanted > found[-1].n_converged:
        warnings.warn("Maximum number of iterations reached", ConvergenceWarning, stacklevel=1)
    return System.of(sample, step).rule(found[-1].coefs[wanted - 1]), dict


@dataclass(frozen=True)
class _Path:
    """The coefficients for one component, for two, and so on."""

    coefs: Floats
    n_sound: int
    n_converged: int

    @classmethod
    def of(cls, sample: Sample, step: Step, n: int) -> Self:
        from dvalid.routes.moments.nipals import find_components

        system, cloud, p = System.of(sample, step), sample.whole, sample.n_features
        if not system.Y.any():
            return cls(np.zeros((n, p, system.Y.shape[1])), n, n)
        spreads = np.sqrt(cloud.variances * cloud.count)
        scale = np.where((spreads > 0) & step["scale"], spreads / np.sqrt(cloud.count - 1), 1)
        X, Y = np.divide(system.X, scale[:p], order="C"), (system.Y / scale[p:]).T.copy()
        (weights, rotations), loadings = np.empty((2, n, p)), np.empty((n, len(Y)))
        lengths, counts = np.empty(n), np.empty(n, np.int64)
        limits = int(step["max_iter"]), float(step["tol"])
        find_components(X, Y, *limits, weights, rotations, loadings, lengths, counts)
        terms = (rotations / scale[:p])[:, :, None] * (loadings * scale[p:])[:, None]
        least = (1e-12 if sample.is_precise else 1e-6) * np.abs(weights) @ (spreads / scale)[:p]
        return cls(terms.cumsum(axis=0), _leading(lengths > least), _leading(counts < limits[0]))


def _leading(flags: Bools) -> int:
    return len(flags) if flags.all() else int(flags.argmin())
