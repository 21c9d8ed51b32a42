"""Folds that lack a class, fits that fail, and estimators that write to their input."""

import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge

import dvalid as dv
from tests.routes.refit.plain import CLASSES, NUMBERS, Probe, Vandal, X, loop
from tests.routes.stream.stream_cases import in_blocks


def test_a_class_missing_from_a_fold_shifts_no_column():
    train, test = np.flatnonzero(CLASSES != 1), np.flatnonzero(CLASSES == 1)
    model = LogisticRegression()
    result = dv.cross_validate(model, (X, CLASSES), cv=[(train, test)], predictions=True)
    expected = np.insert(loop(model, X, CLASSES, [(train, test)], "predict_proba"), 1, 0, axis=1)
    assert_allclose(result.probability[0, test], expected)
    assert result.score.sel(metric="error") == 1


class CountsRows(Ridge):
    def predict(self, X):
        return np.full(len(X), len(X))


def test_test_rows_of_small_blocks_are_predicted_together():
    table, cv = pd.DataFrame(X), dv.KFold(5)
    data = in_blocks(dv.Dataset(table, NUMBERS), 15)
    assert (dv.cross_validate(CountsRows(), data, cv=cv, predictions=True).prediction == 12).all()
    data = in_blocks(dv.Dataset(table, NUMBERS), 4)
    assert dv.cross_validate(CountsRows(), data, cv=cv, predictions=True).prediction.max() < 8
    result = dv.cross_validate(Ridge(), data, cv=cv, predictions=True, shortcuts=False)
    assert_allclose(result.prediction[0], loop(Ridge(), X, NUMBERS, cv.split(X, NUMBERS)))


def fail_without_row_0(rows, y):
    return 1 / int(NUMBERS[0] in y)


@pytest.mark.parametrize("cv", [3, dv.LeaveOneOut()])
def test_one_failed_fit_voids_its_candidate_alone(cv):
    models = {"bad": Probe(fail_without_row_0), "good": Ridge()}
    result = dv.sweep(models, (X, NUMBERS), cv=cv, train_score=True)
    failures = result.failure.values.reshape(2, -1)
    assert list(filter(None, failures[0])) == ["ZeroDivisionError: division by zero"]
    assert not any(failures[1])
    assert result.score[0].isnull().all()
    assert result.train_score[0].isnull().all()
    assert_allclose(result.score[1], dv.cross_validate(Ridge(), (X, NUMBERS), cv=cv).score)
    assert cv != 3 or result.fold_score[0, :, 0].isnull().sum() == 1


def test_a_prediction_of_nan_is_a_failure():
    result = dv.sweep({"nan": Probe(lambda X, y: np.nan), "good": Ridge()}, (X, NUMBERS), cv=2)
    assert result.failure[0, 0] == "ValueError: predict gave NaN."


def test_if_all_fail_the_first_error_is_raised_with_its_origin():
    with pytest.raises(ValueError, match="Got -1 instead") as caught:
        dv.sweep(Ridge(), (X, NUMBERS), grid={"alpha": [-1, -2]})
    assert "validate_parameter_constraints" in caught.value.__notes__[0]


def test_an_error_that_cannot_be_pickled_keeps_its_text():
    def fail(X, y):
        raise KeyError(threading.Lock())

    with pytest.raises(RuntimeError, match="KeyError: <unlocked"):
        dv.cross_validate(Probe(fail), (X, NUMBERS))


@pytest.mark.parametrize("kind", [np.array, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("cv", [dv.LeaveOneOut(), dv.Resubstitution()], ids=repr)
@pytest.mark.parametrize("train_score", [False, True])
def test_an_estimator_that_writes_to_its_input_harms_nothing(kind, cv, train_score):
    n = 25  # Enough fits for the candidates to share a job.
    features, y, grid = kind(X[:4].copy()), NUMBERS[:4].copy(), {"shift": range(n * 4)}
    grid = grid if isinstance(cv, dv.Resubstitution) else {"shift": range(n)}
    result = dv.sweep(
        Vandal(), (features, y), grid=grid, cv=cv, predictions=True, train_score=train_score
    )
    dv.score(fitted := dv.fit(Vandal(), (features, y)), (features, y))
    dv.predict(fitted, features).compute()
    expected = loop(Vandal(), X[:4], NUMBERS[:4], cv.split(X[:4]))
    assert_allclose(result.prediction[:, 0], np.tile(expected, (len(grid["shift"]), 1)))
    assert_array_equal(features.toarray() if sparse.issparse(features) else features, X[:4])
    assert_array_equal(y, NUMBERS[:4])
