"""Hand tasks to the scheduler, many to a message: most of what it spends is per message."""

import operator
import pickle
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dask.task_spec import Task
from distributed import Future

from dvalid.engine.roster import Roster, new_key


@dataclass(frozen=True)
class Order:
    """A job as opaque bytes, and where it is to run."""

    name: str
    body: bytes
    place: str  # The one worker that may run it, if it needs one.
    turn: str  # Else the worker that should, if that is still there.


def submit(
    roster: Roster, orders: Sequence[Order], inputs: Sequence[Sequence[Any]]
) -> list[Future[Any]]:
    """Return each order's future, given the futures of its inputs."""
    alike: dict[tuple[str, bool, int], list[int]] = defaultdict(list)
    for i, order in enumerate(orders):
        worker = order.place or (order.turn if order.turn in roster.present else roster.newcomer())
        alike[worker, bool(order.place), len(inputs[i])].append(i)
    futures: dict[int, Future[Any]] = {}
    for (worker, is_placed, _), numbers in alike.items():
        made = roster.client.map(
            operator.call,
            [Task(None, pickle.loads, orders[i].body) for i in numbers],
            *zip(*(inputs[i] for i in numbers), strict=True),
            key=[new_key(orders[i].name) for i in numbers],
            pure=False,
            workers=[worker] if worker else None,
            allow_other_workers=bool(worker) and not is_placed,
        )
        futures.update(zip(numbers, made, strict=True))
    return [futures[i] for i in range(len(orders))]
