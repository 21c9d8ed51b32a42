"""Choose the engine for a study."""

from typing import Any

from dask.system import CPU_COUNT

from dvalid.data.remote import client_for
from dvalid.engine.base import Engine, inside_job
from dvalid.engine.budget import Budget, machine_memory
from dvalid.engine.local import LocalEngine
from dvalid.engine.progress import Progress
from dvalid.engine.scratch import current_worker
from dvalid.errors import one_of


def start_engine(
    client: Any = None, progress: bool | None = None, limit: int | None = None
) -> Engine:
    """Use the given or the current client, else this machine's cores. Within a task, one thread."""
    one_of("progress", progress, None, True, False)
    if (client := find_client(client)) is None:
        return start_here(progress, limit)
    from dvalid.engine.cluster import ClusterEngine

    return ClusterEngine(client, limit, Progress(progress))


def find_client(client: Any) -> Any:
    """Return the client that a `client` argument stands for, or None for this machine."""
    return None if inside_job.get() else client_for(client)


def start_here(progress: bool | None = False, limit: int | None = None) -> Engine:
    """Use this machine, whether or not there is a client."""
    worker = current_worker()
    limit = limit or (worker and worker.memory_manager.memory_limit) or machine_memory()
    if _in_task():
        return LocalEngine(Budget(limit, 1), Progress(False))
    return LocalEngine(Budget(limit, CPU_COUNT), Progress(progress))


def _in_task() -> bool:
    return bool(current_worker()) or inside_job.get()
