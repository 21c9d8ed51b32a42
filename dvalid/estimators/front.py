"""What the estimators that wrap another have in common."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import check_array, column_or_1d, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from dvalid.arrays import Array, Features
from dvalid.block import FIELDS, as_labels, narrowed
from dvalid.errors import InputError
from dvalid.routes.models import classifies


def _inner_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self._template), method)


class Front(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts with `estimator_`, a fitted copy of `model`."""

    model: Any
    random_state: Any

    def adopt(self, fitted: Any) -> Self:
        """Take the inner model that a route has fitted."""
        self.estimator_ = fitted
        return self

    def predict(self, X: Any) -> Any:
        """Return the fitted model's predictions."""
        return self._fitted.predict(X)

    @available_if(_inner_has("predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """Return the fitted model's class probabilities."""
        return self._fitted.predict_proba(X)

    @available_if(_inner_has("predict_log_proba"))  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Any:
        """Return their logarithms."""
        return self._fitted.predict_log_proba(X)

    @available_if(_inner_has("decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        """Return the fitted model's class scores."""
        return self._fitted.decision_function(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Return the fitted model's own score."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self._fitted.score(X, y, **weights)

    @property
    def classes_(self) -> Any:
        """The fitted model's classes."""
        return self._fitted.classes_

    @property
    def n_features_in_(self) -> Any:
        """How many features it was fitted on."""
        return self._fitted.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        """Their names, if they had any."""
        return self._fitted.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(model := self._template, type) or not hasattr(model, "__sklearn_tags__"):
            classifies(model)  # This says what is wrong with it.
        inner = deepcopy(get_tags(model))
        for name in ("estimator_type", "classifier_tags", "regressor_tags", "input_tags"):
            setattr(tags, name, getattr(inner, name))
        tags.target_tags, tags.non_deterministic = inner.target_tags, inner.non_deterministic
        tags.target_tags.required = True
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = tags.target_tags.multi_output = False
        return tags

    @property
    def _fitted(self) -> Any:
        check_is_fitted(self)
        return self.estimator_

    @property
    def _template(self) -> Any:
        """The unfitted model that says what kind of estimator this is."""
        return self.model

    def _rows(self, X: Any, y: Any, weights: Any, groups: Any) -> dict[str, Any]:
        """Return the checked arguments of `fit`, by the fields of a block."""
        values = (_features(X), self._targets(y), as_labels(groups), _weights(weights))
        return {name: own for name, own in zip(FIELDS, values, strict=True) if own is not None}

    def _targets(self, y: Any) -> Array:
        if y is None:
            name = type(self).__name__
            raise InputError(f"{name} requires y to be passed, but the target y is None.")
        if not get_tags(self).target_tags.multi_output and np.asarray(y).shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        targets = narrowed(as_labels(y))
        if pd.isna(targets).any():
            raise InputError("Input y contains NaN. Use dvalid.fit, which leaves such rows out.")
        if targets.dtype.kind == "c":
            raise InputError("Complex data not supported. Pass a target of real numbers.")
        return targets


def _features(X: Any) -> Features:
    """Return rows that can be taken by position. Checking them is the inner model's business."""
    if sparse.issparse(X):
        return X.tocsr()
    if isinstance(X, pd.DataFrame | pd.Series):
        return X
    is_text = isinstance(X, list | tuple) and all(isinstance(row, str | dict) for row in X)
    return np.asarray(X, object if is_text else None)


def _weights(weights: Any) -> Any:
    if weights is None:
        return None
    weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.ndim != 1:
        raise InputError(f"sample_weight has the shape {weights.shape}. Pass one weight per row.")
    return weights
