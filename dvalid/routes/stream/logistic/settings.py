"""Which logistic regressions are understood, and how to make fitted ones of them."""

import math
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import sklearn
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import validate_data

from dvalid.arrays import Array, Features, Floats
from dvalid.data.columns import dense_row_bytes
from dvalid.routes.problem import Problem
from dvalid.routes.stream.learning import steps_of
from dvalid.routes.stream.logistic.rows import may_be_numbers
from dvalid.routes.stream.logistic.survey import Survey

SOLVER = "newton-cholesky"
_HEEDED = {"C", "alpha", "class_weight", "fit_intercept", "max_iter", "solver", "tol"}
_IDLE = {"random_state", "warm_start"}  # With this solver, in a clone.
_SPARSEST = 16  # Rows are made dense, if that takes no more than this many times their memory.


def objection(model: Any, problem: Problem) -> str | None:
    """Return None for a model that is understood; else why not, or "" for another kind."""
    *head, last = (step.estimator for step in steps_of(model))
    if not isinstance(last, LogisticRegression):
        return ""
    if type(last) is not LogisticRegression:
        return f"{type(last).__name__} is not LogisticRegression itself"
    if last.solver != SOLVER:
        return f"only LogisticRegression(solver={SOLVER!r}) streams"
    if [type(step) for step in head] not in ([], [StandardScaler]):
        return "LogisticRegression streams alone, or behind one StandardScaler"
    if isinstance(model, Pipeline) and (unknown := _changed(model, {"steps"})):
        return f"Newton passes do not heed the pipeline's {unknown}"
    unknown = _changed(last, _HEEDED | _IDLE)
    unknown += [name for step in head for name in _changed(step, {"copy", "with_mean", "with_std"})]
    unknown += [name for name in ("max_iter", "tol") if getattr(last, name) == 0]
    if unknown:
        return f"Newton passes do not heed these values of {unknown}"
    if problem.weighted and sklearn.get_config()["enable_metadata_routing"]:
        return "Newton passes do not heed requests for routed weights"
    return _unsuited(problem, any(step.with_mean for step in head))


def _unsuited(problem: Problem, centres: bool) -> str | None:
    features = problem.source.columns["X"]
    if not may_be_numbers(features):
        return "Newton passes take only columns of numbers"
    if centres and problem.is_sparse:
        return "StandardScaler does not centre sparse rows"
    if dense_row_bytes(features.row_shape) > _SPARSEST * features.row_bytes:
        return "Newton passes would make very sparse rows dense"
    return None


def _changed(estimator: Any, known: set[str]) -> list[str]:
    """Return the other parameters that are not at their defaults."""
    default = Pipeline([]) if isinstance(estimator, Pipeline) else type(estimator)()
    defaults, given = default.get_params(deep=False), estimator.get_params(deep=False)
    return [name for name in given if name not in known and np.any(given[name] != defaults[name])]


@dataclass(frozen=True)
class Settings:
    """A candidate, as the Newton passes see it."""

    template: Any  # The model, fitted on a few rows.
    penalty: float
    centres: bool
    scales: bool

    @classmethod
    def of(cls, model: Any) -> Self:
        """Have scikit-learn check the parameters, and warn of them, by a fit of its own."""
        template = clone(model)
        *head, last = (step.estimator for step in steps_of(template))
        weights = last.class_weight
        # These rows are at the optimum from the start, and a dict would not name their classes.
        last.class_weight = None if isinstance(weights, dict) else weights
        template.fit(np.array([[-1.0], [1.0], [-1.0], [1.0]]), [0, 0, 1, 1])
        last.class_weight = weights
        penalty = last.alpha if isinstance(last.C, str) else 1 / last.C
        if not math.isfinite(penalty):
            raise ValueError(f"The penalty is {penalty}.")
        centres, scales = (
            any(getattr(s, name) for s in head) for name in ("with_mean", "with_std")
        )
        return cls(template, float(penalty), centres, scales)

    @property
    def solver(self) -> Any:
        """The logistic regression itself."""
        return steps_of(self.template)[-1].estimator

    def scaling(self, survey: Survey) -> tuple[Floats, Floats]:
        """Return what the scaler subtracts from each feature, and what it then divides by."""
        ones = np.ones_like(survey.mean)
        return survey.mean * self.centres, survey.scale if self.scales else ones

    def fitted(
        self, survey: Survey, classes: Array, weights: Floats, n_steps: int, example: Features
    ) -> Any:
        """Return the fitted model. `weights` has a row per score, and the intercepts last."""
        model = deepcopy(self.template)
        *head, last = (step.estimator for step in steps_of(model))
        for scaler in head:
            validate_data(scaler, example, skip_check_array=True)
            scaler.n_samples_seen_ = survey.weight
            scaler.mean_ = survey.mean if self.centres or self.scales else None
            scaler.var_, scaler.scale_ = (
                (survey.variance, survey.scale) if self.scales else [None] * 2
            )
            example = scaler.transform(example.copy())
        validate_data(last, example, skip_check_array=True)
        last.classes_, last.n_iter_ = classes, np.array([n_steps], np.int32)
        last.coef_, last.intercept_ = weights[:, :-1].copy(), weights[:, -1].copy()
        return model
