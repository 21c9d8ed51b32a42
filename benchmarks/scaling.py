"""How well a sweep fills a cluster, and what each task, candidate and chunk costs."""

import pickle
import tempfile
import time
import tracemalloc

import numpy as np
from sklearn.datasets import make_classification
from sklearn.dummy import DummyRegressor
from sklearn.tree import DecisionTreeClassifier

from benchmarks.clusters import workers
from benchmarks.harness import apart, figure, timed, verdict

TINY = np.zeros((20, 1)), np.arange(20.0)


class Sleeper(DummyRegressor):
    def fit(self, X, y):
        time.sleep(1)
        return super().fit(X, y)


def constants(n_candidates):
    return {"strategy": ["constant"], "constant": range(n_candidates)}


def trees(n_workers):
    import dvalid as dv

    data, grid = make_classification(10_000, random_state=0), {"max_depth": range(6, 14)}
    with workers(n_workers, 1):
        dv.cross_validate(DecisionTreeClassifier(max_depth=1), data)
        model = DecisionTreeClassifier()
        return timed(lambda: dv.sweep(model, data, grid=grid, progress=False), 2)[0]


def busy_share(n_fits=640):
    import dvalid as dv

    with workers(2, 32):
        dv.cross_validate(Sleeper(), TINY)
        grid = constants(n_fits // 5)
        seconds = timed(lambda: dv.sweep(Sleeper(), TINY, grid=grid, progress=False), 1)[0]
    return n_fits / 64 / seconds


def task_costs(n_tasks=1000):
    """Return the scheduler's and the client's CPU seconds for a task of one fit, and its bytes."""
    import dvalid as dv
    from dvalid.engine import preflight
    from dvalid.routes.refit import schedule

    schedule._JOBS_IN_MEMORY, sizes, pickled = n_tasks, [], preflight.pickled
    preflight.pickled = lambda *own: sizes.append(len((done := pickled(*own))[0])) or done
    with workers(2, 8) as client:

        def clocks():  # The scheduler has a thread of this process.
            return np.array([client.run_on_scheduler(time.thread_time), time.process_time()])

        dv.cross_validate(DummyRegressor(), TINY)
        before = clocks()
        dv.sweep(DummyRegressor(), TINY, grid=constants(n_tasks // 5), progress=False)
        scheduler, both = (clocks() - before) / n_tasks
    return scheduler, both - scheduler, sizes[-1]


def candidate_costs(n_candidates=20_000):
    """Return the CPU seconds to plan a candidate, and the bytes that it adds to a plan's peak."""
    import dvalid as dv

    def peak(n):
        tracemalloc.start()
        dv.plan(DummyRegressor(), TINY, grid=constants(n))
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    dv.plan(DummyRegressor(), TINY)
    started = time.process_time()
    dv.plan(DummyRegressor(), TINY, grid=constants(n_candidates))
    seconds = (time.process_time() - started) / n_candidates
    return seconds, (peak(6144)[0] - peak(3072)[0]) / 3072


def chunk_costs():
    """Return the CPU seconds to open a store and the bytes to describe it, for each chunk."""
    import dvalid as dv

    def costs(n_rows):
        with tempfile.TemporaryDirectory() as folder:
            dv.Dataset(np.zeros((n_rows, 1)), np.zeros(n_rows)).to_zarr(folder, chunk_rows=1)
            started = time.process_time()
            source = dv.open_dataset(folder).source
            return np.array([time.process_time() - started, len(pickle.dumps(source))])

    return (costs(1100) - costs(100)) / 2000


def run():
    # In turns, since a shared machine's speed drifts from one minute to the next.
    pairs = [(apart(trees, 1), apart(trees, 2)) for _ in range(3)]
    one, two = sorted(pairs, key=lambda pair: pair[0] / pair[1])[1]
    figures = f"{one:.3g} s, {two:.3g} s: {one / two:.2f}x (floor 1.7x)"
    yield verdict("2 workers against 1", figures, one / two >= 1.7)
    share = apart(busy_share)
    yield verdict("64 threads, fits that sleep 1 s", f"{share:.1%} busy (floor 90%)", share >= 0.9)
    scheduler, client, n_bytes = apart(task_costs)
    figures = f"scheduler {1e3 * scheduler:.2f} ms, client {1e3 * client:.2f} ms, {n_bytes} bytes"
    yield figure("a task", figures)
    for work, costs in (("a candidate", candidate_costs), ("a chunk", chunk_costs)):
        seconds, n_bytes = apart(costs)
        yield figure(work, f"client {1e3 * seconds:.3f} ms, {n_bytes:.0f} bytes")
