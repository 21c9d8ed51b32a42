import importlib
import sys
import threading

import cloudpickle
import pytest
import sklearn
from sklearn.linear_model import Ridge

import dvalid as dv
from dvalid.engine import preflight
from dvalid.engine.base import Job
from dvalid.engine.start import start_engine
from tests.routes.refit.plain import NUMBERS, Probe, X

DATA = X, NUMBERS
MODULE = """
from sklearn.dummy import DummyRegressor
class Mine(DummyRegressor): pass
def gap(observed, predicted): return abs(observed - predicted).max()
"""
GUESSING = """
import numpy, helper
from sklearn.dummy import DummyRegressor
class Guess(DummyRegressor):
    def predict(self, X): return numpy.full(len(X), helper.guess())
"""


def faults(report):
    return report[report.status != "ok"]


def on_one(fleet, function):
    address = next(iter(fleet.client.nthreads()))
    fleet.client.run(function, workers=[address])
    return address


@pytest.fixture
def fresh(fleet):
    """Workers that have passed no check, and that a test may spoil."""
    yield fleet
    fleet.kill(2)


@pytest.fixture
def only_here(tmp_path, monkeypatch, fleet):
    (tmp_path / "only_here.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("only_here")
    del sys.modules["only_here"]


def test_a_healthy_cluster_has_no_fault_and_is_checked_once(fleet, tmp_path, monkeypatch):
    data = dv.Dataset(*DATA).to_zarr(tmp_path / "store")
    report = dv.doctor(fleet.client, data, Ridge())
    assert faults(report).empty
    assert {"Python", "dvalid", "sklearn", "distributed", "store"} <= set(report.check)
    assert "the scheduler" in " ".join(report["where"])
    dv.cross_validate(Ridge(), data, client=fleet.client)
    monkeypatch.delattr(preflight, "on_workers")
    dv.cross_validate(Ridge(), data, client=fleet.client)


def test_a_module_that_workers_lack_is_refused_by_name_until_it_is_uploaded(fresh, only_here):
    client, metric = fresh.client, dv.Metric("gap", only_here.gap, greater_is_better=False)
    (fault,) = faults(dv.doctor(client, model=only_here.Mine())).itertuples()
    assert (fault.check, fault.status) == ("only_here", "error")
    assert "upload_file" in fault.remedy
    with pytest.raises(dv.DvalidError, match=r"only_here\.Mine cannot be imported"):
        dv.cross_validate(only_here.Mine(), DATA, client=client)
    with pytest.raises(dv.DvalidError, match=r"only_here\.gap cannot be imported"):
        dv.cross_validate(Ridge(), DATA, metrics=[metric], client=client)
    client.run(lambda folder=sys.path[0]: sys.path.append(folder))
    assert dv.cross_validate(only_here.Mine(), DATA, metrics=[metric], client=client).score > 0


def test_workers_with_an_old_edition_of_a_module_are_refused(fresh, tmp_path, monkeypatch):
    def edit(constant):
        (tmp_path / "helper.py").write_text(f"def guess(): return {constant}")
        importlib.invalidate_caches()

    def guessed():
        options = {"predictions": True, "client": client, "checkpoint": tmp_path}
        return set(dv.cross_validate(own.Guess(), DATA, **options).prediction.values.flat)

    (tmp_path / "guessing.py").write_text(GUESSING)
    edit(1)
    client, folder = fresh.client, str(tmp_path)
    monkeypatch.syspath_prepend(folder)
    client.run(lambda: sys.path.append(folder))
    own = importlib.import_module("guessing")
    for name in ("guessing", "helper"):
        monkeypatch.setitem(sys.modules, name, sys.modules.pop(name))
    assert guessed() == {1}
    edit(22)
    assert guessed() == {1}  # Nobody has loaded the edit.
    importlib.reload(own.helper)
    with pytest.raises(dv.DvalidError, match=r"module helper has other code.*restart"):
        guessed()
    assert list(faults(dv.doctor(client, model=own.Guess())).check) == ["helper"]
    client.run(lambda: bool(importlib.reload(sys.modules["helper"])))
    assert guessed() == {22}
    edit(333)
    cloudpickle.register_pickle_by_value(own)
    cloudpickle.register_pickle_by_value(importlib.reload(own.helper))
    try:
        assert guessed() == {333}
    finally:
        cloudpickle.unregister_pickle_by_value(own)
        cloudpickle.unregister_pickle_by_value(own.helper)


def test_a_notebooks_own_model_and_metric_work(fleet, monkeypatch):
    exec(MODULE, cells := {"__name__": "__main__"})
    for name in ("Mine", "gap"):
        monkeypatch.setattr(sys.modules["__main__"], name, cells[name], raising=False)
    metrics = [dv.Metric("gap", cells["gap"], greater_is_better=False)]
    there, here = (
        dv.cross_validate(cells["Mine"](), DATA, metrics=metrics, client=fleet.client),
        dv.cross_validate(cells["Mine"].__base__(), DATA, metrics=metrics),
    )
    assert there.score.item() == here.score.sel(metric="gap").item()


def test_another_version_is_refused_or_warned_of(fresh, caplog):
    fresh.kill(2)
    fresh.reset()
    address = on_one(fresh, lambda: setattr(sys.modules["zarr"], "__version__", "0.2"))
    dv.cross_validate(Ridge(), DATA, client=fresh.client)
    assert f"On {address}: zarr is 0.2" in caplog.text
    on_one(fresh, lambda: setattr(sklearn, "__version__", "0.1"))
    found = faults(dv.doctor(fresh.client))[["check", "where", "status"]].to_numpy().tolist()
    assert found == [["sklearn", address, "error"], ["zarr", address, "warning"]]
    # It has passed the preflight, as one that joins late has never had to.
    with (
        start_engine(fresh.client) as engine,
        pytest.raises(
            dv.DvalidError, match=f"sklearn is 0.1, and the client has {sklearn.__version__}"
        ),
    ):
        engine.gather([Job("any", int, place=address)])


def test_another_python_is_refused_before_any_code_is_sent(fleet, monkeypatch):
    monkeypatch.setattr(preflight, "_passed", {})
    python = preflight._python
    monkeypatch.setattr(preflight, "_python", lambda at, _, strict: python(at, "2.7.18", strict))
    with pytest.raises(dv.DvalidError, match=r"Python is 2\.7, and the client has 3\."):
        dv.cross_validate(Ridge(), DATA, client=fleet.client)


def test_a_store_that_is_gone_is_a_finding(fleet, tmp_path):
    data = dv.Dataset(*DATA).to_zarr(tmp_path / "store")
    (tmp_path / "store").rename(tmp_path / "moved")
    for client in (fleet.client, None):
        for given in (data, tmp_path / "store"):
            (fault,) = faults(dv.doctor(client, given)).itertuples()
            assert (fault.check, fault.status, bool(fault.remedy)) == ("store", "error", True)


def test_no_workers_and_a_model_that_cannot_be_sent_are_findings(fleet):
    model = Probe(lambda X, y, lock=threading.Lock(): 0)  # noqa: B008
    with pytest.raises(dv.DvalidError, match="cannot be sent"):
        dv.cross_validate(model, DATA, client=fleet.client)
    fleet.reset(0)
    assert list(faults(dv.doctor(fleet.client, model=model)).check) == ["model", "workers"]
