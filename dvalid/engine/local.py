"""This machine's cores, through Dask's local scheduler: no port and no start-up."""

import pickle
import shutil
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import dask.config
import dask.local
import dask.threaded
from dask.base import compute
from dask.delayed import Delayed, delayed
from dask.task_spec import Task

from dvalid.engine.base import Engine, Handle, Job, perform
from dvalid.engine.lanes import Lanes
from dvalid.engine.progress import Progress
from dvalid.fingerprint import fingerprint

_WINDOW = 512  # Jobs per thread in one graph.


@dataclass(frozen=True, eq=False)
class _Held:
    value: Any


class LocalEngine(Engine):
    """Threads for dvalid's kernels, and processes for estimators once their work repays it."""

    def __init__(self, threads: int, progress: Progress) -> None:
        super().__init__(threads, progress)
        self._pool = ThreadPoolExecutor(threads, "dvalid")
        self._lock = threading.Lock()

    def share(self, value: Any) -> Handle:
        return _Held(value)

    def keep(self, jobs: Sequence[Job]) -> list[Handle]:
        return [_Held(result) for result in self.gather(jobs)]

    def run(
        self, jobs: Iterable[Job], receive: Callable[[int, Any], None], *, foreign: bool = False
    ) -> None:
        lanes = Lanes(self.threads, lambda: self._scratch) if foreign and self.threads > 1 else None

        def work(position: int, job: Job) -> None:
            function = partial(perform, self.config, job.function)
            inputs = [[h.value for h in i] if isinstance(i, list) else i.value for i in job.inputs]
            result = lanes.call(function, inputs) if lanes else function(*inputs)
            with self._lock:
                receive(position, result)
                self.progress.advance(job.steps)

        numbered = enumerate(jobs)
        try:
            while window := list(islice(numbered, _WINDOW * self.threads)):
                keys = [(job.name, position) for position, job in window]
                graph = {
                    key: Task(key, partial(work, *pair))
                    for key, pair in zip(keys, window, strict=True)
                }
                if len(keys) == 1 or self.threads == 1:
                    dask.local.get_sync(graph, keys)
                else:
                    dask.threaded.get(graph, keys, pool=self._pool)
        finally:
            if lanes:
                lanes.close()

    def stash(self, values: Sequence[Delayed]) -> list[tuple[Callable[[], Any], str]]:
        paths = [self._scratch / uuid.uuid4().hex for _ in values]
        digests = compute(*map(delayed(_save), values, paths), scheduler="threads", pool=self._pool)
        return [(partial(_load, path), digest) for path, digest in zip(paths, digests, strict=True)]

    def cores_per_job(self, n_jobs: int) -> int:
        return max(1, self.threads // n_jobs)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        if "_scratch" in vars(self):
            shutil.rmtree(self._scratch, ignore_errors=True)

    @cached_property
    def _scratch(self) -> Path:
        """A folder that only this user can read."""
        return Path(
            tempfile.mkdtemp(prefix="dvalid-", dir=dask.config.get("temporary-directory", None))
        )


def _save(value: Any, path: Path) -> str:
    with path.open("wb") as file:
        pickle.dump(value, file, protocol=5)
    return fingerprint(value)


def _load(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)
