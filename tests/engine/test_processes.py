"""dvalid's worker processes and joblib's do not disturb each other."""

import subprocess
import sys

SCRIPT = """
import joblib, numpy as np
from dvalid.engine.processes import new_process

with new_process() as process:
    print(process.submit(abs, -2).result())
shared = np.ones(500_000)  # Large enough for joblib to map it from a file.
for _ in range(2):
    print(sum(joblib.Parallel(2)(joblib.delayed(len)(shared) for _ in range(4))))
"""


def test_the_users_own_parallel_loops_stay_silent():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["2", "2000000", "2000000"], "")
