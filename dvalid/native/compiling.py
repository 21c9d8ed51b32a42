"""Compile kernels with Numba, and keep them on disk."""

import inspect
import logging
import threading
from collections.abc import Callable
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit, types
from numba.core import event

from dvalid.fingerprint import fingerprint
from dvalid.randomness import split_mix

# For passing to a part of a kernel. Given a literal, Numba would compile the part once more.
ZERO: Any = np.int64(0)
FALSE: Any = np.False_
TRUE: Any = np.True_


def kernel(*arguments: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make an entry point that is free of the GIL, for the given types or else for any.

    It is compiled, or loaded, at its first call, so that no study waits for another's kernels.
    """
    options = {"nogil": True, "cache": True, "error_model": "numpy", "no_cfunc_wrapper": True}

    def deferred(function: Callable[..., Any]) -> Callable[..., Any]:
        compiled = cache(partial(njit(arguments or None, **options), function))

        @wraps(function)
        def call(*given: Any) -> Any:
            with lock:
                own = compiled()
            return own(*given)

        lock = threading.Lock()
        # Numba names its cache after the function, and sees no change to a part in another file.
        function.__qualname__ += _digest(Path(inspect.getfile(function)).parent)
        return call

    return deferred


@cache
def _digest(folder: Path) -> str:
    """A kernel's parts are in its own folder, or in this one."""
    files = (file for own in (folder, Path(__file__).parent) for file in sorted(own.glob("*.py")))
    return fingerprint(*map(Path.read_bytes, files))[:8]


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Compile a part of a kernel."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return njit(error_model="numpy", **options)(function)  # type: ignore[no-any-return]


def pasted[F: Callable[..., Any]](function: F) -> F:
    """Compile a part only within its callers.

    Numba optimises a part together with all that it calls. One that calls long parts, and has
    few callers, would have those optimised once more.
    """
    return njit(inline="always")(function)  # type: ignore[no-any-return]


def reads(dtype: Any, ndim: int = 1) -> Any:
    """The type of an input array. It admits read-only arrays, as deserialised ones are."""
    return types.Array(dtype, ndim, "C", readonly=True)


def writes(dtype: Any, ndim: int = 1) -> Any:
    """The type of an output array."""
    return types.Array(dtype, ndim, "C")


class _Notice(event.Listener):
    """Says once why the first call in a new environment is slow."""

    is_given = False

    def on_start(self, started: Any) -> None:
        if not self.is_given and started.data["dispatcher"].__module__.startswith("dvalid."):
            self.is_given = True
            logging.getLogger("dvalid").warning(
                "dvalid is compiling its kernels. This takes some seconds, and they are then kept."
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())

_split_mix = inlined(split_mix)


@inlined
def scramble(key: int, number: int) -> int:
    """Return one entry of a key's random stream, as a signed number."""
    return np.int64(_split_mix(np.uint64(key), np.uint64(number)))  # type: ignore[return-value]
