"""Studies whose fits and trees leave a trace. Run as a program, one is the victim of a fault."""

import json
import os
import resource
import signal
import sys
import time
from pathlib import Path

import numpy as np
import xarray as xr
from sklearn.base import BaseEstimator, RegressorMixin

import dvalid as dv
from dvalid.engine import start
from dvalid.routes import models
from dvalid.routes.bagging.grower import Grower

N_FOLDS = 3


def note(folder, number):
    """Log a piece of work, having waited for as long as the test holds back its number."""
    while any(int(gate.suffix[1:]) <= number for gate in Path(folder).glob("gate.*")):
        Path(folder, f"stalled.{os.getsid(0)}").touch()
        time.sleep(0.02)
    with Path(folder, "log").open("a") as log:
        log.write(f"{number}\n")


def done(folder):
    """Return the numbers that were logged since the last call."""
    log = Path(folder, "log")
    numbers = sorted(map(int, log.read_text().split())) if log.exists() else []
    log.unlink(missing_ok=True)
    return numbers


class Traced(RegressorMixin, BaseEstimator):
    def __init__(self, folder="", number=0):
        self.folder, self.number = folder, number

    def fit(self, X, y):
        note(self.folder, self.number)
        if Path(self.folder, f"broken.{self.number}").exists():
            raise ValueError("Not now.")
        self.slopes_ = np.linalg.solve(X.T @ X + self.number * np.eye(X.shape[1]), X.T @ y)
        return self

    def predict(self, X):
        return X @ self.slopes_


def trace_trees(folder, patch=setattr):
    """Log the trees that this process grows."""
    pieces = Grower._pieces

    def traced(self, tree, rows):
        note(folder, tree)
        return pieces(self, tree, rows)

    patch(Grower, "_pieces", traced)


def rows(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 4))
    return X, X @ [1, 2, 0, -1] + random.normal(size=n_rows)


def sweep(folder, data, size=6, **options):
    grid = {"number": list(range(size))}
    return dv.sweep(Traced(str(folder)), data, grid=grid, cv=N_FOLDS, **options)


def forest(folder, data, size=12, **options):
    return dv.oob_error(dv.ForestRegressor(size, max_depth=5), data, metrics="mse", **options)


def assert_same(result, clean):
    """Only the timings may differ."""
    result, clean = (own.drop_vars("fit_time", errors="ignore") for own in (result, clean))
    xr.testing.assert_allclose(result, clean, rtol=1e-10, atol=1e-12)
    assert result.attrs == clean.attrs


def entry_files(checkpoint):
    return sorted(Path(checkpoint).rglob("*.entries"))


def index_of(file):
    """Return the keys and the lengths of a file's entries."""
    return json.loads(file.read_bytes()[: int(file.stem.partition("-")[2])])


def n_entries(checkpoint):
    return sum(len(index_of(file)) for file in entry_files(checkpoint))


if __name__ == "__main__":
    from tests.checkpoints import cases  # The test must meet the same class, under the same name.

    study, folder, data, checkpoint = sys.argv[1:]
    signal.signal(signal.SIGINT, signal.default_int_handler)
    cases.trace_trees(folder)
    if not os.environ.get("WITH_PROCESSES"):  # They take longer to start than the study does.
        models.TRUSTED.add("tests")
        start.CPU_COUNT = 1
    # To a program, a limit on the size of its files is a full disk.
    signal.signal(
        signal.SIGUSR1,
        lambda *_: (
            resource.setrlimit(resource.RLIMIT_FSIZE, (200, resource.RLIM_INFINITY)),
            Path(folder, "full").touch(),
        ),
    )
    try:
        getattr(cases, study)(folder, data, checkpoint=checkpoint)
    except dv.DvalidError as error:
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        print(f"Refused: {error}", flush=True)
        sys.exit(2)
