"""Start a worker process with loky, which needs no `__main__` guard."""

import multiprocessing.context
import os
import threading
import time
from functools import cache
from typing import Any

import psutil

_IDLE_SECONDS = 300
# By default loky takes 300 MB of rows or kernels for a leak: it warns, and restarts the process.
_MAY_GROW = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}


def new_process() -> Any:
    """Return an executor that has one process of its own."""
    loky = _loky()
    context = loky.backend.context.LokyContext()
    return loky.ProcessPoolExecutor(
        1,
        timeout=_IDLE_SECONDS,
        env=_MAY_GROW,
        context=context,
        initializer=_end_with,
        initargs=(os.getpid(),),
    )


def _end_with(program: int) -> None:
    """A program that is killed stops nobody, and a fit could hold its memory for hours more."""

    def watch(parent: int) -> None:
        # The program may have ended before this process began, or have started it by a launcher.
        while os.getppid() == parent and psutil.pid_exists(program):
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, args=(os.getppid(),), daemon=True).start()


@cache
def _loky() -> Any:
    """Import loky, and give joblib back its start method, which has the same name.

    With loky's, the user's own `Parallel` loses count of its shared arrays and prints errors.
    """
    methods = vars(multiprocessing.context)["_concrete_contexts"]
    before = dict(methods)
    import loky.backend.context

    methods.update(before)
    return loky
