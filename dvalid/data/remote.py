"""Stores that only the workers can see. This process asks one of them to open, list and read."""

import logging
import operator
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle
from dask.task_spec import Task

from dvalid.data.columns import Column
from dvalid.data.stores import explained
from dvalid.errors import DvalidError, InputError, StoreError


def client_for(client: Any) -> Any:
    """Return the given Dask client, or else the current one. Within a task none is current."""
    # No client can exist unless distributed, which is slow to import, has been imported.
    distributed = sys.modules.get("distributed")
    if client is not None:
        if distributed and isinstance(client, distributed.Client) and client.status == "running":
            return client
        raise InputError(
            f"client is a {type(client).__name__} that cannot run tasks. Pass a running "
            "distributed.Client, or leave it out to use this machine."
        )
    if distributed:
        with suppress(ValueError):
            distributed.get_worker()
            return None
        with suppress(ValueError):
            return distributed.Client.current()
    return None


def on_a_worker[T](client: Any, function: Callable[[], T]) -> T:
    """Return a function's result. It travels as bytes, which the scheduler need not understand."""
    if not client.nthreads():
        logging.getLogger("dvalid").warning("Waiting for a worker, to look at the store.")
    with explained("The store cannot be sent to a worker", "Pass its path or URL."):
        attempt = Task(None, pickle.loads, cloudpickle.dumps(partial(_attempt, function)))
    future = client.submit(operator.call, attempt, key=f"store-{uuid.uuid4().hex}", priority=1)
    try:
        outcome = future.result()
    except ImportError as error:
        raise StoreError(
            f"A worker cannot open the store ({error}). Install dvalid, and the driver of the "
            "store's URL, on every worker; `dvalid doctor` lists what they lack."
        ) from None
    if isinstance(outcome, DvalidError):
        raise outcome
    return outcome  # type: ignore[no-any-return]


def _attempt[T](function: Callable[[], T]) -> T | DvalidError:
    """A refusal is returned: were it raised, the worker would log the task with its arguments."""
    try:
        return function()
    except DvalidError as error:
        return type(error)(*error.args)


@dataclass(frozen=True, eq=False, repr=False)
class RemoteColumn:
    """A column that this process reads through a worker. Sent to one, it is the plain column."""

    column: Column
    client: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(self.column, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ((self.column,), 0)

    def read(self, start: int, stop: int) -> Any:
        return self._ask(partial(self.column.read, start, stop))

    def fingerprint(self) -> str:
        return self._ask(self.column.fingerprint)

    def _ask[T](self, function: Callable[[], T]) -> T:
        client = self.client if self.client.status == "running" else client_for(None)
        if client is None:
            raise StoreError(
                "Only a cluster's workers can see this store, and the client that opened it is "
                "closed. Connect again, and open the dataset again."
            )
        return on_a_worker(client, function)
