"""Estimators that bring another one to data too large for it."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from dvalid.block import Block, check_lengths
from dvalid.errors import whole_number
from dvalid.estimators.front import Front
from dvalid.routes.models import classifies, configured, definite_seed
from dvalid.routes.stream.epochs import Epochs
from dvalid.routes.stream.recipe import Recipe
from dvalid.routes.stream.sample import Sample
from dvalid.target import Census


class _Wrapper(Front):
    wrapped: Callable[[], Recipe]

    def _seeded(self) -> tuple[Any, int]:
        """Return the model, which is repeatable if there is a `random_state`, and the seed."""
        classifies(self.model)
        seed = self.random_state
        # The parts get the seed that a study gives them by default, so that the two agree.
        model = self.model if seed is None else configured(self.model, {}, 0)
        return model, definite_seed(seed)

    def _fit(self, X: Any, y: Any, weights: Any, groups: Any = None) -> Self:
        recipe = self.wrapped()
        given = self._rows(X, y, weights, groups)
        n_rows = check_lengths({name: own.shape[0] for name, own in given.items()})
        rows = Block(0, np.arange(n_rows), **given)
        Census.take(lambda summarise, combine: summarise(rows), classifies(self))
        recipe.check(given)
        return self.adopt(recipe.fit(rows))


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
