import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import dvalid as dv
from dvalid.data import source
from tests.routes.refit.plain import CLASSES, GROUPS, NUMBERS, WEIGHTS, X, loop

ROWS = np.arange(60)[:, None]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 23 * 32)


def rows_of(views):
    return [view.load()[0][:, 0] for view in views]


@pytest.mark.parametrize("y", [CLASSES, NUMBERS, None])
@pytest.mark.parametrize("order", ["random", "blocked"])
def test_the_parts_are_those_of_holdout(y, order):
    views = dv.train_test_split(dv.Dataset(ROWS, y), order=order, random_state=4)
    (expected,) = dv.Holdout(order=order, random_state=4).split(ROWS, y)
    assert [rows.tolist() for rows in rows_of(views)] == [rows.tolist() for rows in expected]
    assert [view.n_rows for view in views] == [45, 15]


def test_three_parts_keep_groups_whole_and_leave_out_rows_without_a_target():
    y = np.where(np.arange(60) == 7, np.nan, NUMBERS)
    parts = rows_of(dv.train_test_split(dv.Dataset(ROWS, y, groups=GROUPS), test=2, validation=3))
    assert [len(set(GROUPS[rows])) for rows in parts] == [7, 3, 2]
    assert_array_equal(np.sort(np.concatenate(parts)), np.delete(np.arange(60), 7))


@pytest.mark.parametrize("order", ["random", "blocked"])
@pytest.mark.parametrize("kind", ["memory", "dask", "store"])
def test_studies_work_on_views_of_views(tmp_path, kind, order):
    def parts(data):
        train, test = dv.train_test_split(data, order=order)
        return dv.train_test_split(train, order=order)[0], test

    data = dv.Dataset(da.from_array(X, 20) if kind == "dask" else X, NUMBERS, weights=WEIGHTS)
    train, test = parts(data.to_zarr(tmp_path / "s", chunk_rows=23) if kind == "store" else data)
    own, other = rows_of(parts(dv.Dataset(ROWS, NUMBERS)))
    model = Ridge().fit(X[own], NUMBERS[own], WEIGHTS[own])
    fitted = dv.fit(Ridge(), train)
    made = dv.predict(fitted, test)
    assert_array_equal(made.row, other)
    assert_allclose(made, model.predict(X[other]))
    r2 = model.score(X[other], NUMBERS[other], WEIGHTS[other])
    assert_allclose(dv.score(fitted, test, metrics="r2").score, r2)
    for cv in (dv.KFold(2), KFold(2)):
        result = dv.cross_validate(Ridge(), train, cv=cv, predictions=True)
        made = loop(model, X[own], NUMBERS[own], cv.split(own), sample_weight=WEIGHTS[own])
        assert_array_equal(result.row, own)
        assert_allclose(result.prediction[0], made)


@pytest.mark.parametrize("options", [{"test": 0}, {"test": 0.6, "validation": 0.5}, {"order": "x"}])
def test_impossible_parts_are_refused(options):
    with pytest.raises(dv.DvalidError):
        dv.train_test_split((X, NUMBERS), **options)
