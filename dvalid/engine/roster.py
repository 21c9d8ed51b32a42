"""The workers of a cluster, as they come and go during one study."""

import logging
import time
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from distributed import Future

from dvalid.data.source import Source
from dvalid.engine import preflight
from dvalid.engine.budget import Budget, machine_memory
from dvalid.engine.scratch import ALIVE
from dvalid.errors import ClusterError

_POLL_SECONDS = 0.2
_MOST_SCATTERS = 5


class Roster:
    """Who is there, and whether they have what the study sends them."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self.present: dict[str, int] = {}  # Each worker's threads.
        self.threads = 1  # Of all of them, when there last were any.
        self.versions: dict[str, str] = {}  # That every worker must have.
        self._needs: dict[str, bool] = {}
        self._newcomers: deque[str] = deque()
        self._anchor: Future[Any] | None = None
        self._is_waiting = False

    def survey(self) -> tuple[list[str], Budget]:
        """Return a place per thread, every worker's first before any's second, and their memory."""
        while not (workers := self.client.scheduler_info(n_workers=-1)["workers"]):
            self._wait()
        self._note({address: worker["nthreads"] for address, worker in workers.items()})
        self._newcomers.clear()
        self._require(self._needs or preflight.LIBRARIES)
        most = max(self.present.values())
        limit = min(worker["memory_limit"] or machine_memory() for worker in workers.values())
        places = [address for k in range(most) for address, n in self.present.items() if k < n]
        return places, Budget(limit, most)

    def call(self) -> None:
        """Ask the scheduler who is there, waiting for a client that is connecting again."""
        while True:
            if self.client.status not in ("running", "connecting"):
                raise ClusterError(
                    "The client was closed, or lost its scheduler, during the study. Connect "
                    "again and rerun it; with checkpoint=, finished work is kept."
                )
            if self.client.status == "running":
                with suppress(OSError):
                    self._note(self.client.nthreads())
                    break
            time.sleep(_POLL_SECONDS)
        if self._anchor and self._anchor.status == "cancelled":
            self._drop_anchor(str(self._anchor.key))

    def _note(self, present: dict[str, int]) -> None:
        for address in present.keys() - self.present.keys():
            self._newcomers += [address] * 2 * present[address]
        self.present, self.threads = present, sum(present.values()) or self.threads
        if not present and not self._is_waiting:
            logging.getLogger("dvalid").warning(
                "Waiting for workers: the scheduler at %s has none. Start one, or interrupt.",
                self.client.scheduler.address,
            )
        self._is_waiting = not present

    def _wait(self) -> None:
        self.call()
        if not self.present:
            # An adaptive cluster starts a worker only when it has a task.
            demand = self.client.submit(int, key=new_key("wait"))
            while not self.present:
                time.sleep(_POLL_SECONDS)
                self.call()
            demand.release()

    def least_busy(self, loads: Mapping[str, int]) -> tuple[str, float]:
        """Return the worker that has the fewest jobs for each thread, and that number."""
        shares = ((loads[address] / n, address) for address, n in self.present.items())
        share, address = min(shares, default=(0.0, ""))
        return address, share

    def newcomer(self) -> str:
        """Return a worker that joined late and has had few jobs, if there is one."""
        return self._newcomers.popleft() if self._newcomers else ""

    def pickled(self, value: Any, set_aside: Callable[[Any], object] | None = None) -> bytes:
        """Return a value's bytes, refusing them if a worker lacks a module that they name."""
        body, needs = preflight.pickled(value, set_aside)
        if not needs.keys() <= self._needs.keys():
            self.call()
            self._require(needs)
        return body

    def _require(self, needs: preflight.Needs) -> None:
        needs = preflight.with_sources(needs)
        preflight.vet(self.client, self.present, needs)
        self._needs |= needs
        strict = (
            name if name.endswith(preflight.SOURCE) else preflight.package(name)
            for name, is_strict in needs.items()
            if is_strict
        )
        self.versions |= {name: v for name in strict if (v := preflight.version(name))}

    def vet_store(self, stored: Source) -> None:
        """Refuse a store that a worker does not see. Later ones find out when they read it."""
        store = self.pickled(stored)
        self.call()
        preflight.vet(self.client, self.present, {}, store)

    def scatter(self, value: Any) -> Future[Any]:
        """Send a large value to some worker, which may die as it arrives."""
        for _ in range(_MOST_SCATTERS):
            self._wait()
            try:
                return self.client.scatter([value], hash=False)[0]  # type: ignore[no-any-return]
            except (OSError, KeyError) as error:
                cause = error
        raise ClusterError(
            f"The data or model that is in memory here cannot be sent: {_MOST_SCATTERS} workers "
            "were lost as it arrived. Write data to a store with to_zarr, or give the workers "
            "more memory."
        ) from cause

    def anchor(self) -> str:
        """Return the key of a task whose metadata the scheduler drops when the client is gone."""
        return str((self._anchor or self._drop_anchor(new_key("study"))).key)

    def _drop_anchor(self, key: str) -> Future[Any]:
        anchor: Future[Any] = self.client.submit(int, key=key)
        self.client.set_metadata([key, ALIVE], True)
        self._anchor = anchor
        return anchor

    def close(self) -> None:
        """Let the scheduler forget the study."""
        if self._anchor:
            self._anchor.release()


def new_key(name: str) -> str:
    """Return a key that is never reused: under an old key, Dask would return the old result."""
    return f"{name}-{uuid.uuid4().hex}"
