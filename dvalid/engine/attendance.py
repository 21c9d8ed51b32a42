"""What a cluster's worker does around a job."""

from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

from distributed import KilledWorker, Variable, get_client, get_worker, worker_client

from dvalid.engine.base import Died, perform, stop_if_abandoned, wanted_while
from dvalid.engine.budget import admitted
from dvalid.engine.marks import Mark
from dvalid.engine.preflight import require_here
from dvalid.errors import StoreError

_EVERYTHING = 2**62


class BlockLost(StoreError):
    """A block of Dask input must be computed again."""


@dataclass(frozen=True)
class Terms:
    """The conditions under which a job runs."""

    versions: Mapping[str, str]  # The client's, for a worker that joined after the preflight.
    config: dict[str, Any]
    memory: int
    room: int
    mark: Mark | None
    alone: bool

    def attend(self, function: Callable[..., Any], *inputs: Any) -> Any:
        """Return a job's result; or for a marked job, `Died` if that is what became of it."""
        worker = get_worker()
        require_here(self.versions, worker.address)
        task = worker.state.tasks.get(worker.get_current_task())
        with wanted_while(lambda: task is None or task.state != "cancelled"):
            if self.mark:
                mark = None if self.mark.is_waived() else self.mark
                return self._attend_marked(mark, function, inputs)
            with admitted(self.memory, self.room):
                return perform(self.config, function, *inputs)

    def _attend_marked(self, mark: Mark | None, function: Callable[..., Any], inputs: Any) -> Any:
        if mark and mark.is_set():
            return Died("its worker died")
        with admitted(_EVERYTHING if self.alone else max(self.memory, 1), self.room):
            stop_if_abandoned()
            if mark:
                mark.set(True)
            try:
                return perform(self.config, function, *inputs)
            except Died as death:
                return death
            finally:
                if mark and self.alone:  # The next job may kill the worker before this result left.
                    mark.set(False)


def fetch(name: str) -> Any:
    """Return a block of Dask input."""
    try:
        future = Variable(name, get_client()).get()
        if future.done():
            return future.result()
        with worker_client():  # The block was lost, and computing it again may need this thread.
            return future.result()
    except (KilledWorker, CancelledError, OSError) as error:
        raise BlockLost(f"A block of the Dask input was lost ({error}).") from None
