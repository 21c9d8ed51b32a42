"""Classifiers that take each class to be a Gaussian."""

from typing import Any

import numpy as np
from scipy.linalg import eigh

from dvalid.arrays import Floats
from dvalid.routes.moments.factors import EPSILON, Doubt
from dvalid.routes.moments.recipes import Step
from dvalid.routes.moments.rules import Attributes, Linear, Quadratic
from dvalid.routes.moments.samples import Sample, spectrum


def priors_of(sample: Sample, step: Step) -> Floats:
    """Return the given priors, or else each class's share of the weight."""
    if step["priors"] is None:
        return sample.weights / sample.weights.sum()
    if len(step["priors"]) == len(sample.classes):
        return np.array(step["priors"], float)
    if step.name == "GaussianNB":
        raise ValueError("Number of priors must match number of classes.")
    raise Doubt  # The others do not check, and what happens is up to broadcasting.


def naive_bayes(sample: Sample, step: Step) -> tuple[Quadratic, Attributes]:
    """Fit a GaussianNB."""
    priors, floor = priors_of(sample, step), step["var_smoothing"] * sample.plain.variances.max()
    is_empty = (sample.weights <= 1e-8)[:, None]  # scikit-learn leaves such a class at zero.
    means = np.where(is_empty, -sample.offset, sample.means)
    variances = np.where(is_empty, 0, [cloud.variances for cloud in sample.clouds]) + floor
    if not variances.all():
        raise Doubt
    constants = np.log(priors) - np.log(2 * np.pi * variances).sum(axis=1) / 2

    def attributes() -> dict[str, Any]:
        fitted = {"theta_": means + sample.offset, "var_": variances, "epsilon_": floor}
        return fitted | {"class_count_": sample.weights, "class_prior_": priors}

    return Quadratic(means, list(variances**-0.5), constants), attributes


def class_spectra(sample: Sample) -> list[tuple[Floats, Floats]]:
    """Return the singular values and the axes of each class."""
    return sample.remember("spectra", lambda: list(map(spectrum, sample.roots)))


def regularised(variances: Floats, step: Step) -> Floats:
    """Return the variances along a class's axes, as quadratic analysis uses them."""
    if step["solver"] == "svd":
        return (1 - step["reg_param"]) * variances + step["reg_param"]  # type: ignore[no-any-return]
    share = step["shrinkage"] or 0
    return (1 - share) * variances + share * variances.mean()


def quadratic(sample: Sample, step: Step) -> tuple[Quadratic, Attributes]:
    """Fit a QuadraticDiscriminantAnalysis."""
    if len(sample.classes) < 2:
        raise ValueError("The number of classes has to be greater than one. Got 1 class.")
    scalings, rotations = [], []
    for label, count, (values, axes) in zip(
        np.asarray(sample.labels), sample.counts, class_spectra(sample), strict=True
    ):
        if count == 1:
            raise ValueError(f"y has only 1 sample in class {label}, covariance is ill defined.")
        scalings.append(regularised(values**2 / count, step))
        rotations.append(axes.T)
        is_short = step["solver"] == "svd" and count < sample.n_features
        if is_short or scalings[-1][-1] <= step["tol"]:
            remedy = "reg_param" if step["solver"] == "svd" and not is_short else "shrinkage"
            raise np.linalg.LinAlgError(
                f"The covariance matrix of class {label} is not full rank. Increase the value of "
                f"`{remedy}`{' with solver=eigen' if is_short else ''} to reduce the collinearity."
            )
    priors = priors_of(sample, step)
    pairs = list(zip(rotations, scalings, strict=True))

    def attributes() -> dict[str, Any]:
        fitted = {"means_": sample.means + sample.offset, "priors_": priors}
        stored = (
            {"covariance_": [r * s @ r.T for r, s in pairs]} if step["store_covariance"] else {}
        )
        return fitted | stored | {"scalings_": scalings, "rotations_": rotations}

    constants = np.log(priors) - np.log(scalings).sum(axis=1) / 2
    return Quadratic(sample.means, [r * s**-0.5 for r, s in pairs], constants), attributes


