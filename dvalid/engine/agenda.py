"""The order of a run's jobs, and who is to blame when a process dies.

A death proves little: the worker may have been pre-empted, or another fit may have killed it. So
the fits that it was running are tried again, each alone in its process, and only one that dies
again and again is failed. They wait for the other jobs, which a real killer would disturb.
"""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from dvalid.engine.base import Job
from dvalid.engine.progress import Progress
from dvalid.errors import CrashError

_MOST_FAILED = 3  # Folds of one candidate. Each further one would cost another process.
_SUSPECTS_PER_THREAD = 4  # More jobs than this do not wait.


@dataclass(frozen=True)
class Attempt:
    """A job, or one fit of it."""

    position: int
    job: Job
    alone: bool = False  # Whether no other fit may share its process.
    deaths: int = 0  # While it ran alone.


class Agenda:
    """Hands out jobs, and takes back their results or the news of their deaths."""

    def __init__(
        self,
        jobs: Iterable[Job],
        receive: Callable[[int, Any], None],
        progress: Progress,
        patience: int,
    ) -> None:
        self._fresh = (Attempt(position, job) for position, job in enumerate(jobs))
        self._receive, self._progress = receive, progress
        self._patience = patience  # How many deaths alone it takes to blame a fit.
        self._suspects: list[Attempt] = []
        self._urgent: deque[Attempt] = deque()
        self._n_alone = 0
        self._n_failed: Counter[Hashable] = Counter()

    def take(self, threads: int) -> Attempt | None:
        """Return what to run next, if anything can be run before more results are in."""
        while attempt := self._next(threads):
            fits = attempt.job.fits
            if not fits or max(self._n_failed[own] for own in fits.candidates) < _MOST_FAILED:
                self._n_alone += attempt.alone
                return attempt
            if len(fits.candidates) * len(fits.folds) > 1:
                self._urgent.extend(_apart(attempt))
            else:
                self._fail(attempt, f"Not tried, after {_MOST_FAILED} other folds of it crashed.")
        return None

    def finished(self, attempt: Attempt, result: Any) -> None:
        """Pass a result on."""
        self._n_alone -= attempt.alone
        self._deliver(attempt, result)

    def died(self, attempt: Attempt, how: str) -> None:
        """Note that a job had started when its process ended."""
        self._n_alone -= attempt.alone
        fits, deaths = attempt.job.fits, attempt.deaths + attempt.alone
        if fits and not attempt.alone:
            self._suspects.append(attempt)
            return
        if deaths < self._patience and not (fits and self._n_failed[fits.candidates[0]]):
            self._urgent.appendleft(replace(attempt, alone=True, deaths=deaths))
            return
        self._fail(
            attempt,
            f"The fit ended its process, also when it ran alone: {how}. It crashes, exits or "
            "runs out of memory. Try the model on its own, or with more memory.",
        )

    def _next(self, threads: int) -> Attempt | None:
        if self._urgent:
            # Few at a time, so that one verdict spares the processes of the next.
            if not self._urgent[0].alone or self._n_alone < threads:
                return self._urgent.popleft()
            return None
        if len(self._suspects) <= _SUSPECTS_PER_THREAD * threads and (
            attempt := next(self._fresh, None)
        ):
            return attempt
        while self._suspects:
            self._urgent.extend(_apart(replace(self._suspects.pop(0), alone=True)))
        return self._next(threads) if self._urgent else None

    def _fail(self, attempt: Attempt, why: str) -> None:
        if not (fits := attempt.job.fits):
            raise CrashError(why)
        self._n_failed[fits.candidates[0]] += 1
        self._deliver(attempt, fits.failed(fits.candidates[0], fits.folds[0], CrashError(why)))

    def _deliver(self, attempt: Attempt, result: Any) -> None:
        self._receive(attempt.position, result)
        self._progress.advance(attempt.job.steps)


def _apart(attempt: Attempt) -> Iterator[Attempt]:
    fits = attempt.job.fits
    assert fits is not None
    for candidate in fits.candidates:
        yield from (replace(attempt, job=fits.job(candidate, fold)) for fold in fits.folds)
