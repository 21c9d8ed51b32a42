"""The result of y-randomization, and its p-values. See docs/randomization.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from dvalid.arrays import Floats
from dvalid.metrics.scoring import Scoring
from dvalid.results.candidates import text
from dvalid.results.layouts import metric_coordinates

_TIED = 1e-8  # Of a metric's size: how closely the routes are promised to agree.
_UNITLESS = ("r2", "d2_", "explained_variance")  # Their rounding follows 1, however small they are.


@dataclass(frozen=True)
class Verdict:
    """What came of one permutation."""

    scores: Floats  # (sides, metrics); for regression, the mean absolute error comes last.
    failure: str = ""


class Provisional(Verdict):
    """A verdict that a failed fit has swayed. A checkpoint does not keep it, as that may pass."""


def randomization_result(
    scoring: Scoring,
    blind_error: float | None,
    attrs: dict[str, Any],
    verdicts: Sequence[Verdict | None],
) -> xr.Dataset:
    """Lay out the verdict on the true targets, and then on each permutation that has one.

    `blind_error` is a regression's mean absolute error of predicting the mean.
    """
    n_metrics = len(scoring.metrics)
    missing = Verdict(np.full((2, n_metrics + (blind_error is not None)), np.nan))
    scores = np.array([(verdict or missing).scores for verdict in verdicts])
    (score, train), nulls = scores[0, :, :n_metrics], scores[1:, :, :n_metrics]
    failures = text((verdict or missing).failure for verdict in verdicts)
    variables: dict[str, Any] = {
        "score": ("metric", score),
        "train_score": ("metric", train),
        "p_value": ("metric", p_values(scoring, score, nulls[:, 0])),
        "null_score": (("permutation", "metric"), nulls[:, 0]),
        "null_train_score": (("permutation", "metric"), nulls[:, 1]),
        "failure": ((), failures[:1].reshape(())),
        "null_failure": ("permutation", failures[1:]),
    }
    if blind_error is not None:
        variables["mae_cce"] = "permutation", scores[0, 1, -1] + blind_error - scores[1:, 1, -1]
    coords = {"permutation": np.arange(len(nulls))} | metric_coordinates(scoring)
    return xr.Dataset(variables, coords, attrs)


def p_values(scoring: Scoring, score: Floats, nulls: Floats) -> Floats:
    """Return (b + 1) / (m + 1), where b of the m permutations are not clearly worse.

    So a tie counts against the model however it was rounded, and so does a NaN.
    """
    values = np.full(len(score), np.nan)
    for i in np.flatnonzero(~np.isnan(score)):
        metric, null = scoring.metrics[i], nulls[:, i]
        is_unitless = bool(scoring.target.n_classes) or metric.name.startswith(_UNITLESS)
        sizes = np.abs(null[np.isfinite(null)])
        size = max(float(is_unitless), np.median(sizes) if len(sizes) else 0.0)
        sign, slack = 1 if metric.greater_is_better else -1, _TIED * size
        n_worse = np.count_nonzero(sign * null < sign * score[i] - slack)
        values[i] = (len(null) - n_worse + 1) / (len(null) + 1)
    return values
