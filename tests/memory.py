"""Measure what a call allocates, whatever the process did before it."""

import gc
import math
import tracemalloc


def traced(call, expected=math.inf):
    """Return a call's result and its peak in bytes.

    A peak past what is `expected` is measured once more, since the first call also imports, and
    Python now and then rebuilds its table of names, which takes megabytes.
    """
    first = _traced(call)
    return first if first[1] < expected else min(first, _traced(call), key=lambda run: run[1])


def _traced(call):
    # The more objects a process holds, the longer Python leaves garbage. Frozen ones do not count.
    gc.freeze()
    gc.collect()
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        gc.unfreeze()
