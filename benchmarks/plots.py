"""Plots and reports of large results. The peers draw every row."""

import io
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.linear_model import Ridge
from sklearn.metrics import PredictionErrorDisplay, RocCurveDisplay
from sklearn.naive_bayes import GaussianNB

from benchmarks.harness import against, apart, timed, verdict

N_ROWS, N_CANDIDATES = 3_000_000, 100_000


def saved(draw):
    def call():
        ax = Figure().add_subplot()
        draw(ax)
        ax.figure.savefig(io.BytesIO(), format="png")

    return call


def rows(kind):
    import dvalid as dv

    random = np.random.default_rng(0)
    X = random.normal(size=(N_ROWS, 2))
    y = X.sum(axis=1) + random.normal(size=N_ROWS)
    model, y = (GaussianNB(), y > 0) if kind == "roc" else (Ridge(), y)
    result = dv.cross_validate(model, (X, y), predictions=True, progress=False)

    def theirs(ax):
        if kind == "roc":
            RocCurveDisplay.from_predictions(y, result.probability[0, :, 1].to_numpy(), ax=ax)
        else:
            made, options = result.prediction[0].to_numpy(), {"kind": "actual_vs_predicted"}
            PredictionErrorDisplay.from_predictions(y, made, subsample=None, ax=ax, **options)

    return timed(saved(lambda ax: dv.plot(result, kind, ax=ax)))[0], timed(saved(theirs), 1)[0]


def candidates():
    import dvalid as dv

    X = np.random.default_rng(0).normal(size=(100, 3))
    grid = {"alpha": np.geomspace(1e-3, 1e3, N_CANDIDATES)}
    result = dv.sweep(Ridge(), (X[:, 1:], X.sum(axis=1)), grid=grid, progress=False)
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        return timed(lambda: dv.report(result, page))[0], page.stat().st_size


def run():
    for kind, floor in (("roc", 1), ("predictions", 10)):
        ours, theirs = apart(rows, kind)
        yield against(f"plot: {kind}, {N_ROWS:,} rows", ours, "scikit-learn", theirs, floor)
    seconds, size = apart(candidates)
    figures = f"{seconds:.2g} s, {size / 1e3:.0f} kB (at most 5 s)"
    yield verdict(f"report: {N_CANDIDATES:,} candidates", figures, seconds <= 5)
