"""Estimators that bring another one to data too large for it."""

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
from dvalid.block import FIELDS, Block, as_labels, check_lengths, narrowed
from dvalid.errors import InputError, whole_number
from dvalid.routes.models import classifies, configured, definite_seed
from dvalid.routes.stream.epochs import Epochs
from dvalid.routes.stream.recipe import Recipe
from dvalid.routes.stream.sample import Sample
from dvalid.target import Census


def _inner_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.model), method)


class _Wrapper(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    model: Any
    random_state: Any
    wrapped: Callable[[], Recipe]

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
        if isinstance(self.model, type) or not hasattr(self.model, "__sklearn_tags__"):
            classifies(self.model)  # This says what is wrong with it.
        inner = deepcopy(get_tags(self.model))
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

    def _seeded(self) -> tuple[Any, int]:
        """Return the model, which is repeatable if there is a `random_state`, and the seed."""
        classifies(self.model)
        seed = self.random_state
        # The parts get the seed that a study gives them by default, so that the two agree.
        model = self.model if seed is None else configured(self.model, {}, 0)
        return model, definite_seed(seed)

    def _fit(self, X: Any, y: Any, weights: Any, groups: Any = None) -> Self:
        recipe = self.wrapped()
        values = (_features(X), self._targets(y), as_labels(groups), _weights(weights))
        given = {name: own for name, own in zip(FIELDS, values, strict=True) if own is not None}
        n_rows = check_lengths({name: own.shape[0] for name, own in given.items()})
        rows = Block(0, np.arange(n_rows), **given)
        Census.take(lambda summarise, combine: summarise(rows), classifies(self))
        recipe.check(given)
        return self.adopt(recipe.fit(rows))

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


class Incremental(_Wrapper):
    """Train a `partial_fit` estimator on batches that are drawn from all the rows.

    In dvalid's studies it holds a few batches at a time, and sorts rows that do not fit in memory
    on disk. The batches depend only on the number of training rows and the seed.

    Parameters
    ----------
    model : estimator
        A classifier or regressor with `partial_fit`, or a pipeline that ends in one. Each step
        before it has `partial_fit` and gets one pass, or is stateless or frozen.
    epochs : int
        Passes over the rows. Naive Bayes counts a row again in each, so give it 1.
    batch_size : int
        The most rows in one call of `partial_fit`.
    random_state : int, optional
        Seeds the batches. If it is given, parts of the model whose own seed is None get 0.

    Attributes
    ----------
    estimator_ : estimator
        The fitted copy of `model`.

    Examples
    --------
    >>> from sklearn.linear_model import SGDClassifier
    >>> model = Incremental(SGDClassifier(), random_state=0)
    >>> model.fit([[-2], [-1], [1], [2]], list("aabb")).predict([[-3], [3]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self, model: Any, *, epochs: int = 5, batch_size: int = 8192, random_state: Any = None
    ) -> None:
        self.model = model
        self.epochs = epochs
        self.batch_size = batch_size
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on rows in memory. For a store or any other dataset, use `dvalid.fit`."""
        return self._fit(X, y, sample_weight)

    def wrapped(self) -> Epochs:
        """Return the checked settings, for dvalid's routes."""
        model, seed = self._seeded()
        epochs = whole_number("epochs", self.epochs, least=1)
        return Epochs(model, epochs, whole_number("batch_size", self.batch_size, least=1), seed)


class Subsample(_Wrapper):
    """Fit any model on a sample of the training rows, and predict any rows with it.

    The sample is stratified by class, or by the deciles of a single target, and keeps the rows'
    order. In dvalid's studies only the sample is loaded, and every test row is scored.

    Parameters
    ----------
    model : estimator
    max_rows : int
        The sample's size. With no more rows than this, the model gets them all.
    random_state : int, optional
        Seeds the sample. If it is given, parts of the model whose own seed is None get 0.

    Attributes
    ----------
    estimator_ : estimator
        The fitted copy of `model`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> Subsample(GaussianNB(), 30).fit(*load_iris(return_X_y=True)).estimator_.class_count_
    array([10., 10., 10.])
    """

    def __init__(self, model: Any, max_rows: int, *, random_state: Any = None) -> None:
        self.model = model
        self.max_rows = max_rows
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit on a sample of rows in memory. For a store or any other dataset, use `dvalid.fit`."""
        return self._fit(X, y, sample_weight, groups)

    def wrapped(self) -> Sample:
        """Return the checked settings, for dvalid's routes."""
        model, seed = self._seeded()
        return Sample(model, whole_number("max_rows", self.max_rows, least=1), seed)
