from contextlib import contextmanager

import dask
from distributed import Client, LocalCluster


@contextmanager
def two_workers(**options):
    """Yield a client of two processes on loopback. It does not become the current client."""
    options |= {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    # With stealing, which worker runs a task would depend on how busy the machine is.
    with dask.config.set({"distributed.scheduler.work-stealing": False}):
        workers = LocalCluster(n_workers=2, threads_per_worker=1, **options)
    with workers, Client(workers, set_as_default=False) as client:
        yield client
