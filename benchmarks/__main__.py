"""Run the named suites, or all, and exit with 1 if a floor is missed."""

import os
import sys
from importlib import import_module
from pathlib import Path

NAMES = [path.stem for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))]

if __name__ == "__main__":
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # Where set, they slow NumPy.
        os.environ.pop(name, None)
    suites = [import_module(f"benchmarks.{name}") for name in sys.argv[1:] or NAMES]
    verdicts = [met for suite in suites if hasattr(suite, "run") for met in suite.run()]
    sys.exit(not all(verdicts))
