"""Workers that are lost, or join late, change nothing."""

import os
import threading
import time
from dataclasses import replace

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import dvalid as dv
from dvalid.data import source
from dvalid.engine import cluster, roster, tracker
from dvalid.engine.base import Job
from dvalid.engine.start import start_engine
from dvalid.routes.bagging import counting
from tests.clusters import until
from tests.routes.bagging.examples import example
from tests.routes.refit.plain import NUMBERS, Probe
from tests.routes.refit.plain import X as SMALL

X, Y = make_classification(600, 6, random_state=0)


def sweep(model, **grid):
    def study(data, **options):
        result = dv.sweep(model, data, grid=grid, cv=dv.KFold(2, repeats=2), **options)
        return result[["score", "fold_score", "failure"]]

    return study


STUDIES = {
    "refit": sweep(DecisionTreeClassifier(), max_depth=range(1, 7)),
    "moments": sweep(RidgeClassifier(), alpha=[1, 100]),
    "neighbors": sweep(KNeighborsClassifier(), n_neighbors=[1, 5]),
    "stream": sweep(dv.Incremental(SGDClassifier(), epochs=1), model__alpha=[0.01, 0.1, 1, 10]),
    "logistic": sweep(LogisticRegression(solver="newton-cholesky"), tol=[1e-4, 1e-6]),
    "forest": lambda data, **options: dv.oob_error(dv.ForestClassifier(40), data, **options),
}


@pytest.fixture
def data(request, monkeypatch, tmp_path):
    monkeypatch.setattr(source, "BLOCK_BYTES", 50 * 48)
    if request.param == "scattered":
        monkeypatch.setattr(cluster, "_SMALL", X.nbytes)
    data = dv.Dataset(da.from_array(X, (150, -1)) if request.param == "dask" else X, Y)
    return data.to_zarr(tmp_path / "store", chunk_rows=50) if request.param == "store" else data


@pytest.fixture
def strike(monkeypatch):
    """Arranges faults, each for the next time that a task ends, once the labels are counted."""
    faults, handle = [], tracker.Tracker._handle

    def handle_and_strike(self, origin, future, *outcome):
        if faults and future.status == "finished" and not future.key.startswith(("lab", "dig")):
            faults.pop(0)()
        handle(self, origin, future, *outcome)

    monkeypatch.setattr(tracker.Tracker, "_handle", handle_and_strike)
    yield lambda *more: faults.extend(more)
    assert not faults


@pytest.mark.parametrize(
    ("name", "data"),
    [(name, "scattered") for name in STUDIES]
    + [("refit", "store"), ("refit", "dask"), ("forest", "store")],
    indirect=["data"],
)
def test_all_workers_may_be_killed_in_turn(fleet, strike, name, data):
    first = fleet.pids()
    strike(lambda: fleet.kill(1), lambda: fleet.kill(1))
    result = STUDIES[name](data, client=fleet.client)
    assert fleet.n_deaths == 2
    assert first.isdisjoint(process.pid for process in fleet.processes)
    xr.testing.assert_allclose(result, STUDIES[name](data), rtol=1e-9)


@pytest.mark.parametrize("data", ["store"], indirect=True)
@pytest.mark.parametrize("name", ["refit", "forest"])
def test_one_worker_may_be_killed_for_good(fleet, strike, name, data):
    fleet.size = 1
    strike(lambda: fleet.kill(1))
    result = STUDIES[name](data, client=fleet.client)
    assert (fleet.n_deaths, len(fleet.pids())) == (1, 1)
    xr.testing.assert_allclose(result, STUDIES[name](data), rtol=1e-9)


@pytest.mark.parametrize("data", ["scattered"], indirect=True)
@pytest.mark.parametrize("name", ["refit", "forest"])
def test_a_study_says_that_it_waits_and_goes_on_with_a_late_worker(
    fleet, strike, caplog, monkeypatch, name, data
):
    def join_once_it_is_seen_to_wait():
        until(lambda: "Waiting for workers" in caplog.text)
        fleet.size = 1

    sent, scatter = [], roster.Roster.scatter
    monkeypatch.setattr(roster.Roster, "scatter", lambda *a: sent.append(a[1]) or scatter(*a))
    strike(lambda: fleet.reset(0))
    (thread := threading.Thread(target=join_once_it_is_seen_to_wait)).start()
    result = STUDIES[name](data, client=fleet.client)
    thread.join()
    assert sum(isinstance(value, source.Source) for value in sent) == 2
    xr.testing.assert_allclose(result, STUDIES[name](data), rtol=1e-9)


