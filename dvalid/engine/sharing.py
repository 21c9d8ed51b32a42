"""Let users' estimators share a process without multiplying threads or mixing random numbers."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

one_at_a_time = threading.RLock()
"""Held while liblinear or libsvm fits: each has one random generator for the whole process."""

_lock = threading.Lock()
_users = 0
_shared = ExitStack()
_NO_FILTERS = "`sklearn.utils.parallel.delayed` should be used with"


@lru_cache(maxsize=1)
def _pools(n_modules: int) -> Any:
    """Finding the pools takes milliseconds, and only an import can add one."""
    return ThreadpoolController()


def _cap(kind: str, cores: int) -> Any:
    pools = _pools(len(sys.modules)).select(user_api=kind)
    return pools.limit(limits=min([cores, *(pool["num_threads"] for pool in pools.info())]))


@contextmanager
def _keeping_filters() -> Iterator[None]:
    """Put back the warning filters, which scikit-learn empties and refills with no lock.

    A thread that finds them empty blames `delayed`, and at that moment no filter can drop it.
    """
    show = warnings.showwarning

    def show_others(message: Warning | str, *details: Any) -> None:
        if not str(message).startswith(_NO_FILTERS):
            show(message, *details)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _NO_FILTERS)
        warnings.showwarning = show_others  # type: ignore[assignment]
        yield


@contextmanager
def native_threads(cores: int) -> Iterator[None]:
    """Cap OpenMP in this thread, and BLAS, which is set per process, until the last job ends."""
    global _users
    with _lock:
        if not _users:
            _shared.enter_context(_cap("blas", cores))
            _shared.enter_context(_keeping_filters())
        _users += 1
    try:
        with _cap("openmp", cores):
            yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _shared.close()
