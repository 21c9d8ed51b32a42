"""Run the named suites, or all, and exit with 1 if a floor is missed."""

import os
import sys
from importlib import import_module

SUITES = ("forest", "refit", "startup")

if __name__ == "__main__":
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # Where set, they slow NumPy.
        os.environ.pop(name, None)
    suites = [import_module(f"benchmarks.{name}") for name in sys.argv[1:] or SUITES]
    verdicts = [met for suite in suites for met in suite.run()]
    sys.exit(not all(verdicts))
