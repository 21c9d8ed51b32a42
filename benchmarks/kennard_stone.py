"""Kennard-Stone beside astartes, and on a million rows in little memory."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.clusters import SCALE, peak_mib, two_workers, write_store
from benchmarks.harness import against, apart, timed, verdict


def data(n_rows, n_features):
    return np.random.default_rng(0).standard_normal((n_rows, n_features))


def ours(shape, n):
    import dvalid as dv

    X = data(*shape)
    dv.kennard_stone(X[:2000], progress=False)  # Loads the kernels.
    return timed(lambda: dv.kennard_stone(X, n, progress=False))[0]


def theirs(shape, n):
    from astartes import train_test_split

    X, share = data(*shape), n / shape[0]
    return timed(lambda: train_test_split(X, train_size=share, sampler="kennard_stone"), 1)[0]


def from_a_store(n_rows, n):
    import dvalid as dv

    with tempfile.TemporaryDirectory() as folder:
        write_store(path := Path(folder) / "data", n_rows, 50, lambda _, noise: noise)
        with two_workers("1GiB") as client:
            dv.kennard_stone(path, 50, client=client, progress=False)
            seconds, _ = timed(lambda: dv.kennard_stone(path, n, client=client, progress=False), 1)
            return seconds, max(client.run(peak_mib).values())


def run():
    for shape, n in [((12_000, 50), 9000), ((8000, 3), 6000), ((4000, 700), 3000)]:
        work = "Kennard-Stone, {:,} of {:,} x {}".format(n, *shape)
        yield against(work, apart(ours, shape, n), "astartes", apart(theirs, shape, n), 8)
    n_rows = int(1_000_000 * SCALE)
    seconds, peak = apart(from_a_store, n_rows, 5000)
    figures = f"{seconds:.3g} s on 2 workers of 1 GiB, peak {peak:.0f} MiB"
    yield verdict(f"Kennard-Stone, 5,000 of {n_rows:,} x 50", figures, peak < 1024)
