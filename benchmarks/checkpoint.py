"""What a checkpoint adds to a run, and how long a finished run takes to resume."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import make_regression
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import dvalid as dv
from benchmarks.harness import apart, figure, timed

# The study, its model, its options and the number of rows.
CASES = {
    "2,000 ridges x 5 folds": ("sweep", Ridge(), {"grid": {"alpha": np.arange(1, 2001)}}, 500),
    "400 tiny trees x 5 folds": (
        "sweep",
        DecisionTreeRegressor(max_depth=2),
        {"grid": {"min_samples_split": range(2, 402)}},
        500,
    ),
    "forest of 100, 100,000 x 20": ("oob_error", dv.ForestRegressor(100), {}, 100_000),
}


def run():
    for name in CASES:
        plain, first, again, n_files, n_bytes = apart(measure, name)
        figures = (
            f"{plain:.3g} s, checkpointed {first:.3g} s: {first / plain:.2f}x; "
            f"resumed {again:.3g} s; {n_files} files, {n_bytes / 1e6:.0f} MB"
        )
        yield figure(name, figures)


def measure(name):
    study, model, options, n_rows = CASES[name]
    data = make_regression(n_rows, 20, noise=10, random_state=0)

    def seconds(checkpoint):
        call = partial(getattr(dv, study), model, data, **options, checkpoint=checkpoint)
        return timed(call, 1)[0]

    seconds(None)  # Kernels are loaded, and processes started.
    with tempfile.TemporaryDirectory() as folder:
        times = seconds(None), seconds(folder), seconds(folder)
        sizes = [file.stat().st_size for file in Path(folder).rglob("*") if file.is_file()]
    return *times, len(sizes), sum(sizes)
