"""A study's own folder on each worker, for what does not fit in memory."""

import asyncio
import shutil
import sys
import tempfile
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dask.config
import locket

from dvalid.errors import StoreError, WorkerLostError

ALIVE = "alive"
CHECK_SECONDS = 10  # How often a worker asks whether a study's client is still there.
_IN_USE = ".dvalid-scratch-lock"

_lock = threading.Lock()
_lockers: dict[tuple[str, str], Locker] = {}
_cleared: set[str] = set()


@dataclass(frozen=True)
class Locker:
    """What a study keeps on one worker between jobs."""

    place: str  # A job with this `place` runs here.
    folder: Path  # Only this user can read it.
    held: dict[Any, Any] = field(default_factory=dict)  # Small things that refer to its files.
    guard: Any = None  # A lock on a file in the folder, which lasts as long as this process.

    def take(self, key: Any) -> Any:
        """Remove and return what an earlier job left."""
        if key not in self.held:
            raise WorkerLostError(f"The worker {self.place} has lost some of its scratch files.")
        return self.held.pop(key)


@dataclass(frozen=True)
class Scratch:
    """The name of a study's lockers, which its jobs carry."""

    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    anchor: str = ""  # On a cluster: the scheduler has metadata under it while the client lives.

    def open(self) -> Locker:
        """Return the locker of the worker that this runs on."""
        worker = current_worker()
        place = worker.address if worker else ""
        with _lock:
            if self.name in _cleared:
                raise StoreError("The study has ended, and its scratch files are gone.")
            if (self.name, place) not in _lockers:
                _lockers[self.name, place] = _new_locker(place, worker)
                if worker and self.anchor:
                    worker.loop.add_callback(self._check_later, worker)
            return _lockers[self.name, place]

    def clear(self) -> None:
        """Remove this process's lockers. A job that still runs fails at its next file."""
        with _lock:
            _cleared.add(self.name)
        self._remove()

    def _check_later(self, worker: Any) -> None:
        worker.loop.call_later(CHECK_SECONDS, self._check, worker)

    async def _check(self, worker: Any) -> None:
        """A client that is killed cannot call `clear`."""
        if (self.name, worker.address) in _lockers:
            with suppress(OSError):
                if not await worker.scheduler.get_metadata(keys=[self.anchor, ALIVE], default=0):
                    await asyncio.to_thread(self._remove)
                    return
            self._check_later(worker)

    def _remove(self) -> None:
        with _lock:
            lockers = [_lockers.pop(key) for key in list(_lockers) if key[0] == self.name]
        for locker in lockers:
            with suppress(OSError):  # Once it is renamed, no job can add to it.
                shutil.rmtree(locker.folder.rename(f"{locker.folder}-ended"), ignore_errors=True)
            locker.guard.release()


def current_worker() -> Any:
    """Return the Dask worker whose task this is, if it is one."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return distributed.get_worker()
    return None


def _new_locker(place: str, worker: Any) -> Locker:
    parent = worker.local_directory if worker else dask.config.get("temporary-directory", None)
    try:
        parent = Path(parent or tempfile.gettempdir())
        parent.mkdir(parents=True, exist_ok=True)
        _remove_orphans(parent)
        folder = Path(tempfile.mkdtemp(prefix="dvalid-", dir=parent))
        (guard := locket.lock_file(folder / "locking")).acquire()
        (folder / "locking").rename(folder / _IN_USE)  # It is never seen before it is locked.
        return Locker(place, folder, guard=guard)
    except OSError as error:
        raise StoreError(
            f"No scratch folder can be made ({error}). Set Dask's temporary-directory to a disk "
            "with room."
        ) from None


def _remove_orphans(parent: Path) -> None:
    """Remove the folders of processes that were killed, whose locks went with them."""
    for folder in parent.glob("dvalid-*"):
        with suppress(OSError, locket.LockError):
            if (folder / _IN_USE).exists() and not folder.is_symlink():
                with locket.lock_file(folder / _IN_USE, timeout=0):
                    shutil.rmtree(folder, ignore_errors=True)