def linear_discriminant(sample: Sample, step: Step) -> tuple[Linear, Attributes]:
    """Fit a LinearDiscriminantAnalysis. Scores are measured from the mean of the classes."""
    k, most = len(sample.classes), min(len(sample.classes) - 1, sample.n_features)
    if k < 2:
        raise Doubt
    if sample.counts.sum() == k:
        raise ValueError("The number of samples must be more than the number of classes.")
    if (step["n_components"] or 0) > most:
        raise ValueError("n_components cannot be larger than min(n_features, n_classes - 1).")
    priors = priors_of(sample, step)
    centre = priors @ sample.means
    if step["solver"] == "svd":
        whitener, separations = discriminants(sample, step, priors)
    else:
        whitener = _whitener(_covariance_root(sample, priors, step), step)
    white = (sample.means - centre) @ whitener
    coef = whitener @ white.T
    rule = Linear(coef, np.log(priors) - (white**2).sum(axis=1) / 2 - centre @ coef)

    def attributes() -> dict[str, Any]:
        means, root = sample.means + sample.offset, _covariance_root(sample, priors, step)
        fitted, kept = {"means_": means, "priors_": priors}, step["n_components"] or most
        if step["solver"] != "svd" or step["store_covariance"]:
            fitted["covariance_"] = root.T @ root
        if step["solver"] == "svd":
            fitted |= {"xbar_": centre + sample.offset, "scalings_": whitener}
            fitted["explained_variance_ratio_"] = (separations**2 / (separations**2).sum())[:kept]
        elif k > 2:  # These solvers measure the scores from zero.
            fitted["coef_"] = means @ whitener @ whitener.T
            fitted["intercept_"] = np.log(priors) - ((means @ whitener) ** 2).sum(axis=1) / 2
        if step["solver"] == "eigen":
            total, within = (
                _shrunk(sample.whole.root / sample.whole.count**0.5, step),
                root.T @ root,
            )
            values, axes = eigh(total.T @ total - within, within)
            fitted["scalings_"] = axes[:, ::-1]
            fitted["explained_variance_ratio_"] = np.sort(values / values.sum())[::-1][:kept]
        return fitted

    return rule, attributes


def within_classes(sample: Sample) -> tuple[Floats, Floats]:
    """Return the standardised spreads within the classes, and the axes in the features' units."""

    def decompose() -> tuple[Floats, Floats]:
        root = np.concatenate(sample.roots) / sample.counts.sum() ** 0.5
        scale = np.linalg.norm(root, axis=0)
        scale[scale == 0] = 1
        values, axes = spectrum(root / scale)
        return values, (axes / scale).T

    return sample.remember("within", decompose)


def discriminants(sample: Sample, step: Step, priors: Floats) -> tuple[Floats, Floats]:
    """Return the directions that the "svd" solver keeps, and how far all separate the classes."""
    values, axes = within_classes(sample)
    if not (kept := values > step["tol"]).any():
        raise Doubt
    whitener = axes[:, kept] / values[kept]
    between = np.sqrt(priors)[:, None] * (sample.means - priors @ sample.means) @ whitener
    _, separations, directions = np.linalg.svd(between, full_matrices=False)
    return whitener @ directions[separations > step["tol"] * separations[0]].T, separations


def _covariance_root(sample: Sample, priors: Floats, step: Step) -> Floats:
    """A factor of the classes' mean covariance, shrunk."""
    return _shrunk(sample.within(priors / sample.counts), step)


def _shrunk(root: Floats, step: Step) -> Floats:
    if not (share := step["shrinkage"]):
        return root
    sphere = np.eye(root.shape[1]) * np.sqrt(share * (root**2).sum() / root.shape[1])
    return np.concatenate([root * np.sqrt(1 - share), sphere])


def _whitener(root: Floats, step: Step) -> Floats:
    if step["solver"] == "lsqr":
        values, axes = spectrum(root)
        kept = values**2 > EPSILON * values[0] ** 2
        return axes[kept].T / values[kept]  # type: ignore[no-any-return]
    scale = np.linalg.norm(root, axis=0)
    if not scale.all():
        raise np.linalg.LinAlgError("The covariance within the classes is not positive definite.")
    values, axes = spectrum(root / scale)
    if values[-1] < 1e-6:  # Rounding decides whether scikit-learn's factorisation fails.
        raise Doubt
    return (axes / scale).T / values
