"""Where this machine runs users' estimators, many of which hold the GIL, and some of which crash.

scikit-learn's own start at once in this process, one job at a time. If the work lasts, worker
processes start beside it and take over when they are ready. A short study thus pays for no process,
and a long one waits for none. Any other code runs in those processes from the start, so that it
cannot end the user's session. The processes are kept for the next study.
"""

import pickle
import sys
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from functools import partial
from itertools import chain
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any

import cloudpickle

from dvalid.engine.base import Abandoned, Died, each_input
from dvalid.engine.parcels import unpack, values
from dvalid.engine.processes import new_process

COLD_DELAY = 0.5
WARM_DELAY = 0.02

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
    """This process and up to `n_processes` others, for that many calling threads."""

    def __init__(self, n_processes: int, scratch: Callable[[], Path]) -> None:
        self._n_processes, self._scratch = n_processes, scratch
        self._changed = threading.Condition()
        self._timer: threading.Timer | None = None
        self._code: Any = None
        self._processes: set[Any] = set()
        self._busy: set[Any] = set()  # None stands for this process.
        self._free: list[Any] = []
        self._filters = list(warnings.filters)
        self._is_wary = False  # Once a process has died, no job is trusted.
        self._closed = False

    def call(self, function: Callable[..., Any], inputs: Any, untrusted: bool) -> Any:
        """Wait for a free lane, and run a job in it. Its inputs are parcels."""
        with self._changed:
            self._busy.add(lane := self._wait(untrusted, partial(self._warm_up, function, inputs)))
        try:
            if lane is not None:
                with suppress(_CannotTravel):
                    return lane.submit(_call, *self._packed(function, inputs)).result()
            return function(*values(inputs))
        except BrokenExecutor:
            if lane is None:
                raise
            self._bury(lane)
            raise Died("a worker process died") from None
        finally:
            self._release(lane)

    def close(self) -> None:
        """Keep the processes for the next study, unless they were interrupted at work."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            if self._timer:
                self._timer.cancel()
            for process in self._processes:
                if process in self._busy:
                    process.shutdown(wait=False, kill_workers=True)
                elif _is_alive(process):
                    with _idle_lock:
                        _idle.setdefault(self._code, []).append(process)

    def _wait(self, untrusted: bool, warm_up: Callable[[], None]) -> Any:
        while not self._closed:
            if self._free:
                return self._free.pop()
            if untrusted or self._is_wary:
                if len(self._processes) < self._n_processes:
                    return self._recruit()
            elif None not in self._busy:
                return None
            elif self._timer is None:
                delay = WARM_DELAY if any(_idle.values()) else COLD_DELAY
                self._timer = threading.Timer(delay, warm_up)
                self._timer.start()
            self._changed.wait()
        raise Abandoned

    def _release(self, lane: Any) -> None:
        with self._changed:
            self._busy.discard(lane)
            self._free += [lane] if lane in self._processes else []
            self._changed.notify_all()

    def _bury(self, process: Any) -> None:
        with self._changed:
            self._is_wary = True
            self._processes.discard(process)
            self._changed.notify_all()

    def _packed(self, function: Callable[..., Any], inputs: Any) -> tuple[bytes, list[Any]]:
        try:
            paths = each_input(lambda parcel: parcel.path(self._scratch), inputs)
            return cloudpickle.dumps((function, self._filters)), paths
        except Exception as error:
            raise _CannotTravel from error

    def _warm_up(self, function: Callable[..., Any], inputs: Any) -> None:
        """Start the processes, and have each import what a job needs before it is given any."""
        try:
            job = self._packed(function, inputs)
        except _CannotTravel:
            self._timer = None  # A later job may.
            return
        with self._changed:
            while not self._closed and len(self._processes) < self._n_processes:
                process = self._recruit()
                process.submit(_load, *job).add_done_callback(partial(self._ready, process))

    def _ready(self, process: Any, warming: Future[None]) -> None:
        if warming.cancelled() or isinstance(warming.exception(), BrokenExecutor):
            with self._changed:
                self._processes.discard(process)
        self._release(process)

    def _recruit(self) -> Any:
        """Return an idle process of an earlier study, or else a new one."""
        self._code = self._code or _code_state()
        with _idle_lock:
            for code in set(_idle) - {self._code}:
                for stale in _idle.pop(code):
                    stale.shutdown(wait=False)
            idle, process = _idle.get(self._code, []), None
            while idle and process is None:
                process = own if _is_alive(own := idle.pop()) else None
        if process is None:
            process = new_process()
            # A child of multiprocessing waits for its own children before it runs any other hook.
            Finalize(None, _dismiss, exitpriority=100)
        self._processes.add(process)
        return process


def _is_alive(process: Any) -> bool:
    """Find out by having it let go of the inputs that it has read."""
    try:
        process.submit(_forget)
    except BrokenExecutor:
        return False
    return True


def _code_state() -> Any:
    """What a process's imports depend on, so that none serves a module that was since edited."""
    installed = (sys.prefix, sys.base_prefix)
    files = (vars(m).get("__file__") for m in list(sys.modules.values()) if hasattr(m, "__dict__"))
    own = sorted({f for f in files if isinstance(f, str) and not f.startswith(installed)})
    stamps = []
    for file in own:
        with suppress(OSError):
            stamps.append((file, Path(file).stat().st_mtime_ns))
    return Path.cwd(), tuple(sys.path), tuple(stamps)


def _unpacked(job: bytes, paths: list[Any]) -> tuple[Any, Any, list[Any]]:
    try:
        function, filters = pickle.loads(job)
        return function, filters, each_input(unpack, paths)
    except Exception as error:
        raise _CannotTravel from error


def _load(job: bytes, paths: list[Any]) -> None:
    _unpacked(job, paths)


def _call(job: bytes, paths: list[Any]) -> Any:
    function, filters, inputs = _unpacked(job, paths)
    with warnings.catch_warnings():
        warnings.filters = filters
        return function(*inputs)


def _forget() -> None:
    unpack.cache_clear()
