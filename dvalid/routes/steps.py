"""What the routes that stand in for a pipeline's fit must know of its steps."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from dvalid.arrays import Floats


def is_skipped(step: Any) -> bool:
    """Return whether a pipeline passes the rows on untouched at a step."""
    return step is None or (isinstance(step, str) and step == "passthrough")


def estimators(model: Any) -> list[Any]:
    """Return the steps that the rows pass through, in order. A last one is kept even if skipped."""
    if type(model) is not Pipeline or not model.steps:
        return [model]
    *before, last = (step for _, step in model.steps)
    active = [step for step in before if not is_skipped(step)]
    return [inner for step in (*active, last) for inner in estimators(step)]


def scaler_scale(weight: float, mean: Floats, variance: Floats) -> Floats:
    """Return the standard deviations, or 1 where `StandardScaler` takes one for rounding error."""
    error = weight * np.finfo(float).eps
    return np.where(variance > error * variance + (error * mean) ** 2, np.sqrt(variance), 1.0)
