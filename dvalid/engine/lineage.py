"""How each value on a cluster was made, so that it can be made again.

Dask itself recomputes what a lost worker held. It gives up on what depends on scattered data, and
on any task, started or not, that was assigned to four workers as they died.
"""

import weakref
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from operator import attrgetter
from typing import Any

from distributed import Future

from dvalid.engine.base import each_input

_serials = count()


@dataclass(eq=False)
class Origin:
    """A recipe. Unlike a future, it keeps nothing in the workers' memory."""

    make: Callable[..., Future[Any]]  # From the futures of its inputs.
    inputs: list[Any]  # Origins, and lists of them.
    is_placed: bool  # Whether it rests on some worker's files, and so cannot be made again.
    held: Callable[[], Held | None] = lambda: None
    serial: int = field(default_factory=_serials.__next__)


class Held:
    """A cluster's handle: a value stays on the workers for as long as this does."""

    def __init__(
        self, future: Future[Any], make: Callable[..., Future[Any]], inputs: Any, is_placed: bool
    ) -> None:
        is_placed = is_placed or any(own.origin.is_placed for own in flat(inputs))
        origins = [] if is_placed else each_input(attrgetter("origin"), inputs)
        self.origin: Origin = Origin(make, origins, is_placed, weakref.ref(self))
        self.future = future


def flat(inputs: Iterable[Any]) -> Iterator[Any]:
    """Yield a job's inputs, those within lists too."""
    for own in inputs:
        yield from own if isinstance(own, list) else [own]


def remake(lost: Collection[Held]) -> None:
    """Give new futures to all lost values at once, so that what they share is made only once."""
    futures: dict[Origin, Future[Any]] = {}
    needed, stack = set(), [held.origin for held in lost]
    while stack:
        if (held := (origin := stack.pop()).held()) and held not in lost:
            futures[origin] = held.future
        elif origin not in needed:
            needed.add(origin)
            stack.extend(flat(origin.inputs))
    for origin in sorted(needed, key=attrgetter("serial")):
        futures[origin] = origin.make(*each_input(futures.__getitem__, origin.inputs))
        if (held := origin.held()) and held.future is not futures[origin]:
            held.future.release()
            held.future = futures[origin]
