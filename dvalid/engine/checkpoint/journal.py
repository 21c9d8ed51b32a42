"""Records, gathered into files that are written once and never changed.

Each file has a name of its own, so runs that share a checkpoint need no lock. It starts with an
index, whose length is in its name: opening a journal reads nothing else.
"""

import json
import re
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from dvalid.engine.checkpoint.folder import Folder

_NAME = re.compile(r"[0-9a-f]{32}-(\d+)\.entries")
_FILE_BYTES = 2**22  # Only a single record makes a larger file.
_HELD_BYTES = 2**25  # Of records that wait to be written, and of files that were read.
_INDEXES_AT_ONCE = 256


def pause(started: float) -> float:
    """Return the seconds between writes: a hundredth of the run so far, within limits."""
    return min(max(0.1, (time.monotonic() - started) / 100), 5.0)


class Place(NamedTuple):
    """Where a record is."""

    file: str
    start: int
    stop: int


class Journal:
    """The records in one subfolder. A thread writes them, so that no task waits for the disk."""

    def __init__(self, folder: Folder, within: str) -> None:
        self._folder, self._within = folder, within
        self._places: defaultdict[str, list[Place]] = defaultdict(list)
        self._sizes = {f"{within}/{name}": size for name, size in folder.sizes(within).items()}
        self._read_indexes()
        self._cached: dict[str, bytes] = {}
        self._waiting: list[tuple[str, bytes]] = []
        self._n_bytes, self._is_closed = 0, False
        self._error: Exception | None = None
        self._changed = threading.Condition()
        self._writer = threading.Thread(target=self._write_on, name="checkpoint", daemon=True)
        self._writer.start()

    def places(self, key: str) -> list[Place]:
        """Return where the records of a key are."""
        return self._places.get(key, [])

    def read(self, place: Place) -> memoryview:
        """Return a copy of a record, or of as much as is left of it."""
        if (content := self._cached.pop(place.file, None)) is None:
            (content,) = self._folder.heads({place.file: self._sizes[place.file]})
            while sum(map(len, self._cached.values())) > _HELD_BYTES:
                del self._cached[next(iter(self._cached))]
        if len(content) <= 2 * _FILE_BYTES:
            self._cached[place.file] = content
        return memoryview(bytearray(memoryview(content)[place.start : place.stop]))

    def add(self, key: str, record: bytes) -> None:
        """Have a record written soon, and raise the error of any earlier one that was not."""
        with self._changed:
            self._changed.wait_for(lambda: self._n_bytes < _HELD_BYTES or self._is_closed)
            if self._error:
                raise self._error
            if self._is_closed:  # A local job outlived its interrupted study.
                return
            self._waiting.append((key, record))
            self._n_bytes += len(record)
            if len(self._waiting) == 1 or self._n_bytes >= _FILE_BYTES:
                self._changed.notify_all()

    def close(self) -> None:
        """Write what is waiting."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        self._writer.join()
        if self._error:
            raise self._error

    def _read_indexes(self) -> None:
        named = ((file, _NAME.fullmatch(file.rpartition("/")[2])) for file in sorted(self._sizes))
        files = [(file, int(m[1])) for file, m in named if m and int(m[1]) <= self._sizes[file]]
        for first in range(0, len(files), _INDEXES_AT_ONCE):
            lengths = dict(files[first : first + _INDEXES_AT_ONCE])
            for file, index in zip(lengths, self._folder.heads(lengths), strict=True):
                with suppress(ValueError, TypeError):  # It is torn, so its work is done again.
                    self._enter(file, index)

    def _enter(self, file: str, index: bytes) -> None:
        start = len(index)
        for key, length in json.loads(index):
            self._places[key].append(Place(file, start, start := start + int(length)))

    def _write_on(self) -> None:
        started, is_last = time.monotonic(), False
        while not is_last:
            with self._changed:
                self._changed.wait_for(self._is_urgent, pause(started))
                self._changed.wait_for(lambda: self._waiting or self._is_closed)
                records, is_last = self._waiting, self._is_closed
                self._waiting, self._n_bytes = [], 0
                self._changed.notify_all()
            try:
                for some in _files(records):
                    self._write(some)
            except Exception as error:
                with self._changed:
                    self._error, self._is_closed, is_last = error, True, True
                    self._changed.notify_all()
            records = some = []

    def _is_urgent(self) -> bool:
        return self._is_closed or self._n_bytes >= _FILE_BYTES

    def _write(self, records: list[tuple[str, bytes]]) -> None:
        index = json.dumps([(key, len(record)) for key, record in records]).encode()
        file = f"{self._within}/{uuid.uuid4().hex}-{len(index)}.entries"
        parts = [index, *(record for _, record in records)]
        self._folder.write(file, parts)
        self._sizes[file] = sum(map(len, parts))
        self._enter(file, index)


def _files(records: list[tuple[str, bytes]]) -> Iterator[list[tuple[str, bytes]]]:
    first, n_bytes = 0, 0
    for position, (_, record) in enumerate(records):
        if n_bytes and n_bytes + len(record) > _FILE_BYTES:
            yield records[first:position]
            first, n_bytes = position, 0
        n_bytes += len(record)
    if records:
        yield records[first:]
