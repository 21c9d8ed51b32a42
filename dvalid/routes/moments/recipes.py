"""Which estimators and parameters the route understands."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from dvalid.routes.steps import estimators

Check = Callable[[Any], bool]


@dataclass(frozen=True)
class Step:
    """One estimator, by its class's name and its parameters."""

    name: str
    params: Mapping[str, Any]

    def __getitem__(self, parameter: str) -> Any:
        return self.params[parameter]

    @cached_property
    def key(self) -> str:
        """Equal for equal transformers."""
        return repr(self)


@dataclass(frozen=True)
class Recipe:
    """Scalers and PCAs, and the model behind them."""

    steps: tuple[Step, ...]
    final: Step

    @property
    def has_pca(self) -> bool:
        """Whether a step is a PCA."""
        return any(step.name == "PCA" for step in self.steps)

    @cached_property
    def ridge_family(self) -> str | None:
        """Equal for ridge models that differ only in their penalty; None for other models."""
        if not self.final.name.startswith("Ridge"):
            return None
        return repr((self.steps, {**self.final.params, "alpha": None}))

    @property
    def is_diagonal(self) -> bool:
        """Whether it has no use for products of different columns."""
        return self.final.name == "GaussianNB" and not self.has_pca

    @property
    def pools_classes(self) -> bool:
        """Whether it uses the classes' scatters only in their plain sum."""
        final = self.final
        if final.name == "LinearDiscriminantAnalysis":
            return final["solver"] == "svd" or final["priors"] is None
        return final.name == "RidgeClassifier" and not final["class_weight"]

    @property
    def ignores_weights(self) -> bool:
        """Whether a part of the fit counts all rows alike, though they have weights."""
        return self.final.name == "GaussianNB" or self.has_pca


def _flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _amount(value: Any) -> bool:
    return isinstance(value, Real) and not _flag(value) and 0 <= float(value) < math.inf


def _share(value: Any) -> bool:
    return _amount(value) and bool(value <= 1)


def _count(value: Any) -> bool:
    return isinstance(value, Integral) and not _flag(value) and int(value) >= 1


def _seed(value: Any) -> bool:
    is_number = isinstance(value, Integral) and 0 <= int(value) < 2**32
    return is_number or isinstance(value, np.random.RandomState | None)


def _among(*choices: str | None) -> Check:
    return lambda value: isinstance(value, str | None) and value in choices


def _off(value: Any) -> bool:
    return _flag(value) and not value


def _optional(check: Check) -> Check:
    return lambda value: value is None or check(value)


def _priors(value: Any) -> bool:
    is_list = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return is_list and all(_share(v) and v > 0 for v in value) and abs(sum(value) - 1) < 1e-6


def _class_weight(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_amount, value.values()))
    return _among(None, "balanced")(value)


