"""A job's access to the rows, and to its worker's disk."""

import pickle
import threading
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from dvalid.block import LABELS, Block
from dvalid.data.source import Source
from dvalid.disk import Box
from dvalid.engine.base import Engine
from dvalid.engine.scratch import Scratch

_copying: WeakValueDictionary[Path, threading.Lock] = WeakValueDictionary()
_lock = threading.Lock()


type Readers = Callable[[Source, bool], Reader]
"""Gives a job its reader of a source, which `copies` or does not."""


def readers(engine: Engine) -> Readers:
    """Return readers that share their copies, in a folder that goes when the study ends."""
    # This machine's worker processes use the caller's folder: nobody would remove their own.
    home = engine.scratch if any(engine.places) else engine.scratch.open().folder
    return partial(Reader, home, uuid.uuid4().hex)


@dataclass(frozen=True)
class Reader:
    """The labelled rows of a source, any number of times."""

    home: Scratch | Path
    name: str  # Of the copies.
    source: Source
    copies: bool  # Whether the worker keeps each block on disk, for all its jobs.

    def folder(self) -> Path:
        """Return the study's folder on this worker."""
        return self.home if isinstance(self.home, Path) else self.home.open().folder

    def blocks(self) -> Iterator[Block]:
        """Yield the rows."""
        if not self.copies:
            return self.source.labelled()
        return map(partial(self._copy, self.folder()), range(self.source.n_blocks))

    def labels(self) -> Iterator[Block]:
        """Yield the rows without their features."""
        return self.source.labelled(fields=LABELS)

    def _copy(self, folder: Path, number: int) -> Block:
        path = folder / f"{self.name}-{number}"
        with _lock:
            lock = _copying.setdefault(path, threading.Lock())
        with lock:
            if not path.exists():
                block, draft = self.source.read(number).labelled(), Box(folder)
                draft.add(block)
                draft.path.replace(path)  # Another process may be looking for it.
                return block
        with path.open("rb") as file:
            return pickle.load(file)  # type: ignore[no-any-return]
