"""This machine's cores, through Dask's local scheduler: no port and no start-up."""

import multiprocessing
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import dask.local
import dask.threaded
from dask.base import compute
from dask.delayed import Delayed, delayed
from dask.task_spec import Task

from dvalid.disk import Box
from dvalid.engine.base import Engine, Handle, Job, inside_job, perform
from dvalid.engine.budget import Budget, admitted
from dvalid.engine.lanes import Lanes
from dvalid.engine.progress import Progress
from dvalid.fingerprint import fingerprint

_WINDOW = 512  # Jobs per thread in one graph.


@dataclass(frozen=True, eq=False)
class _Held:
    value: Any


class LocalEngine(Engine):
    """Threads for dvalid's kernels, and processes for estimators once their work repays it."""

    def __init__(self, budget: Budget, progress: Progress) -> None:
        super().__init__([""] * budget.threads, budget, progress)
        self._pool = ThreadPoolExecutor(budget.threads, "dvalid")
        self._is_nested = inside_job.get()  # The job around it has claimed the memory.
        self._lock = threading.Lock()

    def share(self, value: Any) -> Handle:
        return _Held(value)

    def keep(self, jobs: Sequence[Job]) -> list[Handle]:
        return [_Held(result) for result in self.gather(jobs)]

    def run(
        self, jobs: Iterable[Job], receive: Callable[[int, Any], None], *, foreign: bool = False
    ) -> None:
        # A daemon, such as a member of a multiprocessing pool, may not start processes.
        has_lanes = foreign and self.threads > 1 and not multiprocessing.current_process().daemon
        lanes = Lanes(self.threads, self._folder) if has_lanes else None

        def work(waiting: deque[tuple[int, Job]]) -> None:
            position, job = waiting.popleft()  # In the jobs' order, whatever Dask's.
            function = partial(perform, self.config, job.function)
            inputs = [[h.value for h in i] if isinstance(i, list) else i.value for i in job.inputs]
            with admitted(0 if self._is_nested else job.memory, self.budget.room):
                result = lanes.call(function, inputs) if lanes else function(*inputs)
            with self._lock:
                receive(position, result)
                self.progress.advance(job.steps)

        numbered = enumerate(jobs)
        try:
            while window := deque(islice(numbered, _WINDOW * self.threads)):
                keys = [(job.name, position) for position, job in window]
                graph = {key: Task(key, partial(work, window)) for key in keys}
                if len(keys) == 1 or self.threads == 1:
                    dask.local.get_sync(graph, keys)
                else:
                    dask.threaded.get(graph, keys, pool=self._pool)
        finally:
            if lanes:
                lanes.close()

    def stash(self, values: Sequence[Delayed]) -> list[tuple[Callable[[], Any], str]]:
        save = delayed(partial(_save, self._folder()))
        return list(compute(*map(save, values), scheduler="threads", pool=self._pool))

    def cores_per_job(self, n_jobs: int) -> int:
        return max(1, self.threads // n_jobs)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        if "scratch" in vars(self):
            self.scratch.clear()

    def _folder(self) -> Path:
        return self.scratch.open().folder


def _save(folder: Path, value: Any) -> tuple[Callable[[], Any], str]:
    (box := Box(folder)).add(value)
    return partial(_load, box), fingerprint(value)


def _load(box: Box) -> Any:
    (value,) = box
    return value
