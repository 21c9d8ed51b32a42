"""Two workers with a memory limit, and stores larger than they are."""

import os
import re
from contextlib import contextmanager
from pathlib import Path

SCALE = float(os.environ.get("BENCH_SCALE", 1))  # Of the stores' rows.


def two_workers(memory_limit):
    """Return the context of a client with two workers of one thread."""
    return workers(2, 1, memory_limit)


@contextmanager
def workers(n_workers, threads, memory_limit="auto"):
    """Yield a client. On leaving, check that no worker was restarted."""
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 40}
    with (
        LocalCluster(
            n_workers=n_workers, threads_per_worker=threads, memory_limit=memory_limit, **options
        ) as own,
        Client(own.scheduler_address) as client,
    ):
        before = client.run(os.getpid)
        yield client
        assert client.run(os.getpid) == before, "A worker was restarted."


def peak_mib():
    """Return the most memory that this process has held. It needs Linux."""
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def write_store(path, n_rows, n_features, target):
    """Write normal features in float64, and `target(X, noise)`."""
    import dask.array as da

    import dvalid as dv

    random, step = da.random.default_rng(0), 2**20 // n_features
    X = random.standard_normal((n_rows, n_features), chunks=(step, -1))
    dv.Dataset(X, target(X, random.standard_normal(n_rows, chunks=step))).to_zarr(path)
