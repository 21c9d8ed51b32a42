"""Each fault is injected into a real process, and the rerun's work is counted."""

import os
import signal
import sys
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import zarr

import dvalid as dv
from tests.checkpoints import cases
from tests.checkpoints.cases import assert_same, done, entry_files, index_of, n_entries
from tests.processes import PATIENCE, eventually, running

ROOT = Path(__file__).parents[2]
HELD_FROM = 3  # The first candidate or tree that a gate holds back. No job has both 2 and 3.


@dataclass
class Study:
    name: str
    folder: Path
    work: list  # The number of each fit's candidate, or of each tree.

    def __post_init__(self):
        self.data, self.checkpoint = self.folder / "data.zarr", self.folder / "run"
        self.gate = self.folder / f"gate.{HELD_FROM}"
        self.early = [number for number in self.work if number < HELD_FROM]
        self.late = [number for number in self.work if number >= HELD_FROM]

    def run(self, **options):
        """Return the result, and the work that it took."""
        done(self.folder)
        return getattr(cases, self.name)(self.folder, self.data, **options), done(self.folder)

    def resumes(self):
        """Check a rerun against a clean run, and return the work that it took."""
        (result, work), (clean, _) = self.run(checkpoint=self.checkpoint), self.run()
        assert_same(result, clean)
        assert dv.open_result(self.checkpoint).identical(result)
        return work

    @contextmanager
    def stalled(self, with_processes=False):
        """Yield another process that has saved the early work, and waits at the gate."""
        self.gate.touch()
        arguments = [self.name, self.folder, self.data, self.checkpoint]
        command = [sys.executable, "-m", "tests.checkpoints.cases", *arguments]
        env = {"WITH_PROCESSES": "1" * with_processes}
        with running(command, self.folder / "output", env, cwd=ROOT) as program:
            eventually(lambda: program.said("") and self.has_stalled())
            yield program
        self.gate.unlink(missing_ok=True)

    def has_stalled(self):
        is_saved = n_entries(self.checkpoint) == len(self.early)
        with suppress(dv.DvalidError):
            partial = dv.open_result(self.checkpoint)
            is_shown = self.name == "forest" or partial.score[:HELD_FROM].notnull().all()
            return is_saved and is_shown and any(self.folder.glob("stalled.*"))
        return False


@pytest.fixture(params=["sweep", "forest"])
def study(request, tmp_path, monkeypatch):
    cases.trace_trees(tmp_path, monkeypatch.setattr)
    is_sweep = request.param == "sweep"
    work = sorted([*range(6)] * cases.N_FOLDS) if is_sweep else [*range(12)]
    study = Study(request.param, tmp_path, work)
    dv.Dataset(*cases.rows(60 if is_sweep else 26_000)).to_zarr(study.data)  # A job for each tree.
    return study


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT], ids=["killed", "ctrl-c"])
def test_a_stopped_client_repeats_only_what_was_in_flight(study, sent):
    with study.stalled(with_processes=sent == signal.SIGINT) as program:
        program.process.send_signal(sent)
        if sent == signal.SIGINT:
            program.said("KeyboardInterrupt")
            study.gate.unlink()  # Python waits for the thread that is in the middle of its job.
        assert program.process.wait(PATIENCE) == -sent
    partial = dv.open_result(study.checkpoint)
    assert partial.attrs["partial"] == 1
    assert study.resumes() == study.late
    whole = dv.open_result(study.checkpoint)
    assert "partial" not in whole.attrs
    if study.name == "sweep":
        assert partial.score[:HELD_FROM].equals(whole.score[:HELD_FROM])
        assert partial.score[HELD_FROM:].isnull().all()
        assert partial.fit_time[HELD_FROM:].isnull().all()
    else:
        assert partial.shape == whole.shape
        assert partial.sel(mode="ensemble").isnull().all()


def test_a_full_disk_is_refused_and_loses_nothing(study):
    with study.stalled() as program:
        before = {file: file.read_bytes() for file in entry_files(study.checkpoint)}
        program.process.send_signal(signal.SIGUSR1)
        eventually((study.folder / "full").exists)
        study.gate.unlink()
        assert program.process.wait(PATIENCE) == 2
    assert "cannot be written (OSError" in program.log.read_text()
    assert {file: file.read_bytes() for file in entry_files(study.checkpoint)} == before
    assert not list(study.checkpoint.rglob("*.tmp"))
    assert dv.open_result(study.checkpoint).attrs["partial"] == 1
    assert study.resumes() == study.late


def test_two_runs_at_once(study):
    with study.stalled() as program:
        opener = threading.Thread(target=_open_for_both, args=[study], daemon=True)
        opener.start()
        result, _ = study.run(checkpoint=study.checkpoint)
        opener.join()
        assert program.process.wait(PATIENCE) == 0
    assert n_entries(study.checkpoint) == len(study.early) + 2 * len(study.late)
    assert_same(result, study.run()[0])
    assert study.resumes() == []


def _open_for_both(study):
    eventually((study.folder / f"stalled.{os.getsid(0)}").exists)
    study.gate.unlink()


def test_rewritten_data_is_not_served(study):
    old, _ = study.run(checkpoint=study.checkpoint)
    assert study.run(checkpoint=study.checkpoint)[1] == []
    zarr.open_group(study.data, mode="r+")["X"][:30, 0] = 9.0
    assert study.resumes() == study.work
    assert not dv.open_result(study.checkpoint).drop_attrs().equals(old.drop_attrs())


@pytest.mark.parametrize("damage", ["cut short", "flipped", "emptied"])
def test_a_torn_entry_is_computed_again(study, damage):
    study.run(checkpoint=study.checkpoint)
    file = entry_files(study.checkpoint)[0]
    content, n_lost = file.read_bytes(), len(index_of(file)) if damage == "emptied" else 1
    flipped = content[:-40] + bytes([content[-40] ^ 1]) + content[-39:]
    file.write_bytes({"cut short": content[:-40], "flipped": flipped, "emptied": b""}[damage])
    assert len(study.resumes()) == n_lost
    assert study.run(checkpoint=study.checkpoint)[1] == []


@pytest.mark.parametrize("study", ["sweep"], indirect=True)
def test_ctrl_c_cancels_the_tasks_of_a_cluster(study, cluster):
    def interrupt():
        eventually(study.has_stalled)
        os.kill(os.getpid(), signal.SIGINT)

    study.gate.touch()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            study.run(checkpoint=study.checkpoint, client=cluster)
        eventually(lambda: not any(cluster.processing().values()))
    finally:
        study.gate.unlink()
        signal.signal(signal.SIGINT, handler)
    cluster.gather([cluster.submit(int, workers=[w], pure=False) for w in cluster.nthreads()])
    assert len(done(study.folder)) <= len(study.early) + 2
    assert np.isfinite(dv.open_result(study.checkpoint).score[:HELD_FROM]).all()
    assert study.resumes() == study.late
