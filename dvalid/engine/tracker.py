"""Follow a study's tasks on a cluster, and submit again what lost workers took with them."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter
from queue import Empty, SimpleQueue
from typing import Any
from weakref import WeakSet

from distributed import Future, KilledWorker

from dvalid.engine.attendance import BlockLost
from dvalid.engine.base import Abandoned, each_input
from dvalid.engine.lineage import Held, Origin, flat, remake
from dvalid.errors import CrashError, WorkerLostError

WATCH_SECONDS = 0.5
_SETTLE_SECONDS = 0.05  # For the rest of the news of one death to arrive.
_QUIET_SECONDS = 1, 30  # The shortest and the longest wait between looks for a stall.
_MOST_LOSSES = 12  # Of one task, with no task finishing in between.
_STRIKES = 4  # The deaths that Dask puts up with, by default, before it reports one.


@dataclass
class _Wait:
    then: Callable[[Any, BaseException | None], object]
    fetches: bool
    losses: int = 0
    n_finished: int = 0  # The study's, at its last loss.


class _Stall:
    """Finds a scheduler that has workers and runs nothing, though a study waits.

    If one death both fails a task and loses what was made from it, Dask waits for it for ever.
    """

    def __init__(self, client: Any) -> None:
        self._client = client
        self._restart(0)

    def _restart(self, n_finished: int) -> None:
        self._n_finished, self._n_idle = n_finished, 0
        self._looked, self._pause = time.monotonic(), _QUIET_SECONDS[0]

    def is_found(self, n_finished: int) -> bool:
        """Return whether the scheduler was idle twice in a row, with no task ending meanwhile."""
        if n_finished != self._n_finished:
            self._restart(n_finished)
        if time.monotonic() < self._looked + self._pause:
            return False
        running = {}
        with suppress(OSError):
            running = self._client.processing()
        self._n_idle = self._n_idle + 1 if running and not any(running.values()) else 0
        self._looked, self._pause = time.monotonic(), min(2 * self._pause, _QUIET_SECONDS[1])
        return self._n_idle > 0 and self._n_idle % 2 == 0


class Tracker:
    """The values of a study, and those of them that are awaited."""

    def __init__(self, client: Any, watch: Callable[[], None]) -> None:
        self._client, self._watch = client, watch
        self.awaited: dict[Held, _Wait] = {}
        self._all: WeakSet[Held] = WeakSet()
        self._events: SimpleQueue[tuple[Origin, Future[Any], Any, Any]] = SimpleQueue()
        self._n_finished, self._watched = 0, time.monotonic()
        self._stall = _Stall(client)

    def futures(self, inputs: Any) -> list[Any]:
        """Return the futures of a job's inputs, having made again any that were lost."""
        if any(not own.origin.is_placed and _is_lost(own.future) for own in flat(inputs)):
            self._recover()
        return each_input(attrgetter("future"), inputs)

    def hold(self, make: Callable[[], Future[Any]]) -> Held:
        """Submit a task that has no inputs, or send a value."""
        return self.adopt(make(), make)

    def adopt(
        self,
        future: Future[Any],
        make: Callable[..., Future[Any]],
        inputs: Any = (),
        is_placed: bool = False,
    ) -> Held:
        """Take charge of a task, which `make` can submit again."""
        self._all.add(held := Held(future, make, inputs, is_placed))
        return held

    def expect(
        self, held: Held, then: Callable[[Any, BaseException | None], object], *, fetch: bool
    ) -> None:
        """Have `step` call a function when a task ends; with `fetch`, on its result and error."""
        self.awaited[held] = _Wait(then, fetch)
        self._follow(held)

    def step(self) -> None:
        """Wait a moment for the tasks that end, and deal with them."""
        with suppress(Empty):
            self._handle(*self._events.get(timeout=WATCH_SECONDS))
        while not self._events.empty():
            self._handle(*self._events.get())
        if time.monotonic() - self._watched >= WATCH_SECONDS:
            self._watch()
            self._watched = time.monotonic()
            if self._stall.is_found(self._n_finished):
                self._resubmit()

    def cancel(self, values: Iterable[Held] | None = None) -> None:
        """Give up some values, or all."""
        for held in list(self._all if values is None else values):
            self.awaited.pop(held, None)
            self._all.discard(held)
            # `Client.cancel` trips the scheduler over a dependent task that has no future.
            held.future.release()

    def _follow(self, held: Held) -> None:
        origin, future, put = held.origin, held.future, self._events.put

        async def fetch() -> None:
            # In the calling thread, this would block if the result were lost on its way.
            try:
                put((origin, future, await self._client.gather(future, asynchronous=True), None))
            except BaseException as error:
                put((origin, future, None, error))

        if self.awaited[held].fetches:
            self._client.loop.add_callback(fetch)
        else:
            future.add_done_callback(lambda _: put((origin, future, None, None)))

    def _handle(self, origin: Origin, future: Future[Any], result: Any, error: Any) -> None:
        if not (held := origin.held()) or held not in self.awaited or held.future is not future:
            return
        is_in_hand = self.awaited[held].fetches and error is None
        if not is_in_hand and (_is_lost(future) or (error and future.status != "error")):
            self._recover({held: error})
        else:
            self._n_finished += 1
            if (wait := self.awaited.pop(held)).fetches:
                self.cancel([held])  # Or Dask would run it again if its worker were lost.
            wait.then(result, error)

    def _resubmit(self) -> None:
        stuck = {own: own.future for own in self._all if own.future.status in ("pending", "lost")}
        self._recover(dict.fromkeys(stuck))
        for held, future in stuck.items():
            if held.future is not future:
                future.release()

    def _recover(self, known: dict[Held, BaseException | None] | None = None) -> None:
        time.sleep(_SETTLE_SECONDS)
        self._watch()
        lost = dict.fromkeys(held for held in self._all if _is_lost(held.future)) | (known or {})
        awaited = [held for held in lost if held in self.awaited]
        if any(held.origin.is_placed for held in awaited):
            raise WorkerLostError("A worker was lost, with its scratch files.")
        for held in awaited:
            self._count_loss(held, lost[held])
        remake({held for held in lost if not held.origin.is_placed})
        for held in awaited:
            self._follow(held)

    def _count_loss(self, held: Held, cause: BaseException | None) -> None:
        wait = self.awaited[held]
        wait.losses *= wait.n_finished == self._n_finished
        wait.losses += _STRIKES if held.future.status == "error" else 1
        wait.n_finished = self._n_finished
        if wait.losses >= _MOST_LOSSES:
            while self.awaited:  # A sweep goes on, and only what it still holds is made again.
                self.awaited.popitem()[0].future.release()
            name = str(held.future.key).rpartition("-")[0]
            raise CrashError(
                f"Workers keep dying before the task {name!r} ends, and no other task has ended "
                "meanwhile. It may crash them or exhaust their memory: see their logs, and give "
                "them more memory or pass a lower memory_limit."
            ) from cause


def _is_lost(future: Future[Any]) -> bool:
    if future.status == "error":
        return isinstance(future.exception(), KilledWorker | Abandoned | BlockLost)
    return bool(future.status == "cancelled")