def test_a_forest_on_disk_is_counted_again_after_each_loss(fleet, monkeypatch, tmp_path):
    def kill_before_the_second_wave(self, turns, count=counting._OnDisk.count):
        if turns[0].tree and fleet.n_deaths < 2:
            fleet.kill(1)
        return count(self, turns)

    data = dv.Dataset(*example(30_000, 3)).to_zarr(tmp_path / "store", chunk_rows=5000)
    monkeypatch.setattr(counting._OnDisk, "count", kill_before_the_second_wave)
    cube = dv.oob_error(dv.ForestClassifier(12), data, client=fleet.client, memory_limit="16MB")
    assert fleet.n_deaths == 2
    xr.testing.assert_allclose(cube, dv.oob_error(dv.ForestClassifier(12), data), rtol=1e-9)


def test_a_worker_that_joins_late_gets_fits(fleet, strike, monkeypatch):
    monkeypatch.setattr(tracker, "WATCH_SECONDS", 0.001)
    fleet.reset(1)
    strike(lambda: fleet.reset(2))
    model = Probe(lambda X, y: os.getpid())
    result = dv.cross_validate(
        model, (SMALL, NUMBERS), cv=20, predictions=True, client=fleet.client
    )
    assert set(np.unique(result.prediction)) == fleet.pids()


def test_a_worker_that_dies_while_fetching_dask_input_leaves_the_client_usable(fleet):
    client = fleet.client
    with start_engine(client) as engine:
        ((fetch, _),) = engine.stash([dask.delayed(abs)(-1)])
        # As a worker asks for the block, but without the receipt that follows.
        client.sync(client.scheduler.variable_get, name=fetch.args[0], client=client.id)
    assert client.submit(abs, -2).result(timeout=120) == 2


def test_tasks_that_an_idle_scheduler_never_runs_are_submitted_again(fleet, monkeypatch):
    def stuck_the_first_time(roster, orders, inputs, submit=cluster.submit):
        names.extend(order.name for order in orders)
        if len(names) == 1:
            orders = [replace(orders[0], place="tcp://127.0.0.1:1")]
        return submit(roster, orders, inputs)

    names = []
    monkeypatch.setattr(cluster, "submit", stuck_the_first_time)
    with start_engine(fleet.client) as engine:
        kept = engine.keep([Job("first", lambda: 1)])
        assert engine.gather([Job("second", lambda one: one + 1, kept)]) == [2]
    assert names == ["first", "second"] * 2


def test_a_task_that_kills_every_worker_is_given_up(fleet):
    with pytest.raises(dv.DvalidError, match="Workers keep dying before the task 'fit'"):
        dv.fit(Probe(lambda X, y: os._exit(1)), (SMALL, NUMBERS), client=fleet.client)
    fleet.tend()
    assert 2 <= fleet.n_deaths <= 3


@pytest.mark.parametrize("way", ["keep", "gather"])
def test_the_scheduler_holds_a_window_of_unfinished_tasks(fleet, monkeypatch, way):
    monkeypatch.setattr(cluster, "_KEPT_WINDOW", 4)
    futures, unfinished, submit = [], [], cluster.submit

    def counted(*arguments):
        futures.extend(made := submit(*arguments))
        unfinished.append(sum(future.status == "pending" for future in futures))
        return made

    monkeypatch.setattr(cluster, "submit", counted)
    with start_engine(fleet.client) as engine:
        getattr(engine, way)([Job("nap", lambda: time.sleep(0.01))] * 40)
    assert len(futures) == 40
    assert max(unfinished) <= 4 * 2
    for future in futures:  # Or they would stay on the scheduler until garbage is collected.
        future.release()


def test_an_interrupt_cancels_the_tasks_and_stops_a_batch_between_fits(
    fleet, monkeypatch, tmp_path
):
    def note_and_wait(X, y):
        with (tmp_path / "fits").open("a") as file:
            file.write(".")
        while not (tmp_path / "go").exists():
            time.sleep(0.01)
        return 0

    def interrupt(self, step=tracker.Tracker.step):
        if (tmp_path / "fits").exists():
            raise KeyboardInterrupt
        step(self)

    def states(dask_worker):
        return {task.state for task in dask_worker.state.tasks.values()}

    monkeypatch.setattr(tracker.Tracker, "step", interrupt)
    client, grid = fleet.client, {"n_jobs": [1] * 200}
    with pytest.raises(KeyboardInterrupt):
        dv.sweep(Probe(note_and_wait), (SMALL, NUMBERS), grid=grid, client=client)
    until(lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
    until(lambda: set.union(*client.run(states).values()) <= {"cancelled", "released"})
    (tmp_path / "go").touch()
    until(lambda: not any(client.run(states).values()))
    assert len((tmp_path / "fits").read_text()) <= 2
