"""These tests need root and several servers: run them with `make test-deploy`."""

import os
import subprocess

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import dvalid as dv
from tests.secured import make_certificates

# They open ports and add network devices, which only ./isolated makes harmless.
collect_ignore_glob = [] if "DVALID_ISOLATED" in os.environ else ["test_*.py"]


@pytest.fixture
def env(tmp_path):
    return make_certificates(tmp_path / "tls")


@pytest.fixture
def run(env):
    """Run a command to its end, and return its output."""

    def run(*command, more=(), **options):
        done = subprocess.run(
            list(map(str, command)),
            env=os.environ | env | dict(more),
            capture_output=True,
            text=True,
            timeout=600,
            **options,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def study():
    """Some data, and a script's last lines that check its answers against this machine's."""
    X = np.random.default_rng(0).normal(size=(200, 3))
    data = dv.Dataset(X, X.sum(axis=1) ** 2)
    scores = dv.sweep(Ridge(), data, grid={"alpha": [1, 10]}).score.to_numpy().tolist()
    errors = dv.oob_error(dv.ForestRegressor(4), data, mode="ensemble").to_numpy().tolist()
    script = f"""
import sys
import dvalid as dv
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
assert_allclose(dv.sweep(Ridge(), sys.argv[1], grid={{"alpha": [1, 10]}}).score, {scores})
assert_allclose(dv.oob_error(dv.ForestRegressor(4), sys.argv[1], mode="ensemble"), {errors})
"""
    return data, script
