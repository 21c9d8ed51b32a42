"""A Dask cluster, through its client."""

import operator
import pickle
import threading
import uuid
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import cloudpickle
from dask.delayed import Delayed
from dask.task_spec import Task
from distributed import Client, Future, Variable, as_completed, get_client, worker_client

from dvalid.engine.base import Engine, Handle, Job, perform
from dvalid.engine.budget import Budget, admitted, machine_memory
from dvalid.engine.progress import Progress
from dvalid.errors import WorkerLostError
from dvalid.fingerprint import fingerprint

_WINDOW = 4  # Jobs per thread that the scheduler holds at a time.
_SMALL = 2**22
_WATCH_SECONDS = 1


class ClusterEngine(Engine):
    """Submits jobs as opaque bytes, so that the scheduler imports nothing of the user's or ours."""

    def __init__(self, client: Client, limit: int | None, progress: Progress) -> None:
        self._client: Any = client
        self._futures: weakref.WeakSet[Future[Any]] = weakref.WeakSet()
        self._stashed: list[Variable] = []
        self._needed: set[str] = set()  # The workers whose lockers jobs have been sent to.
        places, self._capacity = self._survey()
        own = self._capacity.limit
        super().__init__(places, replace(self._capacity, limit=min(limit or own, own)), progress)

    def _survey(self) -> tuple[list[str], Budget]:
        """Return a place per thread, every worker's first before any's second, and their memory."""
        while not (workers := self._client.scheduler_info(n_workers=-1)["workers"]):
            # An adaptive cluster starts a worker only when it has a task.
            self._client.submit(int, key=_key("wait")).result()
        threads = {address: worker["nthreads"] for address, worker in workers.items()}
        most = max(threads.values())
        limit = min(worker["memory_limit"] or machine_memory() for worker in workers.values())
        return [a for k in range(most) for a, n in threads.items() if k < n], Budget(limit, most)

    def regroup(self) -> None:
        self._needed.clear()
        self.places = self._survey()[0]

    def share(self, value: Any) -> Handle:
        buffers: list[pickle.PickleBuffer] = []
        body = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        if (size := len(body) + sum(buffer.raw().nbytes for buffer in buffers)) > _SMALL:
            remedy = "Write data to a store with to_zarr, or give the workers more memory."
            self._capacity.require("The data or model that is in memory here", size, remedy)
            self._client.wait_for_workers(1)
            future = self._client.scatter([value], hash=False)[0]
        else:  # The scheduler keeps the bytes, so they outlive any worker.
            future = self._client.submit(pickle.loads, cloudpickle.dumps(value), key=_key("input"))
        self._futures.add(future)
        return future

    def keep(self, jobs: Sequence[Job]) -> list[Handle]:
        futures = [self._submit(position, job) for position, job in enumerate(jobs)]
        for future, job in zip(futures, jobs, strict=True):
            if job.steps:
                future.add_done_callback(lambda _, steps=job.steps: self.progress.advance(steps))
        return list(futures)

    def run(
        self, jobs: Iterable[Job], receive: Callable[[int, Any], None], *, foreign: bool = False
    ) -> None:
        numbered = enumerate(jobs)
        running: dict[Future[Any], tuple[int, int]] = {}
        finished = as_completed(loop=self._client.loop)

        def top_up() -> None:
            # The window also follows workers that join while the study runs.
            window = _WINDOW * max(
                self.threads, sum(self._client.nthreads().values()) if running else 0
            )
            for position, job in islice(numbered, max(0, window - len(running))):
                future = self._submit(position, job)
                running[future] = position, job.steps
                finished.add(future)

        top_up()
        while running:
            if self._needed and not finished.has_ready():
                self._watch(list(running))
            batch = finished.next_batch()
            done = [running.pop(future) for future in batch]
            top_up()
            for (position, steps), result in zip(done, self._client.gather(batch), strict=True):
                receive(position, result)
                self.progress.advance(steps)

    def _watch(self, futures: list[Future[Any]]) -> None:
        """Wait for a result. Dask would wait for ever with a job whose one worker is gone."""
        arrived = threading.Event()
        for future in futures:
            future.add_done_callback(lambda _: arrived.set())
        while not arrived.wait(_WATCH_SECONDS):
            if lost := self._needed - set(self._client.nthreads()):
                self._client.cancel(futures)
                raise WorkerLostError(f"The worker {min(lost)} was lost, with its scratch files.")

    def stash(self, values: Sequence[Delayed]) -> list[tuple[Callable[[], Any], str]]:
        futures = self._client.compute(list(values))
        digests = self._client.gather(self._client.map(fingerprint, futures, pure=False))
        return list(zip(map(self._publish, futures), digests, strict=True))

    def _publish(self, future: Future[Any]) -> Callable[[], Any]:
        """As a job's inputs, all blocks would have to be on its worker at once."""
        variable = Variable(_key("block"), self._client)
        self._stashed.append(variable)
        variable.set(future)
        return partial(_fetch, variable.name)

    def cores_per_job(self, n_jobs: int) -> int:
        return 1

    def close(self) -> None:
        if self._client.status == "running":
            for variable in self._stashed:
                variable.delete()
            self._client.cancel(list(self._futures))
            if "scratch" in vars(self):
                self._client.run(self.scratch.clear, on_error="ignore")

    def _submit(self, position: int, job: Job) -> Future[Any]:
        claim = job.memory, self.budget.room
        body = cloudpickle.dumps(partial(_admit, claim, self.config, job.function))
        placement: dict[str, Any] = {}
        # The scheduler picks among the workers that hold a task's inputs. The first jobs go round
        # all of them, which spreads the inputs.
        if job.place:
            self._needed.add(job.place)
            placement = {"workers": [job.place]}
        elif position < 2 * self.threads:
            placement = {
                "workers": [self.places[position % self.threads]],
                "allow_other_workers": True,
            }
        future: Future[Any] = self._client.submit(
            operator.call,
            Task(None, pickle.loads, body),
            *job.inputs,
            key=_key(job.name),
            **placement,
        )
        self._futures.add(future)
        return future


def _admit(claim: tuple[int, int], *arguments: Any) -> Any:
    with admitted(*claim):
        return perform(*arguments)


def _key(name: str) -> str:
    """A key that is never reused: under an old key, Dask would return the old result."""
    return f"{name}-{uuid.uuid4().hex}"


def _fetch(name: str) -> Any:
    future = Variable(name, get_client()).get()
    if future.done():
        return future.result()
    with worker_client():  # The block was lost, and computing it again may need this thread.
        return future.result()
