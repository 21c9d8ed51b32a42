"""A client that is killed leaves no scratch files for ever."""

import subprocess
import sys

import dask.config
from distributed import Client

from dvalid.engine import scratch
from dvalid.engine.base import Job
from dvalid.engine.start import start_engine
from tests.clusters import until

HOLDER = """
import sys, dask.config
from dvalid.engine.scratch import Scratch
dask.config.set({"temporary-directory": sys.argv[1]})
print(Scratch().open().folder, flush=True)
input()
"""


def test_the_next_study_removes_a_killed_ones_folder_and_no_other(tmp_path):
    def folders_after_a_study():
        with dask.config.set({"temporary-directory": tmp_path}), start_engine() as engine:
            engine.scratch.open()
        return set(map(str, tmp_path.iterdir())) - {str(own)}

    (own := tmp_path / "dvalid-results").mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path], **pipes) as holder:
        folder = holder.stdout.readline().strip()
        assert folders_after_a_study() == {folder}
        holder.kill()
    assert not folders_after_a_study()
    assert own.exists()


def test_workers_remove_the_folders_of_a_client_that_is_gone(fleet):
    def n_checks():
        return sum(fleet.client.run(lambda: getattr(scratch, "n_checks", 0)).values())

    def check_often():
        def counted(*arguments, later=scratch.Scratch._check_later):
            scratch.n_checks = getattr(scratch, "n_checks", 0) + 1
            later(*arguments)

        scratch.CHECK_SECONDS, scratch.Scratch._check_later = 0.02, counted

    fleet.client.run(check_often)
    with Client(fleet.client.scheduler.address, set_as_default=False) as client:
        engine = start_engine(client)  # It is never closed.
        (folder,) = engine.gather([Job("open", lambda own=engine.scratch: own.open().folder)])
        until(lambda: n_checks() > 3)
        assert folder.exists()
    until(lambda: not folder.exists())
