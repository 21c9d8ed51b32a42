"""Workers that are lost while work passes to or from a checkpoint change nothing."""

import pytest

import dvalid as dv
from dvalid.engine import tracker
from dvalid.errors import WorkerLostError
from dvalid.routes.bagging import counting
from tests.checkpoints import cases
from tests.checkpoints.cases import assert_same
from tests.checkpoints.test_resuming import spill

DATA = cases.rows(3000)


@pytest.fixture
def kill_after(fleet, monkeypatch):
    """Arranges for every worker to be killed when the next task of some name ends."""
    names, handle = [], tracker.Tracker._handle

    def kill_and_handle(self, origin, future, *outcome):
        if names and future.status == "finished" and future.key.startswith(names[0]):
            del names[0]
            fleet.kill(2)
        handle(self, origin, future, *outcome)

    monkeypatch.setattr(tracker.Tracker, "_handle", kill_and_handle)
    yield lambda *more: names.extend(more)
    assert not names


@pytest.mark.parametrize("spills", [False, True], ids=["in memory", "on disk"])
def test_a_forest(fleet, kill_after, spills, tmp_path, monkeypatch):
    clean = cases.forest("", DATA, 6)
    if spills:
        spill(monkeypatch)
    for size in (4, 6):  # The second run loses the trees that it has taken from the checkpoint.
        kill_after(*["page", "votes"] if spills else ["tree" if size == 4 else "votes"])
        cube = cases.forest("", DATA, size, client=fleet.client, checkpoint=tmp_path)
    assert fleet.n_deaths >= 4
    assert_same(cube, clean)
    assert dv.open_result(tmp_path).identical(cube)


def test_a_sweep(fleet, kill_after, tmp_path):
    options = {"checkpoint": tmp_path / "run", "predictions": True}
    kill_after("fold", "fold")
    result = cases.sweep(tmp_path, DATA, client=fleet.client, **options)
    assert fleet.n_deaths == 4
    cases.done(tmp_path)
    assert cases.sweep(tmp_path, DATA, **options).identical(result)
    assert not cases.done(tmp_path)
    assert_same(result, cases.sweep(tmp_path, DATA, predictions=True))


def test_a_count_from_disk_is_not_started_again_for_ever(monkeypatch):
    def lose(*_):
        raise WorkerLostError("A worker was lost.")

    spill(monkeypatch)
    monkeypatch.setattr(counting._OnDisk, "count", lose)
    with pytest.raises(dv.DvalidError, match=r"5 times\. A worker was lost\. .*checkpoint="):
        cases.forest("", DATA, 2)
