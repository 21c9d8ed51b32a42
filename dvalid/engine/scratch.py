"""A study's own folder on each worker, for what does not fit in memory."""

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

from dvalid.errors import StoreError, WorkerLostError

_lock = threading.Lock()
_lockers: dict[tuple[str, str], "Locker"] = {}
_cleared: set[str] = set()


@dataclass(frozen=True)
class Locker:
    """What a study keeps on one worker between jobs."""

    place: str  # A job with this `place` runs here.
    folder: Path  # Only this user can read it.
    held: dict[Any, Any] = field(default_factory=dict)  # Small things that refer to its files.

    def take(self, key: Any) -> Any:
        """Remove and return what an earlier job left."""
        if key not in self.held:
            raise WorkerLostError(f"The worker {self.place} has lost some of its scratch files.")
        return self.held.pop(key)


@dataclass(frozen=True)
class Scratch:
    """The name of a study's lockers, which its jobs carry."""

    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    def open(self) -> Locker:
        """Return the locker of the worker that this runs on."""
        worker = current_worker()
        place = worker.address if worker else ""
        with _lock:
            if self.name in _cleared:
                raise StoreError("The study has ended, and its scratch files are gone.")
            if (self.name, place) not in _lockers:
                _lockers[self.name, place] = Locker(place, _new_folder(worker))
            return _lockers[self.name, place]

    def clear(self) -> None:
        """Remove this process's lockers. A job that still runs fails at its next file."""
        with _lock:
            _cleared.add(self.name)
            lockers = [_lockers.pop(key) for key in list(_lockers) if key[0] == self.name]
        for locker in lockers:
            with suppress(OSError):  # Once it is renamed, no job can add to it.
                shutil.rmtree(locker.folder.rename(f"{locker.folder}-ended"), ignore_errors=True)


def current_worker() -> Any:
    """Return the Dask worker whose task this is, if it is one."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return distributed.get_worker()
    return None


def _new_folder(worker: Any) -> Path:
    parent = worker.local_directory if worker else dask.config.get("temporary-directory", None)
    try:
        parent = Path(parent or tempfile.gettempdir())
        parent.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix="dvalid-", dir=parent))
    except OSError as error:
        raise StoreError(
            f"No scratch folder can be made ({error}). Set Dask's temporary-directory to a disk "
            "with room."
        ) from None
