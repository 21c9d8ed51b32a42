"""A ridge sweep of a store four times the workers' memory, against one bare read of it."""

import tempfile
from functools import partial

import numpy as np
import zarr
from sklearn.linear_model import Ridge

from benchmarks.clusters import SCALE, peak_mib, two_workers
from benchmarks.harness import apart, timed, verdict
from benchmarks.moments import METRICS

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


def measure(gigabytes):
    import dvalid as dv

    n_chunks = round(gigabytes * 1e9 / (8 * N_FEATURES * CHUNK_ROWS))
    with tempfile.TemporaryDirectory() as path, two_workers("1GiB") as client:
        write(path, n_chunks)
        halves = [range(n_chunks // 2), range(n_chunks // 2, n_chunks)]
        dv.sweep(Ridge(), (np.eye(99, 3), np.arange(99.0)), progress=False)  # Loads the code.
        bare, _ = timed(
            lambda: client.gather(client.map(partial(read, path), halves, pure=False)), 1
        )
        options, ours = {"grid": {"alpha": np.logspace(-3, 3, 20)}, "cv": 10, "progress": False}, {}
        for side, metrics in METRICS.items():
            ours[side], result = timed(
                partial(dv.sweep, Ridge(), path, metrics=metrics, **options), 1
            )
            assert set(result.route.values) == {"moments"}
            assert abs(result.score.sel(metric="mse").min() - 1) < 0.02  # The noise's variance.
        return ours, bare, max(client.run(peak_mib).values())


def run(gigabytes=8 * SCALE):
    times, bare, peak = apart(measure, gigabytes)
    for side, ours in times.items():
        figures = (
            f"dvalid {ours:.3g} s, one bare read {bare:.3g} s: {ours / bare:.2f} times as long "
            f"(at most {FLOOR}), worker peak {peak:.0f} MiB"
        )
        yield verdict(f"ridge, {gigabytes:g} GB, 2 x 1 GiB, {side}", figures, ours <= FLOOR * bare)
