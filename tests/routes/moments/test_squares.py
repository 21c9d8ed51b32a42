"""Squared errors from the sums alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from zarr.storage import LocalStore

import dvalid as dv
from dvalid.engine.budget import Budget
from tests.routes.moments.cases import TWISTS, compare, in_blocks, make, plain_loop, weights_for
from tests.routes.moments.test_route import Counting

SQUARED = {"metrics": ["mse", "rmse", "r2"], "predictions": False}
MODELS = {"plain": LinearRegression(), "scaled": make_pipeline(StandardScaler(), Ridge())}


@pytest.mark.parametrize("twist", TWISTS[:-1])
@pytest.mark.parametrize("n_targets", [1, 3])
def test_equal_the_plain_loop(twist, n_targets, monkeypatch):
    in_blocks(monkeypatch)
    X, y, exact = make(twist, n_targets=n_targets)
    weights = weights_for(y) if n_targets == 1 else None
    data, exact = (dv.Dataset(own, y, weights=weights) for own in (X, exact))
    assert compare(MODELS, data, exact, cv=3, train_score=True, route=None, **SQUARED)


@pytest.mark.parametrize(
    "cv", [dv.Bootstrap(3), dv.RollingOrigin(3), dv.Resubstitution(), dv.Holdout()], ids=repr
)
def test_other_splits(cv):
    grid = {"n_components": [1, 3, 6]}  # The last fails.
    assert compare(PLSRegression(), make(n_targets=2)[:2], grid=grid, cv=cv, **SQUARED)


@pytest.mark.parametrize(("twist", "n_reads"), [("plain", 1), ("offset", 1), ("perfect", 2)])
def test_one_read_serves_unless_the_errors_cancel(twist, n_reads, tmp_path, monkeypatch):
    monkeypatch.setattr(Budget, "slack", 0)
    X, y, exact = make(twist, n_rows=400)
    dv.Dataset(X, y).to_zarr(tmp_path / "s", chunk_rows=100)
    data = dv.open_dataset(Counting(LocalStore(tmp_path / "s", read_only=True)))
    assert dv.plan(LinearRegression(), data, **SQUARED).routes.passes["moments"] == 1
    Counting.reads.clear()
    result = dv.cross_validate(LinearRegression(), data, **SQUARED)
    assert [n for key, n in Counting.reads.items() if key.startswith("X/c")] == [n_reads] * 4
    expected = plain_loop(LinearRegression(), (exact, y), **SQUARED)
    assert_allclose(result.score, expected.score[0], 1e-5 if twist == "perfect" else 1e-9)


def test_a_checkpoint_of_squares_does_not_answer_for_absolute_errors(tmp_path):
    data = make()[:2]
    dv.cross_validate(Ridge(), data, metrics="mse", checkpoint=tmp_path)
    resumed = dv.cross_validate(Ridge(), data, checkpoint=tmp_path)
    assert np.isfinite(resumed.score).all()
    assert_allclose(resumed.score, dv.cross_validate(Ridge(), data).score)
