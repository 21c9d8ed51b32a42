"""What routes and studies ask of an engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import sklearn
from dask.delayed import Delayed

from dvalid.data.source import Source
from dvalid.engine.budget import Budget
from dvalid.engine.progress import Progress
from dvalid.engine.scratch import Scratch
from dvalid.errors import CrashError

type Handle = Any
"""Stands for a value that the engine holds, on the workers if there are any."""

inside_job = ContextVar("inside_job", default=False)
_is_wanted: ContextVar[Callable[[], bool]] = ContextVar("is_wanted", default=lambda: True)
_FAN_IN = 8


class Died(CrashError):
    """A job's process ended, or was about to."""

    def __init__(self, how: str) -> None:
        super().__init__(how)
        self.how = how

    def __str__(self) -> str:
        return f"The model ended its process: {self.how}. Try it on its own."


class Abandoned(Exception):
    """Nobody waits for a job any more."""


@dataclass(frozen=True)
class Fits:
    """The fits of a job: each candidate on each fold. If it dies, they are tried one by one."""

    candidates: Sequence[Any]  # Hashable, and unique within a run.
    folds: Sequence[int]
    job: Callable[[Any, int], Job]  # Of one candidate on one fold.
    failed: Callable[[Any, int, Exception], Any]  # What stands for that job's result.


@dataclass(frozen=True)
class Job:
    """One Dask task: `function(*inputs)`.

    The function carries its own small arguments. Each input is a handle or a list of handles.
    """

    name: str
    function: Callable[..., Any]
    inputs: tuple[Handle | list[Handle], ...] = ()
    steps: int = 0  # How far it moves the progress bar.
    memory: int = 0  # It waits until its worker has this many bytes free.
    place: str = ""  # The one worker that may run it, if it needs that worker's locker.
    untrusted: bool = False  # It runs code that is not to share the user's own process.
    fits: Fits | None = None  # For `Engine.run`, which may then pass its position on many times.

    def calling(self, function: Callable[..., Any]) -> Self:
        """Return the same job with another function."""
        return replace(self, function=function)


def perform(config: dict[str, Any], function: Callable[..., Any], *inputs: Any) -> Any:
    """Run a job under the caller's scikit-learn settings, which are otherwise per thread."""
    token = inside_job.set(True)
    try:
        with sklearn.config_context(**config):
            return function(*inputs)
    except SystemExit as error:
        raise Died(f"it raised SystemExit({error.code!r})") from None
    finally:
        inside_job.reset(token)


def each_input(function: Callable[[Any], Any], inputs: Iterable[Any]) -> list[Any]:
    """Apply a function to a job's inputs, within lists too."""
    return [list(map(function, own)) if isinstance(own, list) else function(own) for own in inputs]


@contextmanager
def wanted_while(condition: Callable[[], bool]) -> Iterator[None]:
    """Say how `stop_if_abandoned` can tell, in this thread."""
    outer = _is_wanted.get()
    token = _is_wanted.set(lambda: outer() and condition())
    try:
        yield
    finally:
        _is_wanted.reset(token)


def stop_if_abandoned() -> None:
    """End a job between two fits if it was cancelled: a thread cannot be stopped from outside."""
    if not _is_wanted.get()():
        raise Abandoned


class Engine(ABC):
    """Runs the jobs of one study."""

    def __init__(self, places: list[str], budget: Budget, progress: Progress) -> None:
        self.places = places  # For each thread, its worker.
        self.budget = budget
        self.progress = progress
        self.config = sklearn.get_config()

    @property
    def threads(self) -> int:
        """How many jobs run at once."""
        return len(self.places)

    @property
    def n_processes(self) -> int:
        """How many processes may share one budget."""
        return 1

    @cached_property
    def scratch(self) -> Scratch:
        """Gives a job a folder on its worker, which is removed when the study ends."""
        return Scratch()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.progress.close()
        self.close()

    @abstractmethod
    def share(self, value: Any) -> Handle:
        """Send a value once, for any number of jobs."""

    @abstractmethod
    def keep(self, jobs: Sequence[Job]) -> list[Handle]:
        """Run jobs and leave their results in place, until the handles are dropped."""

    @abstractmethod
    def run(
        self, jobs: Iterable[Job], receive: Callable[[int, Any], None], *, foreign: bool = False
    ) -> None:
        """Run jobs, a bounded number at a time, and pass each one's position and result on.

        `foreign` jobs run users' estimators, which may hold the GIL.
        """

    @abstractmethod
    def stash(self, values: Sequence[Delayed]) -> list[tuple[Callable[[], Any], str]]:
        """Compute parts of a user's graph, and return how a job can fetch each, with its digest."""

    @abstractmethod
    def cores_per_job(self, n_jobs: int) -> int:
        """Return how many cores each of this many jobs may use."""

    def vet(self, source: Source) -> None:  # noqa: B027
        """Refuse a store that the workers do not see."""

    def regroup(self) -> None:  # noqa: B027
        """After a `WorkerLostError`, go on with the workers that there are."""

    @abstractmethod
    def close(self) -> None:
        """Cancel what is still running, and release everything."""

    def gather(self, jobs: Sequence[Job]) -> list[Any]:
        """Run jobs and return their results in order."""
        results: list[Any] = [None] * len(jobs)
        self.run(jobs, results.__setitem__)
        return results

    def reduce(self, merge: Callable[[list[Any]], Any], handles: list[Handle]) -> Handle:
        """Merge neighbouring values on the workers until one is left."""
        while len(handles) > 1:
            starts = range(0, len(handles), _FAN_IN)
            handles = self.keep([Job("merge", merge, (handles[i : i + _FAN_IN],)) for i in starts])
        return handles[0]
