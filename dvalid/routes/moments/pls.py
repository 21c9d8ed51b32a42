"""Partial least squares: NIPALS, with one run of components for every `n_components`."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dvalid.arrays import Floats
from dvalid.routes.moments.linear import System
from dvalid.routes.moments.recipes import Step
from dvalid.routes.moments.rules import Attributes, Linear
from dvalid.routes.moments.samples import EPSILON, Doubt, Sample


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
    path = sample.remember(key, lambda: _Path(sample, step))
    return path.system.rule(path.coef(wanted)), dict


class _Path:
    """Components, found as they are asked for.

    Only the targets are deflated. Keeping the weights and the scores orthogonal does as much as
    deflating the features would, without rewriting them.
    """

    def __init__(self, sample: Sample, step: Step) -> None:
        self.system, self._step, p = System.of(sample, step), step, sample.n_features
        cloud = sample.whole
        scale = np.sqrt(cloud.variances * cloud.count / (cloud.count - 1))
        scale = np.where((scale > 0) & step["scale"], scale, 1)
        self._X, self._Y = self.system.X / scale[:p], self.system.Y / scale[p:]
        self._units = scale[p:] / scale[:p, None]
        self._sizes = np.sqrt(cloud.variances[:p] * cloud.count) / scale[:p]
        self._least = 1e-12 if sample.is_precise else 1e-6
        self._weights, self._rotations = np.empty((2, p, p))
        self._scores = np.empty((p, len(self._X)))
        self._coefs = [np.zeros_like(self._units)]

    def coef(self, n_components: int) -> Floats:
        """Return the coefficients of the model with this many components."""
        while len(self._coefs) <= n_components:
            self._extend(len(self._coefs) - 1)
        return self._coefs[n_components] * self._units

    def _extend(self, k: int) -> None:
        if not self._Y.any():
            self._coefs.append(self._coefs[-1])
            return
        weights, scores = self._weights[:k], self._scores[:k]
        weight = self._direction(self._X.T @ self._Y)
        weight -= weights @ weight @ weights
        weight /= np.sqrt(weight @ weight)
        score = self._X @ weight
        overlap = scores @ score
        score -= overlap @ scores
        again = scores @ score
        score -= again @ scores
        length = np.sqrt(score @ score)
        if not length > self._least * (np.abs(weight) @ self._sizes):
            raise Doubt  # The features have no direction left, and NIPALS would fit its rounding.
        self._weights[k], self._scores[k] = weight, score / length
        self._rotations[k] = (weight - (overlap + again) @ self._rotations[:k]) / length
        loadings = self._scores[k] @ self._Y
        self._Y -= self._scores[k][:, None] * loadings
        self._coefs.append(self._coefs[-1] + self._rotations[k][:, None] * loadings)

    def _direction(self, cross: Floats) -> Floats:
        """The leading singular vector, by the very steps of scikit-learn's power method."""
        if cross.shape[1] == 1:
            return cross[:, 0]
        weight: Floats = cross[:, np.argmax(np.abs(self._Y).max(axis=0) > 10 * EPSILON)]
        previous = np.full_like(weight, 100)
        for _ in range(self._step["max_iter"]):
            weight = weight / np.sqrt(weight @ weight)
            if not (weight - previous) @ (weight - previous) >= self._step["tol"]:
                return weight
            previous, weight = weight, cross @ (weight @ cross)
        warnings.warn("Maximum number of iterations reached", ConvergenceWarning, stacklevel=1)
        return previous
