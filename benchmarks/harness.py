"""Time each side in a process of its own, so that neither inherits the other's threads."""

import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor


def apart(function, *arguments):
    """Return a function's result, computed in a fresh process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_tidily, function, *arguments).result()


def _tidily(function, *arguments):
    """joblib's idle workers would keep their parent from ending for minutes."""
    result = function(*arguments)
    for child in multiprocessing.active_children():
        child.terminate()
    return result


def timed(call, repeats=3):
    """Return the median seconds of a call, and its last result."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds), result


def verdict(work, figures, met):
    """Print one line of the report, and return whether its floor is met."""
    print(f"{'ok  ' if met else 'MISS'} {work:<44} {figures}", flush=True)
    return met


def figure(work, figures):
    """Print a measurement that has no floor to miss."""
    print(f"     {work:<44} {figures}", flush=True)
    return True


def against(work, ours, peer, theirs, floor):
    """Report how many times faster than a peer dvalid is."""
    figures = f"{_ratio(ours, peer, theirs)} (floor {floor}x)"
    return verdict(work, figures, theirs / ours >= floor)


def beside(work, ours, peer, theirs):
    """The same, where there is no floor."""
    return figure(work, _ratio(ours, peer, theirs))


def _ratio(ours, peer, theirs):
    return f"dvalid {ours:.3g} s, {peer} {theirs:.3g} s: {theirs / ours:.2f}x"