_LINEAR: dict[str, Check] = {"fit_intercept": _flag, "copy_X": _flag, "tol": _amount}
_RIDGE = _LINEAR | {
    "alpha": _amount,
    "max_iter": _optional(_count),
    "solver": _among("auto", "cholesky", "svd"),
    "positive": _off,
    "random_state": _seed,
}
_NET = _LINEAR | {
    "alpha": lambda value: _amount(value) and value > 0,
    "l1_ratio": _share,
    "precompute": _flag,
    "max_iter": _count,
    "warm_start": _flag,
    "positive": _flag,
    "random_state": _seed,
    "selection": _among("cyclic"),
}
_DISCRIMINANT: dict[str, Check] = {
    "shrinkage": _optional(_share),
    "priors": _optional(_priors),
    "store_covariance": _flag,
    "tol": _amount,
    "covariance_estimator": _among(None),
}
_TRANSFORMERS: dict[str, dict[str, Check]] = {
    "StandardScaler": {"copy": _flag, "with_mean": _flag, "with_std": _flag},
    "PCA": {
        "n_components": _optional(lambda value: _count(value) or (_share(value) and 0 < value < 1)),
        "copy": _flag,
        "whiten": _flag,
        "svd_solver": _among("auto", "full", "covariance_eigh"),
        "tol": _amount,
        "iterated_power": lambda value: _among("auto")(value) or _count(value),
        "n_oversamples": _count,
        "power_iteration_normalizer": _among("auto", "QR", "LU", "none"),
        "random_state": _seed,
    },
}
_MODELS: dict[str, dict[str, Check]] = {
    "LinearRegression": _LINEAR
    | {"n_jobs": lambda value: isinstance(value, Integral | None), "positive": _flag},
    "Ridge": _RIDGE,
    "RidgeClassifier": _RIDGE | {"class_weight": _class_weight},
    "Lasso": _NET,
    "ElasticNet": _NET,
    "PLSRegression": {
        "n_components": _count,
        "scale": _flag,
        "max_iter": _count,
        "tol": _amount,
        "copy": _flag,
    },
    "LinearDiscriminantAnalysis": _DISCRIMINANT
    | {"solver": _among("svd", "lsqr", "eigen"), "n_components": _optional(_count)},
    "QuadraticDiscriminantAnalysis": _DISCRIMINANT
    | {"solver": _among("svd", "eigen"), "reg_param": _share},
    "GaussianNB": {"priors": _optional(_priors), "var_smoothing": _amount},
}
_PIPELINE: dict[str, Check] = {
    "steps": lambda steps: len(dict(steps)) == len(steps) and not any("__" in n for n, _ in steps),
    "transform_input": lambda names: names in (None, ("X_val",)),  # The defaults.
    "memory": _among(None),
    "verbose": _off,
}


def read(model: Any) -> Recipe | str:
    """Return a model's recipe; else why it has none, or "" if it is of another kind altogether."""
    *before, last = estimators(model)
    if not any(_name(kind) in _MODELS for kind in type(last).__mro__):
        return ""
    steps = [_step(part, _TRANSFORMERS) for part in before] + [_step(last, _MODELS)]
    pipelines = [_step(part, {"Pipeline": _PIPELINE}) for part in _pipelines(model)]
    if reasons := [step for step in (*steps, *pipelines) if isinstance(step, str)]:
        return reasons[0]
    *transformers, final = (step for step in steps if isinstance(step, Step))
    if final.params.get("shrinkage") is not None and final["solver"] == "svd":
        return "shrinkage needs another solver than 'svd'"
    return Recipe(tuple(transformers), final)


def _pipelines(model: Any) -> list[Any]:
    if type(model) is not Pipeline:
        return []
    return [model, *(inner for _, step in model.steps for inner in _pipelines(step))]


@cache
def _name(kind: type) -> str:
    """The name of one of scikit-learn's own classes, which saves importing them all."""
    return kind.__name__ if kind.__module__.startswith("sklearn.") else ""


@cache
def _parameters(kind: type) -> tuple[str, ...]:
    """What `get_params` would find, which takes longer than a small fit."""
    return tuple(inspect.signature(kind).parameters)


def _step(estimator: Any, known: Mapping[str, Mapping[str, Check]]) -> Step | str:
    kind: type = type(estimator)
    name = kind.__name__
    if (checks := known.get(_name(kind))) is None:
        return f"{name} cannot be fitted from moments"
    params = {parameter: getattr(estimator, parameter) for parameter in _parameters(kind)}
    for parameter, value in params.items():
        if parameter not in checks or not checks[parameter](value):
            return f"{name}({parameter}={value!r}) cannot be fitted from moments"
    return Step(name, params)


def is_randomized(step: Step, n_rows: int, n_features: int) -> bool:
    """Return whether scikit-learn would pick its randomized solver for a PCA."""
    if step.name != "PCA" or step["svd_solver"] != "auto" or step["n_components"] is None:
        return False
    is_exact = 10 * n_features <= min(n_rows, 10_000) or max(n_rows, n_features) <= 500
    return not is_exact and bool(1 <= step["n_components"] < 0.8 * min(n_rows, n_features))
