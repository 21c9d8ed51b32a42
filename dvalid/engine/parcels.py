"""The inputs of this machine's jobs, which its worker processes map from one copy on disk."""

import mmap
import pickle
import threading
from collections.abc import Callable, Iterable
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import cloudpickle

from dvalid.disk import Box
from dvalid.engine.base import each_input

_ALIGNMENT = 64


class Parcel:
    """A value, and its file once another process has needed it."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._box: Box | None = None
        self._lock = threading.Lock()

    def path(self, folder: Callable[[], Path]) -> Path:
        """Return the file that `unpack` reads."""
        with self._lock:
            self._box = self._box or _written(self.value, Box(folder()))
            return self._box.path


def values(inputs: Iterable[Any]) -> list[Any]:
    """Return what a job's parcels hold."""
    return each_input(attrgetter("value"), inputs)


def _written(value: Any, box: Box) -> Box:
    buffers: list[pickle.PickleBuffer] = []
    body = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    box.add((body, [buffer.raw().nbytes for buffer in buffers]))
    with box.appending() as file:
        for buffer in buffers:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            file.write(buffer.raw())
    return box


@lru_cache(maxsize=4)
def unpack(path: Path) -> Any:
    """Return a parcel's value. Its arrays share their memory with the other processes'."""
    with path.open("rb") as file:
        (body, sizes), end = pickle.load(file), file.tell()
        content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    buffers = []
    for size in sizes:
        start = end + -end % _ALIGNMENT
        buffers.append(content[start : (end := start + size)])
    return pickle.loads(body, buffers=buffers)
