"""One fit's Newton iteration, which asks for sums at one point after another.

It starts, steps and stops as scikit-learn's solver does, so the two agree even where the tolerance
ends the search far from the optimum.
"""

from collections.abc import Generator
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
from scipy.linalg import lapack
from sklearn.utils.class_weight import compute_class_weight

from dvalid.arrays import Array, Bools, Floats, Ints
from dvalid.routes.stream.logistic.settings import Settings
from dvalid.routes.stream.logistic.survey import Survey

_ARMIJO = 2**-11
_HALVINGS = 21
_ROUNDING = 1e-13  # A smaller change of the loss is noise.
_FARTHEST = 1e4  # From the origin to a fold's mean, in its standard deviations.

Answer = tuple[float, Floats, Floats | None]
"""The loss, gradient and curvature of one point, as in `Sums`."""


class Unsteady(Exception):
    """Newton steps cannot be trusted here. scikit-learn would turn to another solver."""


@dataclass(frozen=True)
class Solution:
    """Where an iteration ended."""

    weights: Floats  # (scores, features and the intercept)
    n_steps: int
    converged: bool


@dataclass(frozen=True)
class Objective:
    """The mean penalised loss of one candidate on one fold."""

    settings: Settings
    classes: Ints
    class_weights: Floats
    total: float
    # The model sees (x - origin) * stretch + shift, with the one appended.
    stretch: Floats
    shift: Floats

    @classmethod
    def of(cls, settings: Settings, survey: Survey, labels: Array, origin: Floats) -> Self:
        """Raise a ValueError for training rows that scikit-learn would refuse."""
        classes = np.flatnonzero(survey.sizes)
        if survey.n_bad:
            raise ValueError(f"Input X contains NaN or infinity, in {survey.n_bad} training rows.")
        if len(classes) < 2:
            raise ValueError(
                "This solver needs samples of at least 2 classes in the data, but the data "
                f"contains only one class: {labels[classes[0]]}"
            )
        if not survey.weight:
            raise ValueError("Sample weights must contain at least one non-zero number.")
        present, totals, by_class = (
            labels[classes],
            survey.totals[classes],
            settings.solver.class_weight,
        )
        if by_class == "balanced" and not totals.all():
            raise Unsteady
        weights = compute_class_weight(by_class, classes=present, y=present, sample_weight=totals)
        centre, scale = settings.scaling(survey)
        shift = (origin - centre) / scale
        if not (weights @ totals > 0 and (weights >= 0).all() and (abs(shift) < _FARTHEST).all()):
            raise Unsteady
        stretch, shift = np.append(1 / scale, 1), np.append(shift, 0)
        return cls(settings, classes, weights, float(weights @ totals), stretch, shift)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the weights."""
        return 1 if len(self.classes) == 2 else len(self.classes), len(self.shift)

    def minimise(self) -> Generator[tuple[Floats, bool], Answer, Solution]:
        """Yield each point, with whether its curvature is needed, and be sent its sums."""
        tol, weights = self.settings.solver.tol, np.zeros(self.shape)
        loss, gradient, curvature = yield from self._ask(weights, curved=True)
        n_steps, converged = 0, False
        while not converged and n_steps < self.settings.solver.max_iter:
            if curvature is None:
                curvature = (yield from self._ask(weights, curved=True))[2]
            step = self._step(gradient, curvature)  # type: ignore[arg-type]
            slope, curvature = float(np.vdot(gradient, step)), None
            is_small = -slope / 2 <= tol  # This is probably the last step: skip its curvature.
            for length in 0.5 ** np.arange(_HALVINGS):
                trial = weights + length * step
                new_loss, new_gradient, curvature = yield from self._ask(trial, not is_small)
                is_flatter = abs(new_gradient).sum() < abs(gradient).sum()
                is_level = abs(new_loss - loss) <= _ROUNDING * (1 + loss)
                if new_loss - loss <= length * _ARMIJO * slope or (is_level and is_flatter):
                    break
            else:
                raise Unsteady
            weights, loss, gradient = trial, new_loss, new_gradient
            n_steps, converged = n_steps + 1, bool(is_small and abs(gradient).max() <= tol)
        return Solution(self._centred(weights), n_steps, converged)

    def _ask(self, weights: Floats, curved: bool) -> Generator[tuple[Floats, bool], Answer, Answer]:
        point = weights * self.stretch
        point[:, -1] += weights @ self.shift
        loss, gradient, curvature = yield point, curved
        pull = self.settings.penalty * weights
        pull[:, -1] = 0
        gradient = (self._seen(gradient) + pull) / self.total
        gradient[:, -1] *= self.settings.solver.fit_intercept
        return (loss + float(np.vdot(pull, weights)) / 2) / self.total, gradient, curvature

    def _seen(self, sums: Floats) -> Floats:
        """Turn sums of the features, along the last axis, into sums of what the model sees."""
        return sums * self.stretch + sums[..., -1:] * self.shift

    def _free(self) -> Bools:
        """Which weights move. Adding the same to all classes changes nothing, so one is pinned."""
        free = np.ones(self.shape, bool)
        free[:, -1] = self.settings.solver.fit_intercept
        if len(free) > 1:
            free[-1, -1 if self.settings.penalty else 0 :] = False
        return free

    def _centred(self, weights: Floats) -> Floats:
        return weights - weights.mean(axis=0) * ~self._free()[-1] if len(weights) > 1 else weights

    def _step(self, gradient: Floats, curvature: Floats) -> Floats:
        free, step = self._free(), np.zeros(self.shape)
        moving = np.flatnonzero(free)
        hessian = self._hessian(curvature)[np.ix_(moving, moving)]
        factor, failed = lapack.dpotrf(hessian)
        norm = abs(hessian).sum(axis=0).max()
        if failed or not lapack.dpocon(factor, norm)[0] > 2 * np.finfo(float).eps:
            raise Unsteady
        step[free] = -lapack.dpotrs(factor, gradient[free])[0]
        return step

    def _hessian(self, curvature: Floats) -> Floats:
        n_scores, width = self.shape
        upper, block = np.tri(width, dtype=bool).T, np.empty((width, width))
        hessian = np.zeros((n_scores, width, n_scores, width))
        pairs = combinations(range(len(self.classes)), 2)
        for (first, second), packed in zip(pairs, curvature, strict=True):
            block[upper] = block.T[upper] = packed
            seen = self._seen(self._seen(block).T)
            hessian[first, :, first] += seen
            if n_scores > 1:
                hessian[second, :, second] += seen
                hessian[first, :, second] = hessian[second, :, first] = -seen
        square = hessian.reshape(n_scores * width, -1)
        penalised = np.flatnonzero(np.arange(len(square)) % width < width - 1)
        square[penalised, penalised] += self.settings.penalty
        square /= self.total
        return square
