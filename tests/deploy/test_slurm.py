"""A real job on a one-node Slurm."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.processes import eventually, running
from tests.secured import BIN

SETTINGS = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=/run/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=65536
PartitionName=all Nodes=localhost Default=YES State=UP
"""

CONNECT = """
import os
from dask_jobqueue import SLURMCluster
from distributed import Client

cluster = SLURMCluster(cores=2, processes=2, memory="8GiB", interface="lo")
cluster.scale(jobs=1)
client = Client(cluster)
client.wait_for_workers(2, 300)
assert all(a.startswith("tls://") for a in [cluster.scheduler_address, *client.nthreads()])
assert set(client.run(os.getenv, "SLURM_JOB_NAME").values()) == {"dvalid"}
assert "PRIVATE" not in cluster.job_script()
assert cluster.scheduler.http_server.address == "127.0.0.1"
assert "--dashboard-address 127.0.0.1:0" in cluster.job_script()
"""


@pytest.fixture
def slurm(tmp_path, run, monkeypatch):
    (settings := tmp_path / "slurm.conf").write_text(SETTINGS.format(folder=tmp_path))
    monkeypatch.setenv("SLURM_CONF", str(settings))
    (key := tmp_path / "munge.key").write_bytes(os.urandom(128))
    key.chmod(0o600)
    munged = ["munged", "--foreground", "--force", "--socket=/run/munge.socket"]
    munged += [f"--key-file={key}", "--pid-file=/run/munge.pid", "--seed-file=/run/munge.seed"]
    with ExitStack() as stack:
        stack.enter_context(running(munged, tmp_path / "munged.log"))
        eventually(Path("/run/munge.socket").exists)
        for name in ("slurmctld", "slurmd"):
            stack.enter_context(running([name, "-D"], tmp_path / f"{name}.log"))
        eventually(lambda: run("sinfo", "--noheader", "--format=%T").strip() == "idle")
        yield


@pytest.mark.usefixtures("slurm")
def test_a_study_on_slurm(run, study, tmp_path):
    data, script = study
    data.to_zarr(store := tmp_path / "data.zarr")
    script = f"{CONNECT}{script}client.close(); cluster.close()"
    run(BIN / "secure", "python", "-c", script, store, cwd=tmp_path)
    eventually(lambda: not run("squeue", "--noheader"))
