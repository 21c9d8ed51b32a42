"""A ridge sweep of a store four times the workers' memory, against one bare read of it.

`python -m benchmarks.moments_store 1` tries it at 1 GB. The store goes to a temporary folder.
"""

import sys
import tempfile
from functools import partial

import numpy as np
import zarr
from distributed import Client, LocalCluster
from sklearn.linear_model import Ridge

from benchmarks.harness import apart, timed, verdict

N_FEATURES = 100
CHUNK_ROWS = 10_000
FLOOR = 5


def write(path, n_chunks):
    group, n_rows = zarr.create_group(path), n_chunks * CHUNK_ROWS
    X = group.create_array(
        "X", shape=(n_rows, N_FEATURES), chunks=(CHUNK_ROWS, N_FEATURES), dtype="f8"
    )
    y = group.create_array("y", shape=(n_rows,), chunks=(CHUNK_ROWS,), dtype="f8")
    random = np.random.default_rng(0)
    coef = random.normal(size=N_FEATURES)
    for start in range(0, n_rows, CHUNK_ROWS):
        rows = random.normal(size=(CHUNK_ROWS, N_FEATURES))
        X[start : start + CHUNK_ROWS] = rows
        y[start : start + CHUNK_ROWS] = rows @ coef + random.normal(size=CHUNK_ROWS)


def read(path, chunks):
    """Decode chunks with zarr alone, and keep nothing."""
    group = zarr.open_group(path, mode="r")
    for array in (group["X"], group["y"]):
        for chunk in chunks:
            array.blocks[chunk]


def peak_bytes():
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def measure(gigabytes):
    import dvalid as dv

    n_chunks = round(gigabytes * 1e9 / (8 * N_FEATURES * CHUNK_ROWS))
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "1GiB"}
    with (
        tempfile.TemporaryDirectory() as path,
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as workers,
        Client(workers) as client,
    ):
        write(path, n_chunks)
        halves = [range(n_chunks // 2), range(n_chunks // 2, n_chunks)]
        bare, _ = timed(lambda: client.gather(client.map(partial(read, path), halves, pure=False)))
        grid = {"alpha": np.logspace(-3, 3, 20)}
        ours, result = timed(lambda: dv.sweep(Ridge(), path, grid=grid, cv=10, progress=False))
        assert set(result.route.values) == {"moments"}
        assert abs(result.score.sel(metric="mse").min() - 1) < 0.02  # The noise's variance.
        return ours, bare, max(client.run(peak_bytes).values())


def run(gigabytes=8):
    ours, bare, peak = apart(measure, gigabytes)
    figures = (
        f"dvalid {ours:.3g} s, one bare read {bare:.3g} s: {ours / bare:.2f} times as long "
        f"(at most {FLOOR}), worker peak {peak / 2**20:.0f} MiB"
    )
    yield verdict(f"ridge, 20 x 10, {gigabytes:g} GB, 2 x 1 GiB", figures, ours <= FLOOR * bare)


if __name__ == "__main__":
    sys.exit(not all(run(*map(float, sys.argv[1:]))))
