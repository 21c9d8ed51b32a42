"""A job's access to the rows, and to its worker's disk."""

import pickle
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from dvalid.block import LABELS, Block
from dvalid.data.source import Source
from dvalid.engine.base import Engine
from dvalid.engine.scratch import Scratch
from dvalid.errors import StoreError

_copying: WeakValueDictionary[Path, threading.Lock] = WeakValueDictionary()
_lock = threading.Lock()


def scratch_folder(engine: Engine) -> Callable[[], Path]:
    """Return how a job finds a new folder on its worker, which goes when the study ends."""
    # This machine's worker processes use the caller's folder: nobody would remove their own.
    home = engine.scratch if any(engine.places) else engine.scratch.open().folder
    return partial(_folder, home, uuid.uuid4().hex)


def _folder(home: Scratch | Path, name: str) -> Path:
    folder = (home if isinstance(home, Path) else home.open().folder) / name
    with on_disk():
        folder.mkdir(exist_ok=True)
    return folder


@contextmanager
def on_disk() -> Iterator[None]:
    """Explain a failure to write scratch files."""
    try:
        yield
    except StoreError:
        raise
    except OSError as error:
        raise StoreError(
            f"Scratch files cannot be written ({error}). Set Dask's temporary-directory to a disk "
            "with the room that dv.plan reports, or use dv.Subsample, which needs none."
        ) from error


@dataclass(frozen=True)
class Reader:
    """The labelled rows of a source, any number of times."""

    source: Source
    folder: Callable[[], Path]
    copies: bool  # Whether the worker keeps each block on disk, for all its jobs.

    def blocks(self) -> Iterator[Block]:
        """Yield the rows."""
        if not self.copies:
            return self.source.labelled()
        return map(partial(self._copy, self.folder()), range(self.source.n_blocks))

    def labels(self) -> Iterator[Block]:
        """Yield the rows without their features."""
        return self.source.labelled(fields=LABELS)

    def _copy(self, folder: Path, number: int) -> Block:
        path = folder / f"block-{number}"
        with _lock:
            lock = _copying.setdefault(path, threading.Lock())
        with lock:
            if not path.exists():
                block, draft = self.source.read(number).labelled(), folder / uuid.uuid4().hex
                with on_disk():
                    with draft.open("wb") as file:
                        pickle.dump(block, file, protocol=5)
                    draft.replace(path)  # Another process may be looking for it.
                return block
        with path.open("rb") as file:
            return pickle.load(file)  # type: ignore[no-any-return]
