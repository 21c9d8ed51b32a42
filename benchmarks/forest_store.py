"""Forests on stores far larger than the workers. It needs 20 GB of disk and 24 GB of memory."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.clusters import SCALE, peak_mib, two_workers, write_store
from benchmarks.harness import apart, timed, verdict

TIGHT, AMPLE = "768MiB", "22GiB"


def quantity(X, noise):
    return X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] + noise / 2


def label(X, noise):
    return (quantity(X, noise) > 0).astype(np.int8)


def warm_up(target):
    import dvalid as dv

    kind = dv.ForestClassifier if target is label else dv.ForestRegressor
    X = np.random.default_rng(0).normal(size=(70_000, 4))
    dv.oob_error(kind(4), (X, target(X, 0)), memory_limit="8MB", progress=False)
    return kind


def study(path, target, n_trees, memory_limit):
    """Return the seconds, the cube, and the peaks of the workers, the client and the plan."""
    import dvalid as dv

    with two_workers(memory_limit) as client:
        kind = warm_up(target)
        plan = dv.plan(kind(n_trees), path, cv="oob")
        assert memory_limit == TIGHT or not plan.routes["scratch"].any(), "Memory is not ample."
        seconds, cube = timed(lambda: dv.oob_error(kind(n_trees), path, progress=False), 1)
        return seconds, cube, max(client.run(peak_mib).values()), peak_mib(), plan.memory / 2**20


def flat(name, small, large):
    _, _, workers, client, planned = large
    figures = (
        f"workers {small[2]:.0f} and {workers:.0f} MiB (planned {planned:.0f}), client "
        f"{small[3]:.0f} and {client:.0f} MiB; {small[0]:.3g} and {large[0]:.3g} s"
    )
    met = workers <= min(1.15 * small[2], planned) and client <= 1.15 * small[3]
    return verdict(f"10 times the rows: {name}", figures, met)


def studies(n_rows, n_features, target, n_trees, *limits):
    with TemporaryDirectory() as folder:
        path = Path(folder, "store")
        apart(write_store, path, int(n_rows * SCALE), n_features, target)
        return [apart(study, path, target, n_trees, limit) for limit in limits]


def run():
    apart(warm_up, label)  # Compiling would add to the peak of the first workers alone.
    tight, ample = studies(29_000_000, 28, label, 8, TIGHT, AMPLE)
    same = np.allclose(tight[1], ample[1], rtol=1e-12, atol=0)
    yield verdict(
        f"forest of 8 on {6.5 * SCALE:.2g} GB, 2 x {TIGHT}",
        f"{tight[0]:.3g} s, with ample memory {ample[0]:.3g} s ({ample[2]:.0f} MiB): "
        f"{tight[0] / ample[0]:.2f} times its time (at most 3); the same cube: {same}",
        same and tight[0] <= 3 * ample[0],
    )
    yield flat("28 features", *studies(2_900_000, 28, label, 8, TIGHT), tight)
    yield flat("4 features", *(studies(n, 4, quantity, 2, TIGHT)[0] for n in (6e6, 6e7)))
