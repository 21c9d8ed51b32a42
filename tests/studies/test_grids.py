"""A large grid's models are made on demand, and in the same way as a small one's."""

import gc

import cloudpickle
import numpy as np
import pytest
import xarray as xr
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import make_pipeline
from sklearn.tree import ExtraTreeRegressor

import dvalid as dv
from dvalid.engine.local import LocalEngine
from dvalid.routes import models
from dvalid.studies import grids
from tests.routes.refit.plain import NUMBERS, X


@pytest.fixture
def four_at_once(monkeypatch):
    def shrink():
        monkeypatch.setattr(models, "AT_ONCE", 4)
        monkeypatch.setattr(grids, "AT_ONCE", 4)

    return shrink


def test_models_equal_scikit_learns_own_clones(four_at_once):
    four_at_once()
    grid = {"alpha": [1, np.float32(2), np.ones(1)], "solver": ["svd", "sag"]}
    for own in (grid, grid | {"random_state": [None, 3]}):
        field = grids.Field.of(Ridge(tol=0.5), own, 7)
        for number, params in enumerate(ParameterGrid(own)):
            seed = {"random_state": params.get("random_state") or 7}
            assert vars(field.models[number]) == vars(Ridge(tol=0.5, **params | seed))


def test_a_bad_last_candidate_is_refused_at_once(four_at_once):
    four_at_once()
    with pytest.raises(dv.DvalidError, match="alhpa"):
        grids.Field.of(Ridge(), [{"alpha": 1}] * 9 + [{"alhpa": 1}], 0)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (ExtraTreeRegressor(), "max_depth"),
        (make_pipeline(Ridge()), "ridge__alpha"),
        (dv.Incremental(SGDRegressor(), epochs=1), "model__alpha"),
    ],
)
def test_portions_change_nothing(four_at_once, model, name):
    def sweep():
        return dv.sweep(model, (X, NUMBERS), grid={name: range(1, 11)}, cv=2).drop_vars("fit_time")

    whole = sweep()
    four_at_once()
    xr.testing.assert_identical(sweep(), whole)


def test_neither_the_models_held_nor_a_tasks_size_grow_with_the_grid(monkeypatch):
    seen = []

    def look_at_the_first_job(self, jobs, *_, **__):
        size = len(cloudpickle.dumps(next(iter(jobs)).function))
        gc.collect()
        seen.append((sum(type(own) is ExtraTreeRegressor for own in gc.get_objects()), size))
        raise InterruptedError

    monkeypatch.setattr(LocalEngine, "run", look_at_the_first_job)
    monkeypatch.setattr("dvalid.engine.start.CPU_COUNT", 1)
    for n_candidates in (2048, 8192):
        with pytest.raises(InterruptedError):
            dv.sweep(ExtraTreeRegressor(), (X, NUMBERS), grid={"max_depth": range(1, n_candidates)})
    assert seen[1][0] <= seen[0][0] < 1100
    assert seen[1][1] == seen[0][1]
