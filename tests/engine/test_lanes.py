"""Worker processes on this machine."""

import os
import subprocess
import sys
import threading
import time
import types
import warnings

import locket
import pytest

import dvalid as dv
from dvalid.engine import lanes, start
from dvalid.routes import models
from tests.processes import running
from tests.routes.refit.plain import NUMBERS, Probe, X

SCRIPT = """
import os, pathlib, time
import dvalid as dv
from dvalid.engine import start
from sklearn.base import BaseEstimator, RegressorMixin

start.CPU_COUNT = 2
print("started")
PARENT, MARK = os.getpid(), pathlib.Path("mark")

class Slow(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        if os.getpid() != PARENT:
            MARK.touch()
        deadline = time.monotonic() + 60
        while not MARK.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return self

    def predict(self, X):
        return [os.getpid() != PARENT] * len(X)

result = dv.cross_validate(Slow(), ([[0]] * 4, [0.0] * 4), cv=4, predictions=True)
print(bool(result.prediction.any()))
"""


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-W", "error", "script.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert (done.stdout.split(), done.stderr, done.returncode) == (["started", "True"], "", 0)


def test_a_child_process_that_ran_a_study_can_exit(tmp_path):
    arguments = [SCRIPT, {"__name__": "__main__"}]
    child = f"multiprocessing.get_context('spawn').Process(target=exec, args={arguments})"
    script = f"import multiprocessing; {child}.start()"
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert (done.stdout.split(), done.returncode) == (["started", "True"], 0)


ENDLESS = """
import os, time, locket
import dvalid as dv
from sklearn.dummy import DummyRegressor

class Endless(DummyRegressor):
    def fit(self, X, y):
        with locket.lock_file("alive"):
            print("fitting in", os.getpid(), flush=True)
            time.sleep(1000)

dv.cross_validate(Endless(), ([[0]] * 4, [0.0] * 4), cv=dv.Holdout())
"""


def test_a_fit_ends_when_its_program_is_killed(tmp_path):
    with running([sys.executable, "-c", ENDLESS], tmp_path / "log", cwd=tmp_path) as program:
        assert int(program.said(r"fitting in (\d+)\n")[1]) != program.process.pid
        with pytest.raises(locket.LockError):
            locket.lock_file(tmp_path / "alive", timeout=0).acquire()
        program.process.kill()
        with locket.lock_file(tmp_path / "alive", timeout=60):  # It is freed when the fit ends.
            pass


@pytest.fixture
def study(monkeypatch):
    """A study whose first fit lasts until the worker processes have taken over."""
    ready, parent, announce = threading.Event(), os.getpid(), lanes.Lanes._ready
    monkeypatch.setattr(start, "CPU_COUNT", 2)
    monkeypatch.setattr(models, "TRUSTED", models.TRUSTED | {"tests"})
    monkeypatch.setattr(lanes, "COLD_DELAY", 0)
    monkeypatch.setattr(lanes.Lanes, "_ready", lambda *args: (announce(*args), ready.set()))
    monkeypatch.setattr(os, "workers_ready", ready, raising=False)

    def run(observe):
        def wait_then_observe(X, y):
            if os.getpid() == parent:
                os.workers_ready.wait(60)
                time.sleep(0.01)
            return observe(parent)

        return dv.cross_validate(Probe(wait_then_observe), (X, NUMBERS), cv=6, predictions=True)

    return run


def test_the_callers_warning_filters_hold_in_every_process(study):
    def warn_elsewhere(parent):
        if os.getpid() != parent:
            warnings.warn("elsewhere", stacklevel=1)
        return 0

    assert "UserWarning: elsewhere" in study(warn_elsewhere).failure.values


def test_a_model_that_cannot_be_pickled_runs_here(untrusted):
    lock = threading.Lock()
    model = Probe(lambda X, y: lock and os.getpid())
    result = dv.cross_validate(model, (X, NUMBERS), predictions=True)
    assert (result.prediction == os.getpid()).all()


def test_a_model_that_cannot_be_imported_elsewhere_runs_here(study, monkeypatch):
    monkeypatch.setitem(sys.modules, "only_here", module := types.ModuleType("only_here"))
    assert (study(lambda _: module and os.getpid()).prediction == os.getpid()).all()


def test_a_process_that_dies_once_fails_no_fit(study, tmp_path):
    def die_once(parent):
        if os.getpid() != parent and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return 0

    assert (study(die_once).failure == "").all()
    assert (tmp_path / "died").exists()


def test_a_process_that_grows_is_not_taken_for_a_leak(study):
    def grow(parent):
        if os.getpid() == parent:
            return 0
        os.ballast = getattr(os, "ballast", None) or b"x" * 400_000_000
        time.sleep(1.1)  # loky looks at most once a second.
        return os.getpid()

    try:
        assert len(set(study(grow).prediction.to_numpy().ravel()) - {0}) in (1, 2)
    finally:
        lanes._dismiss()
