"""What users' functions take."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import Any


def keywords(function: Callable[..., Any]) -> frozenset[str]:
    """Return its parameters. Their annotations may name what only a type checker imports."""
    return frozenset(inspect.signature(function, annotation_format=Format.FORWARDREF).parameters)


def fit_takes(estimator: Any, name: str) -> bool:
    """Return whether something has a `fit` with this parameter."""
    return hasattr(estimator, "fit") and name in keywords(estimator.fit)
