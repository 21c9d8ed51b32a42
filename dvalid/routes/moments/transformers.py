"""StandardScaler and PCA."""

from numbers import Integral
from typing import Any

import numpy as np

from dvalid.routes.moments.factors import EPSILON
from dvalid.routes.moments.recipes import Step
from dvalid.routes.moments.rules import Attributes
from dvalid.routes.moments.samples import Sample, spectrum
from dvalid.routes.steps import scaler_scale


def transform(sample: Sample, step: Step) -> tuple[Sample, Attributes]:
    """Fit a step and apply it, once for all candidates that start alike."""
    fit = _pca if step.name == "PCA" else _scaler
    return sample.remember(step.key, lambda: fit(sample, step))


def _scaler(sample: Sample, step: Step) -> tuple[Sample, Attributes]:
    p, cloud = sample.n_features, sample.whole
    mean, variances = cloud.mean[:p] + sample.offset[:p], cloud.variances[:p]
    scale = scaler_scale(cloud.weight, mean, variances) if step["with_std"] else np.ones(p)

    def attributes() -> dict[str, Any]:
        fitted = {"mean_": mean} if step["with_mean"] or step["with_std"] else {}
        fitted |= {"var_": variances, "scale_": scale} if step["with_std"] else {}
        return fitted | {"n_samples_seen_": np.float64(cloud.weight)}

    return sample.mapped(1 / scale, cloud.mean[:p] if step["with_mean"] else None), attributes


def _pca(sample: Sample, step: Step) -> tuple[Sample, Attributes]:
    p, cloud, kept = sample.n_features, sample.plain, step["n_components"]
    most = min(cloud.count, p)
    values, axes = sample.remember("axes", lambda: spectrum(cloud.root[:, :p]))
    variances = values[:most] ** 2 / (cloud.count - 1)
    shares = variances / variances.sum()
    if kept is None:
        kept = most
    elif not isinstance(kept, Integral):
        kept = min(most, int(np.searchsorted(np.cumsum(shares), kept, side="right")) + 1)
    elif int(kept) > most:
        raise ValueError(
            f"n_components={kept} must be between 0 and min(n_samples, n_features)={most}"
        )
    axes = axes[:kept]
    axes = axes * np.sign(axes[np.arange(kept), np.abs(axes).argmax(axis=1)])[:, None]
    scale = np.maximum(np.sqrt(variances[:kept]), EPSILON) if step["whiten"] else 1

    def attributes() -> dict[str, Any]:
        return {
            "mean_": cloud.mean[:p] + sample.offset[:p],
            "components_": axes,
            "n_components_": kept,
            "n_samples_": cloud.count,
            "explained_variance_": variances[:kept],
            "explained_variance_ratio_": shares[:kept],
            "singular_values_": values[:kept],
            "noise_variance_": variances[kept:].mean() if kept < most else 0.0,
        }

    return sample.mapped(axes.T / scale, cloud.mean[:p]), attributes
