"""Each row's scores from the model that was fitted without it, by rank-one formulas.

Each takes the sample of all rows, and returns (rows, scores), with NaN for a row where the formula
might not hold: one whose removal changes a rank, say.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dvalid.arrays import Array, Floats
from dvalid.routes.moments import gaussian
from dvalid.routes.moments.linear import System, class_factors, signs
from dvalid.routes.moments.recipes import Recipe, Step
from dvalid.routes.moments.samples import Sample

_LEAST_LEFT = 1e-3  # Of the spread along a row's own direction, once the row is out.


@dataclass(frozen=True)
class LeftOut:
    """Rows that are each to be left out, measured from the sample's origin."""

    X: Floats
    observed: Array  # Class numbers, or targets.
    weights: Floats
    projections: dict[int, tuple[Floats, Floats]] = field(default_factory=dict)


def closed_form(recipe: Recipe) -> Callable[[Sample, Step, LeftOut], Floats] | None:
    """Return the formula for a model, if it has one."""
    params = recipe.final.params
    if recipe.steps or params.get("positive") or params.get("class_weight") == "balanced":
        return None
    if "shrinkage" in params and params["solver"] != "svd":
        return None
    return _FORMS.get(recipe.final.name)


def _least_squares(sample: Sample, step: Step, rows: LeftOut) -> Floats:
    system, weights, Y = System.of(sample, step), rows.weights, rows.observed
    values, axes, targets = system.decomposition
    if id(system) not in rows.projections:  # Every penalty shares these.
        along = (rows.X - system.x_centre) @ axes
        rows.projections[id(system)] = along, along**2
    (along, squares), inverses = rows.projections[id(system)], system.inverses(step)
    if sample.labels is not None:
        weights = weights * class_factors(sample, step["class_weight"])[Y]
        Y = signs(len(sample.classes))[Y]
    left = 1 - weights * (squares @ inverses + step["fit_intercept"] / system.weight)
    is_sure = left > _LEAST_LEFT
    if step.name == "LinearRegression" and inverses.any():
        kept, dropped = values[inverses > 0][-1], values[inverses == 0].max(initial=0)
        least = step["tol"] * values[0]
        is_sure &= (kept**2 * left > least**2) & (dropped**2 <= least**2 * left)
        is_sure &= dropped <= 1e-5 * kept  # Or the kept axes would turn as a row leaves.
    fitted = along @ (targets * (values * inverses)[:, None]) + system.y_centre
    return _where(is_sure, Y - (Y - fitted) / left[:, None])


def _where(is_sure: Any, scores: Floats) -> Floats:
    scores[~is_sure] = np.nan
    return scores


def _log_priors(sample: Sample, step: Step, rows: LeftOut) -> Floats:
    if step["priors"] is not None:
        return np.tile(np.log(gaussian.priors_of(sample, step)), (len(rows.X), 1))
    left = np.tile(sample.weights, (len(rows.X), 1))
    left[np.arange(len(left)), rows.observed] -= rows.weights
    return np.log(left / (sample.weights.sum() - rows.weights)[:, None])


def _norms(vectors: Floats) -> Floats:
    return np.einsum("ij,ij->i", vectors, vectors)  # type: ignore[no-any-return]


def _quadratic(sample: Sample, step: Step, rows: LeftOut) -> Floats:
    scores = _log_priors(sample, step, rows)
    for c, (values, axes) in enumerate(gaussian.class_spectra(sample)):
        n, own = sample.counts[c], np.flatnonzero(rows.observed == c)
        squares = ((rows.X - sample.means[c]) @ axes.T) ** 2
        variances = gaussian.regularised(values**2 / n, step)
        losses = squares @ (1 / variances) + np.log(variances).sum()
        variances = gaussian.regularised(values**2 / (n - 1), step)
        distances = squares[own] @ (1 / variances)
        left = 1 - (1 - step["reg_param"]) * n / (n - 1) ** 2 * distances
        losses[own] = (n / (n - 1)) ** 2 * distances / left + np.log(variances).sum() + np.log(left)
        is_sure = (left > _LEAST_LEFT) & (variances[-1] * left > step["tol"])
        losses[own[~is_sure | (n <= max(sample.n_features, 2))]] = np.nan
        scores[:, c] -= losses / 2
    return scores


