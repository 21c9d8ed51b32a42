"""Users' annotations may name what is imported only for a type checker."""

from typing import TYPE_CHECKING

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor

import dvalid as dv
from dvalid.engine.preflight import pickled

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Mean(RegressorMixin, BaseEstimator):
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike = None):
        self.mean_ = np.average(y, weights=sample_weight)
        return self

    partial_fit = fit

    def predict(self, X: ArrayLike):
        return np.full(len(X), self.mean_)


def distance(observed: ArrayLike, predicted: ArrayLike, sample_weight: ArrayLike = None):
    return np.average(abs(observed - predicted), weights=sample_weight)


@pytest.mark.parametrize("model", [Mean(), dv.Incremental(Mean())], ids=["refit", "stream"])
def test_weights_reach_a_model_and_a_metric(model):
    rows = np.arange(40.0)
    data = dv.Dataset(rows[:, None], rows**2, groups=rows // 4, weights=rows + 1)
    metric = dv.Metric("distance", distance, greater_is_better=False)
    expected = dv.cross_validate(DummyRegressor(), data, metrics="mae").score
    np.testing.assert_allclose(dv.cross_validate(model, data, metrics=metric).score, expected)


def test_code_that_cannot_travel_for_its_annotation_is_told_so():
    def local(X: ArrayLike): ...

    with pytest.raises(dv.DvalidError, match=r"in an annotation, name 'ArrayLike'.*in quotes"):
        pickled(local)
