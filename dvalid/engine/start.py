"""Choose the engine for a study."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from dask.system import CPU_COUNT

from dvalid.engine.base import Engine, inside_job
from dvalid.engine.local import LocalEngine
from dvalid.engine.progress import Progress
from dvalid.errors import InputError, one_of


@contextmanager
def start_engine(client: Any = None, progress: bool | None = None) -> Iterator[Engine]:
    """Use the given or the current client, else this machine's cores. Within a task, one thread."""
    one_of("progress", progress, None, True, False)
    engine = _choose(client, progress)
    try:
        yield engine
    finally:
        engine.progress.close()
        engine.close()


def _choose(client: Any, progress: bool | None) -> Engine:
    if inside_job.get():
        return LocalEngine(1, Progress(False))
    # No client or worker can exist unless distributed, which is slow to import, has been imported.
    distributed = sys.modules.get("distributed")
    if distributed and client is None:
        with suppress(ValueError):
            distributed.get_worker()
            return LocalEngine(1, Progress(False))
        with suppress(ValueError):
            client = distributed.Client.current()
    if client is None:
        return LocalEngine(CPU_COUNT, Progress(progress))
    if not (distributed and isinstance(client, distributed.Client)) or client.status != "running":
        raise InputError(
            f"client is a {type(client).__name__} that cannot run tasks. Pass a running "
            "distributed.Client, or leave it out to use this machine."
        )
    from dvalid.engine.cluster import ClusterEngine

    return ClusterEngine(client, Progress(progress))
