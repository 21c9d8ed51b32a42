"""How long a user waits before anything happens."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import timed, verdict

SETUP = """
import numpy as np, dvalid as dv
from sklearn import cross_decomposition, linear_model, neighbors
X = np.random.default_rng(0).normal(size=(20_000, 30))
numbers, classes, PLS = (X, X[:, 0]), (X, X[:, 0] > 0), cross_decomposition.PLSRegression()
"""
FIRST_CALLS = {
    "forest": "dv.oob_error(dv.ForestClassifier(4), classes)",
    "forest from disk": "dv.oob_error(dv.ForestClassifier(4), classes, memory_limit='4MB')",
    "PLS": "dv.cross_validate(PLS, numbers)",
    "k-NN": "dv.cross_validate(neighbors.KNeighborsClassifier(), classes)",
    "y-randomization": "dv.y_randomization(PLS, numbers)",
    "Kennard-Stone": "dv.kennard_stone(X, 100)",
}


def wait(name, command, limit, repeats=3, says="", **variables):
    options = {"check": True, "capture_output": True, "text": True, "env": os.environ | variables}
    seconds, process = timed(partial(subprocess.run, command, **options), repeats)
    met = seconds <= limit and says in process.stderr
    return verdict(name, f"{seconds:.3g} s (at most {limit} s)", met)


def run():
    yield wait("import dvalid", [sys.executable, "-c", "import dvalid"], 0.3)
    yield wait("dvalid --help", [Path(sys.executable).with_name("dvalid"), "--help"], 0.3)
    for name, call in FIRST_CALLS.items():
        with TemporaryDirectory() as cache:
            command = [sys.executable, "-c", SETUP + call]
            yield wait(f"the first {name}", command, 20, 1, "compiling", NUMBA_CACHE_DIR=cache)
