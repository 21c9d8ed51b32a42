import asyncio
import logging
import multiprocessing
import threading
import time
from contextlib import contextmanager

import dask
from distributed import Client, LocalCluster, Worker

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@contextmanager
def two_workers(**options):
    """Yield a client of two processes on loopback. It does not become the current client."""
    options |= LOOPBACK
    # With stealing, which worker runs a task would depend on how busy the machine is.
    with dask.config.set({"distributed.scheduler.work-stealing": False}):
        workers = LocalCluster(n_workers=2, threads_per_worker=1, **options)
    with workers, Client(workers, set_as_default=False) as client:
        yield client


def until(condition, seconds=120):
    """Wait for something that is bound to happen."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def _serve(address, folder, threads):
    async def serve():
        options = {"nthreads": threads, "local_directory": folder, "memory_limit": "4GB"}
        async with Worker(address, **LOOPBACK, **options) as worker:
            await worker.finished()

    logging.disable()
    asyncio.run(serve())


class Fleet:
    """Worker processes that are replaced when they die. Forking them saves their imports."""

    def __init__(self, client, folder):
        self.client, self.folder = client, folder
        self.size, self.threads, self.n_deaths, self.processes = 0, 1, 0, []
        self._context, self._lock = multiprocessing.get_context("forkserver"), threading.RLock()
        self._context.set_forkserver_preload(["distributed", "dvalid.studies.sweeps"])

    def tend(self):
        with self._lock:
            alive = [process for process in self.processes if process.is_alive()]
            self.n_deaths, self.processes = self.n_deaths + len(self.processes) - len(alive), alive
            while len(self.processes) < self.size:
                arguments = self.client.scheduler.address, str(self.folder), self.threads
                self.processes.append(self._context.Process(target=_serve, args=arguments))
                self.processes[-1].start()

    def kill(self, n_oldest):
        with self._lock:
            for process in self.processes[:n_oldest]:
                process.kill()
                process.join()
            self.tend()

    def reset(self, size=2, threads=1):
        """Wait until the scheduler has just these workers, and count deaths from there."""
        with self._lock:
            n_spare = len(self.processes) - size * (threads == self.threads)
            self.size, self.threads = size, threads
            self.kill(max(n_spare, 0))
            self.n_deaths = 0
        until(lambda: self.pids() == {process.pid for process in self.processes})

    def pids(self):
        return set(self.client.run_on_scheduler(_pids))


def _pids(dask_scheduler):
    return [worker.pid for worker in dask_scheduler.workers.values()]


@contextmanager
def fleet_in(folder):
    """Yield a `Fleet` with no workers yet. Its scheduler gives a task up after one death."""
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}):
        scheduler = LocalCluster(n_workers=0, silence_logs=False, **LOOPBACK)
    with scheduler, Client(scheduler.scheduler_address, set_as_default=False) as client:
        fleet, ended = Fleet(client, folder), threading.Event()

        def tend():
            while not ended.wait(0.05):
                fleet.tend()

        (thread := threading.Thread(target=tend)).start()
        try:
            yield fleet
        finally:
            ended.set()
            thread.join()
            fleet.reset(0)
