"""An open checkpoint, as studies and routes use it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, Self

import sklearn

from dvalid.data.source import Source
from dvalid.engine.attached import Attached
from dvalid.engine.base import Job
from dvalid.engine.checkpoint.folder import Folder
from dvalid.engine.checkpoint.identity import Identity
from dvalid.engine.checkpoint.journal import Journal, pause
from dvalid.engine.checkpoint.modules import environment
from dvalid.engine.checkpoint.records import Codec, Unreadable
from dvalid.fingerprint import fingerprint

_COSMETIC = ("display", "print_changed_only")
_SHOWING_SHARE = 0.05  # Of the time, at most, goes into partial results.
_CODEC = Codec()


@dataclass(frozen=True)
class _Digested:
    """Stands for a column that has been read once."""

    digest: str

    def fingerprint(self) -> str:
        return self.digest


class Checkpoint:
    """The entries that were made from one dataset, under these library versions and settings."""

    def __init__(self, folder: Folder, data: Attached, show: Callable[[Any], None]) -> None:
        """`show` saves a partial result."""
        self.identity, self._show, source = Identity(), show, data.source
        self._columns = {id(c): _Digested(c.fingerprint()) for c in source.columns.values()}
        settings = {k: v for k, v in sklearn.get_config().items() if k not in _COSMETIC}
        listed = self.data_key(replace(source, selections=()))
        scope = self.key(environment(), settings, listed if source.is_dated else _content(data))
        self._journal = Journal(folder, f"entries/{scope}")
        self._error: Exception | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._journal.close()

    def key(self, *values: Any) -> str:
        """Return the key of whatever some values decide, their code included."""
        return self.identity.digest(values)

    def data_key(self, source: Source) -> str:
        """Return the fingerprint of a view, without reading the study's own columns again."""
        columns: Any = {n: self._columns.get(id(c), c) for n, c in source.columns.items()}
        return replace(source, columns=columns).fingerprint()

    def position(self, key: str) -> str:
        """Return what sorts keys so that each file is read once; "" if there is no entry."""
        return places[0].file if (places := self._journal.places(key)) else ""

    def every(self, key: str, codec: Codec = _CODEC) -> Iterator[Any]:
        """Yield the intact entries of a key."""
        for place in list(self._journal.places(key)):
            with suppress(Unreadable):
                yield codec.read(key, self._journal.read(place))

    def get(self, key: str, codec: Codec = _CODEC) -> Any:
        """Return an intact entry, or None."""
        return next(self.every(key, codec), None)

    def put(self, key: str, value: Any, codec: Codec = _CODEC) -> None:
        """Add an entry. Any thread may."""
        if self._error:
            raise self._error
        self._journal.add(key, b"".join(codec.write(key, value)))

    @contextmanager
    def showing(self, so_far: Callable[[], Any]) -> Iterator[None]:
        """Save a partial result now and then, from another thread, and when a study breaks off."""
        ended = threading.Event()
        thread = threading.Thread(target=self._show_on, args=(so_far, ended), daemon=True)
        thread.start()
        try:
            try:
                yield
            finally:
                ended.set()
                thread.join()
        except BaseException:
            with suppress(Exception):  # Why it broke off matters more.
                self._show(so_far())
            raise

    def _show_on(self, so_far: Callable[[], Any], ended: threading.Event) -> None:
        started, spent = time.monotonic(), 0.0
        try:
            while not ended.wait(max(pause(started), spent / _SHOWING_SHARE)):
                before = time.thread_time()
                self._show(so_far())
                spent = time.thread_time() - before
        except Exception as error:
            self._error = error


def _content(data: Attached) -> str:
    """Return a digest of all the rows, for a store whose listing cannot stand for them."""
    spans, inputs = data.source.spans(4 * data.engine.threads), (data.handle,)
    jobs = [Job("digest", partial(_digests, span), inputs) for span in spans]
    return fingerprint(*chain(*data.engine.gather(jobs)))


def _digests(span: range, source: Source) -> list[str]:
    blocks = map(replace(source, selections=()).read, span)
    return [fingerprint(block.X, block.y, block.groups, block.weights) for block in blocks]
