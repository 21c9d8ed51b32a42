import threading
import time

import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.model_selection import KFold
from sklearn.svm import SVR

import dvalid as dv
from dvalid.engine.base import Job
from dvalid.engine.budget import Budget
from dvalid.engine.local import LocalEngine
from dvalid.engine.progress import Progress
from dvalid.engine.start import start_engine
from dvalid.routes import schemes

DATA = np.random.default_rng(0).normal(size=(20_000, 50)), np.arange(20_000.0)


class Unfittable(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        raise AssertionError("It was fitted.")

    def predict(self, X):
        return X[:, 0]


@pytest.mark.parametrize("study", [dv.cross_validate, dv.fit])
def test_a_refit_past_the_budget_is_refused_before_any_fit(study):
    figures = (
        r"needs about 1\d\.\d+ MiB in one process, and there is room for 2\.00 MiB.*dv\.Forest"
    )
    with pytest.raises(MemoryError, match=figures) as refusal:
        study(Unfittable(), DATA, memory_limit="8MiB")
    assert isinstance(refusal.value, dv.DvalidError)


def test_a_splitter_that_lists_rows_is_refused_past_this_machines_memory(monkeypatch):
    monkeypatch.setattr(schemes, "machine_memory", lambda: 2**20)
    with pytest.raises(MemoryError, match=r"lists 20,000 rows.*dv\.KFold"):
        dv.plan(SVR(), DATA, cv=KFold(2))


def test_scoring_refuses_to_gather_more_predictions_than_fit():
    with pytest.raises(MemoryError, match="Gathering 20,000 predictions"):
        dv.score(Ridge().fit(*DATA), DATA, metrics="neg_max_error", memory_limit="1MB")


def test_a_plan_lists_routes_that_share_a_name():
    models = {
        "a": dv.Incremental(SGDClassifier()),
        "b": LogisticRegression(solver="newton-cholesky"),
    }
    plan = dv.plan(models, (DATA[0], DATA[1] % 2))
    assert plan.routes.index.tolist() == ["stream", "stream"]
    assert repr(plan).count("stream:") == 2


def test_a_plan_shows_each_route_and_fits_nothing():
    models = {"<b>": Unfittable(), "forest": dv.ForestRegressor(7)}
    grid = {"forest": {"n_estimators": [2, 7]}}
    ample = dv.plan(models, DATA, grid=grid, cv=3)
    assert ample.fits
    assert ample.routes["candidates"].to_dict() == {"bagging": 2, "refit": 1}
    assert ample.routes.loc["refit", "tasks"] == 3
    assert not ample.routes["scratch"].any()
    tight = dv.plan(models, DATA, grid=grid, cv=3, memory_limit=2**23)
    assert (tight.fits, tight.limit, tight.room) == (False, 2**23, 2**21)
    assert tight.routes.loc["bagging", "scratch"] > 20_000 * 50
    for shown in (repr(tight), tight._repr_html_()):
        assert "Refused: Fitting Unfittable on 13,334 rows" in shown
        assert "bagging" in shown


@pytest.mark.parametrize("limit", ["plenty", "", -1, 2, True, np.inf, [1]])
def test_a_bad_limit_is_refused(limit):
    with pytest.raises(dv.DvalidError, match="such as '2GB'"):
        dv.plan(SVR(), DATA, memory_limit=limit)


running, most, lock = [], [], threading.Lock()


def occupy():
    with lock:
        running.append(1)
        most.append(len(running))
    time.sleep(0.2)
    running.pop()


@pytest.fixture(scope="module")
def threads():
    """One worker with four threads, in this process."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "40GB"}
    options["protocol"] = "tcp"
    with (
        LocalCluster(n_workers=1, threads_per_worker=4, processes=False, **options) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize(("claim", "at_once"), [(400_000, 2), (5_000_000, 1)])
def test_jobs_are_admitted_by_bytes(on_cluster, claim, at_once, threads):
    most.clear()
    local = LocalEngine(Budget(4_000_000, 4), Progress(False))
    with start_engine(threads, limit=4_000_000) if on_cluster else local as engine:
        engine.gather([Job("occupy", occupy, memory=claim)] * 4)
    assert (len(most), max(most)) == (4, at_once)


def test_the_limit_is_the_workers_own_unless_a_lower_one_is_given(cluster):
    own = min(w["memory_limit"] for w in cluster.scheduler_info()["workers"].values())
    for given, expected in ((None, own), ("1TB", own), ("1GB", 10**9)):
        assert dv.plan(SVR(), DATA, client=cluster, memory_limit=given).limit == expected