def _linear_discriminant(sample: Sample, step: Step, rows: LeftOut) -> Floats:
    total, tol, own = sample.counts.sum(), step["tol"], rows.observed
    values, axes = gaussian.within_classes(sample)
    kept, n = values > tol, sample.counts[own]
    whitener = axes[:, kept] / values[kept]
    means, log_priors = sample.means @ whitener, _log_priors(sample, step, rows)
    gaps = (rows.X - sample.means[own]) @ whitener
    shares = n / (n - 1) / total
    left = 1 - shares * _norms(gaps)

    def distances(vectors: Floats) -> Floats:
        along = np.einsum("ij,ij->i", vectors, gaps)
        return (_norms(vectors) + shares * along**2 / left) * (total - 1) / total  # type: ignore[no-any-return]

    white, moves, priors = means[own] + gaps, gaps / (n - 1)[:, None], np.exp(log_priors)
    centres = priors @ means - priors[np.arange(len(own)), own][:, None] * moves
    losses = [distances(white - mean + (own == c)[:, None] * moves) for c, mean in enumerate(means)]
    scores = log_priors + (distances(white - centres) - np.array(losses)).T / 2
    # The solver drops weak directions, within and between the classes: the same must stay dropped.
    weakest, dropped = values[kept][-1], values[~kept].max(initial=0)
    is_sure = (left > _LEAST_LEFT) & (weakest**2 * left > tol**2) & (total > len(means) + 1)
    is_sure &= (dropped <= 1e-5 * weakest) & (dropped**2 <= tol**2 * left)
    if dropped:  # Then each feature's scale matters, unless the means lie within the kept axes.
        is_sure &= np.abs((sample.means - sample.means[0]) @ axes[:, ~kept]).max() < 1e-9
    if (rank := min(len(means) - 1, len(gaps.T))) > 1:
        _, apart = gaussian.discriminants(sample, step, gaussian.priors_of(sample, step))
        move = np.sqrt(_norms(moves))
        is_sure &= (apart[rank - 1] - move) * np.sqrt(left) > 2 * tol * (apart[0] + move)
    return _where(is_sure, scores)


def _naive_bayes(sample: Sample, step: Step, rows: LeftOut) -> Floats:
    plain, scores = sample.plain, _log_priors(sample, step, rows)
    n = plain.count
    spreads = (plain.variances - (rows.X - plain.mean) ** 2 / (n - 1)).max(axis=1) * n / (n - 1)
    is_sure = spreads > _LEAST_LEFT * plain.variances.max()
    for c, cloud in enumerate(sample.clouds):
        taken = np.where(rows.observed == c, rows.weights, 0)[:, None]
        growth, squares = cloud.weight / (cloud.weight - taken), (rows.X - cloud.mean) ** 2
        variances = (cloud.variances - squares * taken * growth / cloud.weight) * growth
        is_sure &= (variances >= _LEAST_LEFT * cloud.variances).all(axis=1)
        is_sure &= cloud.weight - taken[:, 0] > max(1e-8, _LEAST_LEFT * cloud.weight)
        variances += step["var_smoothing"] * spreads[:, None]
        losses = squares * growth**2 / variances + np.log(2 * np.pi * variances)
        scores[:, c] -= losses.sum(axis=1) / 2
    return _where(is_sure, scores)


_FORMS = {
    "LinearRegression": _least_squares,
    "Ridge": _least_squares,
    "RidgeClassifier": _least_squares,
    "LinearDiscriminantAnalysis": _linear_discriminant,
    "QuadraticDiscriminantAnalysis": _quadratic,
    "GaussianNB": _naive_bayes,
}
