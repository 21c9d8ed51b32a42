"""How much memory jobs may use, and the queue that keeps them within it."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

from dask.utils import format_bytes, parse_bytes

from dvalid.errors import BudgetError, InputError

RESERVE = 400 * 2**20
"""What a worker holds before any job: the libraries, the kernels and an ordinary block of rows."""


@dataclass(frozen=True)
class Budget:
    """The memory of one worker."""

    limit: int
    threads: int  # How many jobs run in it at once.

    @property
    def room(self) -> int:
        """The bytes that its jobs may use together. Dask pauses a worker at 80% of its limit."""
        return max(self.limit * 3 // 4 - RESERVE, self.limit // 4)

    @property
    def share(self) -> int:
        """The bytes for each job when all threads are busy."""
        return self.room // self.threads

    @property
    def slack(self) -> int:
        """The bytes between its jobs' room and that pause, which may hold a small store."""
        return self.limit // 25

    def refusal(self, what: str, needed: float, remedy: str) -> BudgetError | None:
        """Return the error for work that cannot fit, or None if it can."""
        if needed <= self.room:
            return None
        return BudgetError(
            f"{what} needs about {format_bytes(int(needed))} in one process, and there is room for "
            f"{format_bytes(self.room)} within its limit of {format_bytes(self.limit)}. {remedy}"
        )

    def require(self, what: str, needed: float, remedy: str) -> None:
        """Refuse work that cannot fit."""
        if error := self.refusal(what, needed, remedy):
            raise error


def as_bytes(memory_limit: Any) -> int | None:
    """Check a `memory_limit` argument."""
    if memory_limit is None:
        return None
    n_bytes = memory_limit
    if isinstance(memory_limit, str):
        with suppress(ValueError, OverflowError):
            n_bytes = parse_bytes(memory_limit)
    if not isinstance(n_bytes, Real) or not 2**16 <= float(n_bytes) < math.inf:
        raise InputError(
            f"memory_limit={memory_limit!r} is not allowed. Pass the bytes per worker, as a number "
            "or as text such as '2GB'."
        )
    return int(float(n_bytes))


def machine_memory() -> int:
    """Return this machine's memory, or its container's."""
    from distributed.system import MEMORY_LIMIT

    return MEMORY_LIMIT


_freed = threading.Condition()
_claims: list[int] = []


@contextmanager
def admitted(n_bytes: int, room: int) -> Iterator[None]:
    """Wait until this process has room for a job beside those that run, or runs none."""
    if not n_bytes:
        yield
        return
    with _freed:
        _freed.wait_for(lambda: not _claims or sum(_claims) + n_bytes <= room)
        _claims.append(n_bytes)
    try:
        yield
    finally:
        with _freed:
            _claims.remove(n_bytes)
            _freed.notify_all()
