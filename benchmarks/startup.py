"""How long a user waits before anything happens."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import timed, verdict

FIRST_FOREST = "import dvalid as dv; dv.oob_error(dv.ForestClassifier(), ([[0], [1]], [0, 1]))"


def wait(name, command, limit, repeats=3, **variables):
    options = {"check": True, "capture_output": True, "env": os.environ | variables}
    seconds, _ = timed(partial(subprocess.run, command, **options), repeats)
    return verdict(name, f"{seconds:.3g} s (at most {limit} s)", seconds <= limit)


def run():
    yield wait("import dvalid", [sys.executable, "-c", "import dvalid"], 0.3)
    yield wait("dvalid --help", [Path(sys.executable).with_name("dvalid"), "--help"], 0.3)
    with TemporaryDirectory() as cache:
        command = [sys.executable, "-c", FIRST_FOREST]
        yield wait("the first forest, compiling", command, 20, 1, NUMBA_CACHE_DIR=cache)
