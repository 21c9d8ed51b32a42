"""Streamed models, beside GridSearchCV and beside a bare read of their store."""

import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import zarr
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import against, apart, figure, timed

NEWTON = LogisticRegression(solver="newton-cholesky")
SHAPES = [(200_000, 28, 2), (50_000, 28, 5), (15_000, 150, 2), (1_000, 10, 3)]
STORE_SHAPE = (1_000_000, 32, 2)  # 256 MB, for workers that have 100 MB of room.


def rows(n_rows, n_features, n_classes):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_features))
    scores = X @ random.normal(scale=2 / n_features**0.5, size=(n_features, n_classes))
    return X, (scores + random.gumbel(size=scores.shape)).argmax(axis=1)


def search(ours, theirs, grid, shape, is_ours):
    import dvalid as dv

    X, y = rows(*shape)
    if is_ours:
        grid = grid if ours is theirs else {f"model__{name}": own for name, own in grid.items()}
        return timed(lambda: dv.sweep(ours, (X, y), grid=grid, progress=False))[0]
    warnings.simplefilter("ignore")
    peer = GridSearchCV(theirs, grid, n_jobs=-1, refit=False)
    peer.fit(X[:500], y[:500])  # Its processes start now.
    return timed(lambda: peer.fit(X, y), 1)[0]


def beside_search(work, *case, floor):
    ours, theirs = apart(search, *case, True), apart(search, *case, False)
    return against(work, ours, "GridSearchCV", theirs, floor)


def in_memory():
    import dvalid as dv

    grid = {"alpha": np.logspace(-3, 3, 10)}
    for shape in SHAPES:
        work = "logistic, 10 x 5, {:,} x {}, {} classes".format(*shape)
        yield beside_search(work, NEWTON, NEWTON, grid, shape, floor=0.95)
    theirs = make_pipeline(StandardScaler(), SGDClassifier(max_iter=5, tol=None))
    grid = {"sgdclassifier__alpha": np.logspace(-6, -2, 10)}
    case = dv.Incremental(theirs), theirs, grid, SHAPES[0]
    yield beside_search("Incremental SGD, 10 x 5, 200,000 x 28", *case, floor=0.95)


def write(path):
    import dvalid as dv

    dv.Dataset(*rows(*STORE_SHAPE)).to_zarr(path)


def bare_read(path):
    X = zarr.open_group(path, mode="r")["X"]
    step = 2 * X.chunks[0]

    def read():
        with ThreadPoolExecutor(2) as pool:
            return sum(pool.map(lambda at: len(X[at : at + step]), range(0, X.shape[0], step)))

    return timed(read)[0]


def study(path, model, grid):
    import dvalid as dv

    options = {"grid": grid, "memory_limit": "400MB", "progress": False}
    dv.sweep(model, rows(20_000, *STORE_SHAPE[1:]), **options)  # Imports are not timed.
    return timed(lambda: dv.sweep(model, path, **options), 1)[0]


def with_ample_memory(path, model, grid):
    """Time scikit-learn on the same fits, with the whole store read into memory."""
    warnings.simplefilter("ignore")
    peer, group = GridSearchCV(model, grid, n_jobs=-1, refit=False), zarr.open_group(path, mode="r")
    peer.fit(*rows(500, *STORE_SHAPE[1:]))
    return timed(lambda: peer.fit(group["X"][:], group["y"][:]), 1)[0]


def on_a_store():
    import dvalid as dv

    strengths = {"alpha": np.logspace(-3, 3, 4)}
    sample = dv.Subsample(HistGradientBoostingClassifier(max_iter=20), 20_000)
    cases = {  # Ours, the peer's and the grid.
        "logistic, 4 x 5": (NEWTON, NEWTON, strengths),
        "Incremental SGD, 1 x 5": (
            dv.Incremental(SGDClassifier()),
            SGDClassifier(max_iter=5, tol=None),
            {},
        ),
        "Subsample boosting, 1 x 5": (sample, sample, {}),
    }
    with tempfile.TemporaryDirectory() as folder:
        apart(write, path := f"{folder}/rows.zarr")
        read = apart(bare_read, path)
        for name, (model, plain, grid) in cases.items():
            ours = apart(study, path, model, grid or None)
            theirs = apart(with_ample_memory, path, plain, grid)
            figures = f"dvalid {ours:.3g} s, {ours / read:.1f} bare reads"
            figures += f"; GridSearchCV with ample memory {theirs:.3g} s: {theirs / ours:.2f}x"
            yield figure(f"{name}, 256 MB store", figures)


def run():
    yield from in_memory()
    yield from on_a_store()
