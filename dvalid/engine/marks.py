"""Notes on the scheduler that jobs have started.

Dask hands a dead worker's tasks to the next, which a killer then kills too, and it does not say
which of them had started. A job that finds its own mark reports that instead of running. A mark
keeps its thread waiting for the scheduler twice, so a job leaves none on the worker it was sent to.
"""

import threading
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from distributed import get_worker
from distributed.utils import sync

from dvalid.engine.base import Abandoned

_signing = threading.Lock()


@dataclass(frozen=True)
class Mark:
    """The note of one attempt at a job."""

    keys: tuple[str, str]  # In the scheduler's metadata. Those of finished jobs are used again.
    token: str
    waived_on: str  # The worker where the job does without it, if there is one.

    def is_waived(self) -> bool:
        """Return whether this is the very process that the job was sent to."""
        with _signing:
            return self.waived_on == get_worker().address and _is_first(
                self.keys[0], self.waived_on
            )

    def is_set(self) -> bool:
        """Return whether the job has started before."""
        return bool(_ask("get_metadata", keys=self.keys, default="") == self.token)

    def set(self, is_running: bool) -> None:
        """Leave or remove the note."""
        _ask("set_metadata", keys=self.keys, value=self.token if is_running else "")


@lru_cache(maxsize=64)
def _is_first(study: str, address: str) -> bool:
    """A worker that has a fixed port comes back at the address where it died."""
    is_taken = _ask("get_metadata", keys=(study, address), default=False)
    _ask("set_metadata", keys=(study, address), value=True)
    return not is_taken


def _ask(question: str, **arguments: Any) -> Any:
    worker = get_worker()
    try:
        return sync(worker.loop, partial(getattr(worker.scheduler, question), **arguments))
    except OSError as error:
        raise Abandoned from error
