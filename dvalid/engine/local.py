"""This machine's cores, through Dask's local scheduler: no port and no start-up."""

import multiprocessing
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import dask.local
import dask.threaded
from dask.base import compute
from dask.delayed import Delayed, delayed
from dask.task_spec import Task

from dvalid.disk import Box
from dvalid.engine.agenda import Agenda, Attempt
from dvalid.engine.base import Died, Engine, Handle, Job, inside_job, perform, wanted_while
from dvalid.engine.budget import Budget, admitted
from dvalid.engine.lanes import Lanes
from dvalid.engine.parcels import Parcel, values
from dvalid.engine.progress import Progress
from dvalid.engine.scratch import current_worker
from dvalid.fingerprint import fingerprint

_PATIENCE = 2  # Nothing pre-empts these processes, but another program may exhaust the memory.


class LocalEngine(Engine):
    """Threads for dvalid's kernels, and processes for estimators that repay them or may crash."""

    def __init__(self, budget: Budget, progress: Progress) -> None:
        super().__init__([""] * budget.threads, budget, progress)
        self._pool = ThreadPoolExecutor(budget.threads, "dvalid")
        self._is_nested = inside_job.get()  # The job around it has claimed the memory.
        self._stays_here = not _may_start_processes()

    @property
    def n_processes(self) -> int:
        return 1 if self._stays_here else 1 + self.threads

    def share(self, value: Any) -> Handle:
        return Parcel(value)

    def keep(self, jobs: Sequence[Job]) -> list[Handle]:
        return [Parcel(result) for result in self.gather(jobs)]

    def run(
        self, jobs: Iterable[Job], receive: Callable[[int, Any], None], *, foreign: bool = False
    ) -> None:
        first = list(islice(jobs := iter(jobs), self.threads))
        agenda = Agenda(chain(first, jobs), receive, self.progress, _PATIENCE)
        lanes, lock, ended = Lanes(self.threads, self._folder), threading.Lock(), threading.Event()

        def work() -> None:
            report: Callable[[], object] = int
            with wanted_while(lambda: not ended.is_set()):
                while True:
                    with lock:
                        if ended.is_set():
                            return
                        report()
                        report = int  # Let go of the result.
                        if not (attempt := agenda.take(self.threads)):
                            return
                    try:
                        report = partial(
                            agenda.finished, attempt, self._try(attempt, lanes, foreign)
                        )
                    except Died as death:
                        report = partial(agenda.died, attempt, death.how)

        graph = {(job.name, i): Task((job.name, i), work) for i, job in enumerate(first)}
        try:
            if len(graph) > 1:
                dask.threaded.get(graph, list(graph), pool=self._pool)
            else:
                dask.local.get_sync(graph, list(graph))
        finally:
            with lock:
                ended.set()
            lanes.close()

    def _try(self, attempt: Attempt, lanes: Lanes, foreign: bool) -> Any:
        job = attempt.job
        function, untrusted = partial(perform, self.config, job.function), job.untrusted
        with admitted(0 if self._is_nested else job.memory, self.budget.room):
            if self._stays_here or not (foreign or untrusted):
                return function(*values(job.inputs))
            return lanes.call(function, job.inputs, untrusted)

    def stash(self, values: Sequence[Delayed]) -> list[tuple[Callable[[], Any], str]]:
        save = delayed(partial(_save, self._folder()))
        return list(compute(*map(save, values), scheduler="threads", pool=self._pool))

    def cores_per_job(self, n_jobs: int) -> int:
        return max(1, self.threads // max(n_jobs, 1))

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self.scratch.clear()  # Even if unused so far: a lane that is warming up may be about to.

    def _folder(self) -> Path:
        return self.scratch.open().folder


def _may_start_processes() -> bool:
    """A task should not, and a daemon, such as a member of a multiprocessing pool, cannot."""
    return not (inside_job.get() or current_worker() or multiprocessing.current_process().daemon)


def _save(folder: Path, value: Any) -> tuple[Callable[[], Any], str]:
    (box := Box(folder)).add(value)
    return partial(_load, box), fingerprint(value)


def _load(box: Box) -> Any:
    (value,) = box
    return value
