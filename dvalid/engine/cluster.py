"""A Dask cluster, through its client."""

import pickle
import threading
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import count, islice
from typing import Any

import dask.config
from dask.delayed import Delayed
from distributed import Client, Future, Variable

from dvalid.data.source import Source
from dvalid.engine import preflight
from dvalid.engine.agenda import Agenda, Attempt
from dvalid.engine.attendance import Terms, fetch
from dvalid.engine.base import Died, Engine, Handle, Job
from dvalid.engine.lineage import Held
from dvalid.engine.marks import Mark
from dvalid.engine.orders import Order, submit
from dvalid.engine.progress import Progress
from dvalid.engine.roster import Roster, new_key
from dvalid.engine.scratch import Scratch
from dvalid.engine.tracker import Tracker
from dvalid.errors import ClusterError, WorkerLostError
from dvalid.fingerprint import fingerprint

_WINDOW = 4  # Unfinished jobs per thread that the scheduler holds at a time.
_KEPT_WINDOW = 32  # Kept jobs often wait for each other, so it takes more to fill the threads.
_MOST_AT_ONCE = 64  # The workers can start on these while more are made ready.
_SMALL = 2**22


class ClusterEngine(Engine):
    """Submits jobs as opaque bytes, so that the scheduler imports nothing of the user's or ours."""

    def __init__(self, client: Client, limit: int | None, progress: Progress) -> None:
        self._client: Any = client
        self._roster, self._tracker = Roster(client), Tracker(client, self._watch)
        self._stashed: dict[Held, Variable] = {}
        self._needed: set[str] = set()  # The workers whose lockers jobs have been sent to.
        self._slots, self._free_slots = map(str, count()), list[str]()
        self._is_wary = False  # Once a job has died, every job leaves its mark.
        places, self._capacity = self._roster.survey()
        own = self._capacity.limit
        super().__init__(places, replace(self._capacity, limit=min(limit or own, own)), progress)

    @cached_property
    def scratch(self) -> Scratch:
        return Scratch(anchor=self._roster.anchor())

    def vet(self, source: Source) -> None:
        if (stored := source.stored()).columns:
            self._roster.vet_store(stored)

    def regroup(self) -> None:
        self._tracker.cancel(held for held in self._tracker.awaited if held.origin.is_placed)
        self._needed.clear()
        self.places = self._roster.survey()[0]

    def share(self, value: Any) -> Handle:
        buffers: list[pickle.PickleBuffer] = []
        body = self._roster.pickled(value, buffers.append)
        if (size := len(body) + sum(buffer.raw().nbytes for buffer in buffers)) > _SMALL:
            remedy = "Write data to a store with to_zarr, or give the workers more memory."
            self._capacity.require("The data or model that is in memory here", size, remedy)
            return self._tracker.hold(partial(self._roster.scatter, value))
        body = self._roster.pickled(value) if buffers else body
        # The scheduler keeps the bytes, so they outlive any worker.
        submit = partial(self._client.submit, pickle.loads, body)
        return self._tracker.hold(lambda: submit(key=new_key("input")))

    def keep(self, jobs: Sequence[Job]) -> list[Handle]:
        kept: list[Held] = []
        while len(kept) < len(jobs):
            while (room := _KEPT_WINDOW * self._roster.threads - len(self._tracker.awaited)) <= 0:
                self._tracker.step()
            some = jobs[len(kept) : len(kept) + room]
            orders = [self._order(Attempt(*own)) for own in enumerate(some, len(kept))]
            kept += self._submit(orders, some)
            for held, job in zip(kept[-len(some) :], some, strict=True):
                self._tracker.expect(held, partial(self._advance, job.steps), fetch=False)
        return kept

    def _advance(self, steps: int, *_: object) -> None:
        self.progress.advance(steps)

    def run(
        self, jobs: Iterable[Job], receive: Callable[[int, Any], None], *, foreign: bool = False
    ) -> None:
        patience = dask.config.get("distributed.scheduler.allowed-failures")
        roster, near_end = self._roster, threading.Event()
        jobs = _read_ahead(jobs, roster.threads + 1, near_end) if foreign else jobs
        agenda = Agenda(jobs, receive, self.progress, max(patience, 1))
        running: dict[Held, tuple[Attempt, Mark | None, str]] = {}
        loads: Counter[str] = Counter()
        ended: deque[tuple[Held, Any, BaseException | None]] = deque()

        def take() -> Iterator[tuple[Attempt, Mark | None, str]]:
            # The window follows the workers that come and go while the study runs.
            for _ in range(min(_WINDOW * roster.threads - len(running), _MOST_AT_ONCE)):
                # A fit waits behind at most one other, and the last ones wait for a free thread.
                worker, load = roster.least_busy(loads) if foreign else ("", 0.0)
                if load >= 2 - near_end.is_set() or not (attempt := agenda.take(roster.threads)):
                    return
                loads[worker] += 1
                yield attempt, self._mark(attempt.job, worker), worker

        def start(taken: list[tuple[Attempt, Mark | None, str]]) -> None:
            orders = [self._order(*own) for own in taken]
            submitted = self._submit(orders, [attempt.job for attempt, *_ in taken])
            running.update(zip(submitted, taken, strict=True))
            for held in submitted:
                self._tracker.expect(held, partial(_append, ended, held), fetch=True)

        try:
            while True:
                while ended:
                    held, result, error = ended.popleft()
                    attempt, mark, worker = running.pop(held)
                    loads[worker] -= 1
                    self._settle(agenda, attempt, mark, result, error)
                    del held, result
                if taken := list(take()):
                    start(taken)
                elif running:
                    self._tracker.step()
                else:
                    return
        finally:
            self._tracker.cancel(running)

    def _mark(self, job: Job, worker: str) -> Mark | None:
        if not (job.fits or job.untrusted):
            return None
        slot = self._free_slots.pop() if self._free_slots else next(self._slots)
        return Mark(
            (self._roster.anchor(), slot), uuid.uuid4().hex, "" if self._is_wary else worker
        )

    def _settle(
        self, agenda: Agenda, attempt: Attempt, mark: Mark | None, result: Any, error: Any
    ) -> None:
        if isinstance(error, ImportError):  # The preflight cannot see workers that join later.
            name = error.name or "a module"
            raise ClusterError(str(preflight.unimportable(name, "a worker", error))) from error
        if error is not None:
            raise error
        self._free_slots += [mark.keys[1]] if mark else []
        if isinstance(result, Died):
            self._is_wary = True
            agenda.died(attempt, result.how)
        else:
            agenda.finished(attempt, result)

    def _watch(self) -> None:
        """Dask would wait for ever with a job whose one worker is gone."""
        self._roster.call()
        lost = self._needed - self._roster.present.keys()
        if lost and any(held.origin.is_placed for held in self._tracker.awaited):
            raise WorkerLostError(f"The worker {min(lost)} was lost, with its scratch files.")

    def stash(self, values: Sequence[Delayed]) -> list[tuple[Callable[[], Any], str]]:
        preflight.enforce(preflight.on_scheduler(self._client, {"dvalid": True}))
        blocks = [
            self._tracker.hold(partial(_again, f)) for f in self._client.compute(list(values))
        ]
        digests = self.gather([Job("digest", fingerprint, (block,)) for block in blocks])
        return list(zip(map(self._publish, blocks), digests, strict=True))

    def _publish(self, block: Held) -> Callable[[], Any]:
        """As a job's inputs, all blocks would have to be on its worker at once."""
        variable = self._stashed[block] = Variable(new_key("block"), self._client)
        variable.set(block.future)
        return partial(fetch, variable.name)

    def cores_per_job(self, n_jobs: int) -> int:
        return 1

    def close(self) -> None:
        self._tracker.cancel()
        if self._client.status == "running":
            for variable in self._stashed.values():
                # Deleting a future waits for its readers, and a dead one would wedge the client.
                variable.set(0)
                variable.delete()
            if "scratch" in vars(self):
                self._client.run(self.scratch.clear, on_error="ignore")
            self._roster.close()

    def _order(self, attempt: Attempt, mark: Mark | None = None, turn: str = "") -> Order:
        job, roster = attempt.job, self._roster
        # The scheduler picks among the workers that hold a task's inputs. The first jobs go round
        # all of them, which spreads the inputs.
        if not turn and attempt.position < 2 * self.threads:
            turn = self.places[attempt.position % self.threads]
        terms = Terms(
            roster.versions, self.config, job.memory, self.budget.room, mark, attempt.alone
        )
        self._needed |= {job.place} - {""}
        return Order(job.name, roster.pickled(partial(terms.attend, job.function)), job.place, turn)

    def _submit(self, orders: Sequence[Order], jobs: Sequence[Job]) -> list[Held]:
        futures = submit(self._roster, orders, [self._tracker.futures(job.inputs) for job in jobs])
        return [
            self._tracker.adopt(
                future, partial(_submit_one, self._roster, order), job.inputs, bool(job.place)
            )
            for future, order, job in zip(futures, orders, jobs, strict=True)
        ]


def _submit_one(roster: Roster, order: Order, *inputs: Any) -> Future[Any]:
    return submit(roster, [order], [inputs])[0]


def _read_ahead(jobs: Iterable[Job], n_jobs: int, near_end: threading.Event) -> Iterator[Job]:
    """Yield jobs, and say when at most `n_jobs` are left."""
    ahead = deque(islice(jobs := iter(jobs), n_jobs))
    for job in jobs:
        ahead.append(job)
        yield ahead.popleft()
    near_end.set()
    yield from ahead


def _append(ended: deque[Any], *outcome: Any) -> None:
    ended.append(outcome)


def _again(block: Future[Any]) -> Future[Any]:
    """Return a block of the user's own graph, computed again if Dask has given up on it."""
    if block.status == "cancelled":
        raise ClusterError(
            "The Dask input was made from scattered data, which was lost with its worker. Write "
            "the data to a store with to_zarr, or pass it from memory."
        )
    if block.status == "error":
        # The scheduler retries; the client then trips over any step that it has no future of.
        with suppress(KeyError):
            block.retry()
    return block
