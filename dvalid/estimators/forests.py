"""Random forests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from dvalid.arrays import Array, Floats, Ints
from dvalid.block import as_labels, narrowed
from dvalid.data.columns import cut
from dvalid.data.dataset import Dataset
from dvalid.engine.base import Job
from dvalid.engine.start import start_engine, start_here
from dvalid.errors import InputError
from dvalid.routes.bagging.forests import fit_forest
from dvalid.routes.models import definite_seed
from dvalid.routes.problem import Problem
from dvalid.studies.columns import blaming_columns
from dvalid.trees.forest import Forest
from dvalid.trees.recipe import Recipe

_JOB_ROWS = 8192, 131_072  # The fewest and the most rows that are predicted together.


class _Forest(BaseEstimator):  # type: ignore[misc]
    n_estimators: int
    max_features: Any
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    max_depth: int | None
    max_samples: Any
    bootstrap: bool
    class_weight: Any
    warm_start: bool
    random_state: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the trees from arrays, on the current Dask client or this machine's cores.

        Bags draw whole `groups`. For a store or any other dataset, use `dvalid.fit`.
        """
        recipe, start = self.recipe(), self.grown() if self.warm_start else None
        if y is None:
            raise InputError("A forest requires y to be passed, but the target y is None.")
        data = Dataset(self._features(X), self._targets(y), groups=groups, weights=sample_weight)
        with blaming_columns(data), start_engine(progress=False) as engine:
            problem = Problem.of(engine, data.source, recipe.classifies)
            return self.adopt(fit_forest(problem, recipe, start))

    def predict(self, X: Any) -> Array:
        """Return each row's class, or its value."""
        mean, target = self._mean(X), self._forest.target
        return target.decode(mean.argmax(axis=1) if target.n_classes else mean)

    @property
    def estimators_(self) -> Sequence[Self]:
        """Each tree, as a forest of one."""
        check_is_fitted(self)
        return _OnDemand(len(self._forest.trees), self._member)

    @property
    def estimators_samples_(self) -> Sequence[Ints]:
        """The training rows that each tree drew, with repeats."""
        check_is_fitted(self)
        return _OnDemand(len(self._forest.trees), self._forest.sample)

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the fall in impurity."""
        check_is_fitted(self)
        return self._forest.importances()

    @property
    def n_splits_(self) -> Ints:
        """How often each feature is split on, over all trees."""
        check_is_fitted(self)
        features = [tree.split_on for tree in self._forest.trees]
        return np.bincount(np.concatenate(features), minlength=self.n_features_in_)

    @property
    def n_nodes_(self) -> int:
        """How many nodes there are, leaves included, over all trees."""
        check_is_fitted(self)
        return sum(len(tree.nodes) for tree in self._forest.trees)

    def recipe(self) -> Recipe:
        """Return the checked settings, for dvalid's routes."""
        settings, grown = self.get_params(), self.grown()
        warm_start, seed = settings.pop("warm_start"), settings.pop("random_state")
        if warm_start and grown and not isinstance(seed, Integral):
            seed = grown.recipe.seed
        return Recipe(classifies=is_classifier(self), seed=definite_seed(seed), **settings)

    def grown(self) -> Forest | None:
        """Return the fitted trees, for dvalid's routes."""
        return vars(self).get("_forest")

    def adopt(self, forest: Forest) -> Self:
        """Take the trees that a route has grown."""
        self._forest = forest
        self.n_features_in_ = len(forest.growth.bins.categorical)
        self.__dict__.pop("feature_names_in_", None)
        if (names := forest.growth.bins.names) and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)
        if forest.target.classes is not None:
            self.classes_ = forest.target.classes
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.multi_output = isinstance(self, RegressorMixin)
        return tags

    def _member(self, number: int) -> Self:
        one = replace(self._forest, trees=self._forest.trees[number : number + 1], first=number)
        member = type(self)(**self.get_params() | {"n_estimators": 1})
        return member.adopt(one)

    def _features(self, X: Any) -> Any:
        if isinstance(X, pd.DataFrame) and not X.empty:
            return X
        return check_array(X, accept_sparse="csr", ensure_all_finite=False, estimator=self)

    def _targets(self, y: Any) -> Array:
        y = narrowed(as_labels(column_or_1d(y, warn=True) if is_classifier(self) else y))
        if pd.isna(y).any():
            raise InputError("Input y contains NaN. Use dvalid.fit, which leaves such rows out.")
        if is_classifier(self) and y.dtype.kind in "fc":
            check_classification_targets(check_array(y, ensure_2d=False, input_name="y"))
        return np.asarray(y)

    def _mean(self, X: Any) -> Floats:
        check_is_fitted(self)
        features = self._features(X)
        validate_data(
            self, X if hasattr(X, "columns") else features, reset=False, skip_check_array=True
        )
        n_rows, (fewest, most) = features.shape[0], _JOB_ROWS
        if n_rows <= fewest:
            return self._forest.mean(features)
        with start_here() as engine:
            step = min(max(fewest, -(-n_rows // engine.threads)), most)
            parts = (cut(features, start, start + step) for start in range(0, n_rows, step))
            jobs = [Job("predict", partial(self._forest.mean, part)) for part in parts]
            return np.concatenate(engine.gather(jobs))


@dataclass(frozen=True)
class _OnDemand(Sequence[Any]):
    size: int
    make: Callable[[int], Any]

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> Any:
        chosen = range(self.size)[index]
        return [*map(self.make, chosen)] if isinstance(chosen, range) else self.make(chosen)


class ForestClassifier(ClassifierMixin, _Forest):  # type: ignore[misc]
    """Bagged classification trees, split by Gini impurity.

    Features are binned into one byte each; one with at most 255 distinct values keeps them all.
    NaN is learned, and a DataFrame's text and category columns are split as categories. Tree t
    depends only on the data, the seed and t.

    Parameters
    ----------
    n_estimators : int
    max_features : {"sqrt", "third", "log2"}, int, float or None
        How many features each node draws, rounded up. None means all.
    min_samples_leaf : int
        A row that was drawn twice counts twice.
    min_weight_fraction_leaf : float
        The least share of the bag's weight in a leaf, up to 0.5.
    max_depth : int, optional
    max_samples : float or int
        The share of rows, or of groups, that each tree draws, rounded up; or their number.
    bootstrap : bool
        Whether to draw with replacement.
    class_weight : "balanced" or dict, optional
        Like row weights, these enter the splits and the leaves, and never the draw.
    warm_start : bool
        Whether another `fit`, on the same data, keeps the trees and grows only the rest.
    random_state : int, optional

    Examples
    --------
    >>> forest = ForestClassifier(20, random_state=0).fit([[0], [1], [8], [9]], list("aabb"))
    >>> forest.predict([[0.5], [8.5]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_features: Any = "sqrt",
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = None,
        max_samples: Any = 1.0,
        bootstrap: bool = True,
        class_weight: Any = None,
        warm_start: bool = False,
        random_state: Any = None,
    ) -> None:
        _store_parameters(**locals())

    def predict_proba(self, X: Any) -> Floats:
        """Return the mean over the trees of the leaves' class shares, as (rows, classes)."""
        return self._mean(X)


class ForestRegressor(RegressorMixin, _Forest):  # type: ignore[misc]
    """Bagged regression trees for one or more targets, split by squared error.

    The parameters are those of `ForestClassifier`, and `class_weight` must be None.

    Examples
    --------
    >>> forest = ForestRegressor(1, min_samples_leaf=2, bootstrap=False)
    >>> forest.fit([[0], [1], [8], [9]], [1, 2, 5, 7]).predict([[0], [9]]).tolist()
    [1.5, 6.0]
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_features: Any = "third",
        min_samples_leaf: int = 5,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = None,
        max_samples: Any = 1.0,
        bootstrap: bool = True,
        class_weight: None = None,
        warm_start: bool = False,
        random_state: Any = None,
    ) -> None:
        _store_parameters(**locals())


def _store_parameters(self: _Forest, **parameters: Any) -> None:
    self.__dict__.update(parameters)
