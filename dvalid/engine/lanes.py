"""Where this machine runs users' estimators, many of which hold the GIL.

Work starts at once in this process, one job at a time. If it lasts, worker processes start beside
it and take over when they are ready. A short study thus pays for no process, and a long one waits
for none. The processes are kept for the next study.
"""

import mmap
import pickle
import sys
import threading
import uuid
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain
from multiprocessing.util import Finalize
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import cloudpickle
from loky import ProcessPoolExecutor

from dvalid.errors import DvalidError

COLD_DELAY = 0.5
WARM_DELAY = 0.05
_IDLE_SECONDS = 300
# By default loky takes 300 MB of rows or kernels for a leak: it warns, and restarts the process.
_MAY_GROW = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}

_idle: dict[Any, list[Any]] = {}  # Started processes, by the state of the code that they import.
_idle_lock = threading.Lock()


def _dismiss() -> None:
    with _idle_lock:
        for process in chain(*_idle.values()):
            process.shutdown(kill_workers=True)
        _idle.clear()


class _CannotTravel(Exception):
    """A job cannot be pickled, or cannot be unpickled in another process."""


class Lanes:
    """Runs the jobs of one study, which all have the same inputs."""

    def __init__(self, n_processes: int, scratch: Callable[[], Path]) -> None:
        self._n_processes, self._scratch = n_processes, scratch
        self._free: SimpleQueue[Any] = SimpleQueue()
        self._free.put(None)  # This process.
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._processes: list[Any] = []
        self._busy: set[Any] = set()
        self._n_ready = 0
        self._filters = list(warnings.filters)
        self._closed = False

    def call(self, function: Callable[..., Any], inputs: list[Any]) -> Any:
        """Wait for a free lane, and run a job in it."""
        with self._lock:
            if self._timer is None and self._busy:
                delay = WARM_DELAY if any(_idle.values()) else COLD_DELAY
                self._timer = threading.Timer(delay, self._start_processes, [inputs])
                self._timer.start()
            self._busy.add(claim := object())
        lane = self._free.get()
        while lane is None and self._n_ready == self._n_processes:
            lane = self._free.get()
        try:
            if self._closed:
                return None
            if lane is not None:
                with suppress(_CannotTravel):
                    return self._call_in(lane, function)
            return function(*inputs)
        finally:
            self._busy.discard(claim)
            self._free.put(lane)

    def close(self) -> None:
        """Keep the processes for the next study, unless they were interrupted at work."""
        with self._lock:
            self._closed = True
            if self._timer:
                self._timer.cancel()
            for process in self._processes:
                if process in self._busy:
                    process.shutdown(wait=False, kill_workers=True)
                else:
                    process.submit(_forget)
                    with _idle_lock:
                        _idle.setdefault(self._code, []).append(process)

    def _call_in(self, process: Any, function: Callable[..., Any]) -> Any:
        try:
            job = cloudpickle.dumps((function, self._filters))
        except Exception as error:
            raise _CannotTravel from error
        self._busy.add(process)
        future = process.submit(_call, self._path, job)
        if isinstance(future.exception(), BrokenExecutor):
            raise DvalidError(
                "A worker process died during a fit: it crashed, or ran out of memory. Try the "
                "model on its own with fewer rows."
            ) from future.exception()
        self._busy.discard(process)
        return future.result()

    def _start_processes(self, inputs: list[Any]) -> None:
        with self._lock:
            if self._closed:
                return
            self._path = self._scratch() / uuid.uuid4().hex
            try:
                _write(inputs, self._path)
            except (pickle.PicklingError, TypeError, OSError):
                return  # What cannot be sent is run here.
            self._code = _code_state()
            with _idle_lock:
                started = _idle.pop(self._code, [])
                stale = [process for processes in _idle.values() for process in processes]
                _idle.clear()
            for process in stale + started[self._n_processes :]:
                process.shutdown(wait=False)
            for i in range(self._n_processes):
                self._enlist(started[i] if i < len(started) else None)

    def _enlist(self, process: Any) -> None:
        if process is None:
            process = ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, env=_MAY_GROW)
            # A child of multiprocessing waits for its own children before it runs any other hook.
            Finalize(None, _dismiss, exitpriority=100)
        try:
            warming = process.submit(_warm_up, self._path)
        except BrokenExecutor:  # It was killed while idle.
            self._enlist(None)
            return
        self._processes.append(process)
        warming.add_done_callback(partial(self._ready, process))

    def _ready(self, process: Any, warming: Future[None]) -> None:
        if warming.cancelled() or isinstance(warming.exception(), BrokenExecutor):
            self._busy.add(process)
        elif warming.exception() is None:
            self._n_ready += 1
            self._free.put(process)


def _code_state() -> Any:
    """What a process's imports depend on, so that none serves a module that was since edited."""
    installed = (sys.prefix, sys.base_prefix)
    files = (vars(m).get("__file__") for m in list(sys.modules.values()) if hasattr(m, "__dict__"))
    own = sorted({Path(f) for f in files if isinstance(f, str) and not f.startswith(installed)})
    return (
        Path.cwd(),
        tuple(sys.path),
        tuple((f, f.stat().st_mtime_ns) for f in own if f.exists()),
    )


def _write(inputs: list[Any], path: Path) -> None:
    """Write inputs so that all processes map one copy of their arrays."""
    buffers: list[pickle.PickleBuffer] = []
    body = cloudpickle.dumps(inputs, protocol=5, buffer_callback=buffers.append)
    places = []
    with path.with_suffix(".arrays").open("wb") as file:
        for buffer in buffers:
            file.write(bytes(-file.tell() % 64))
            places.append((file.tell(), file.write(buffer.raw())))
        file.write(b"\0")  # An empty file cannot be mapped.
    path.write_bytes(pickle.dumps((body, places)))


@lru_cache(maxsize=1)
def _read(path: Path) -> Any:
    body, places = pickle.loads(path.read_bytes())
    with path.with_suffix(".arrays").open("rb") as file:
        arrays = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    return pickle.loads(body, buffers=[arrays[start : start + size] for start, size in places])


def _warm_up(path: Path) -> None:
    _read(path)


def _call(path: Path, job: bytes) -> Any:
    try:
        function, filters = pickle.loads(job)
    except Exception as error:
        raise _CannotTravel from error
    with warnings.catch_warnings():
        warnings.filters = filters
        return function(*_read(path))


def _forget() -> None:
    _read.cache_clear()
