"""The variables and coordinates of each kind of result. See docs/results.md."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from dvalid.arrays import Floats
from dvalid.metrics.classes import Confusion
from dvalid.metrics.scoring import Scoring, States
from dvalid.results.candidates import Candidate, coordinates, labels, text
from dvalid.results.intervals import Uncertainty
from dvalid.results.ledger import Ledger

SCHEMA = 1
MODES = ("cumulative", "individual", "ensemble")


def sweep_result(
    ledger: Ledger, candidates: Sequence[Candidate], attrs: dict[str, Any]
) -> xr.Dataset:
    """Return the result of a sweep."""
    request, held_out = ledger.request, ledger.held_out
    scoring, rowwise = request.scoring, request.split.rowwise
    coords = coordinates(candidates, ledger.routes.tolist()) | metric_coordinates(scoring)
    variables: dict[str, Any] = {}
    for side, name in enumerate(("score", "train_score")[: request.n_sides]):
        variables[name] = ("candidate", "metric"), ledger.repeat_scores[:, :, side].mean(axis=1)
        if not rowwise:
            by_fold = ledger.fold_scores[:, :, side]
            variables[f"fold_{name}"] = ("candidate", "fold", "metric"), by_fold
    if scoring.target.n_classes:
        variables["confusion"] = ("candidate", "actual", "predicted"), ledger.confusion
        coords |= _classes(scoring, "actual", "predicted")
    n_train, n_test = np.array([fold.sizes for fold in ledger.folds]).T
    folds = ledger.fold_scores[:, :, 0], n_train, n_test, attrs["n_rows"]
    variables |= ledger.uncertainty.variables(variables["score"][1], folds)
    variables |= {"n_train": ("fold", n_train), "n_test": ("fold", n_test)}
    variables["fit_time"] = ("candidate", "fold"), ledger.fit_time
    variables["failure"] = ("candidate", "fold"), ledger.failure
    if ledger.chosen:
        variables |= _chosen(ledger)
    if not rowwise:
        coords["fold"] = np.arange(len(ledger.folds))
        coords["fold_repeat"] = "fold", [fold.repeat for fold in ledger.folds]
    if held_out:
        variables |= held_out.variables()
        coords |= {"row": held_out.rows, "repeat": np.arange(ledger.repeat_scores.shape[1])}
        coords |= _classes(scoring, "label") if "probability" in variables else {}
        if "neighbor" in variables:
            coords["nearest"] = np.arange(variables["neighbor"][1].shape[-1])
    own = {"ranking_error_bound": ledger.error_bound, "interval_method": ledger.uncertainty.method}
    result = xr.Dataset(variables, coords, attrs | own)
    result.encoding["candidates"] = dict(enumerate(candidate.params for candidate in candidates))
    return result.isel(fold=0) if rowwise else result


def _chosen(ledger: Ledger) -> dict[str, Any]:
    """Return `chosen`, which is "" for a candidate that is no search, or that failed.

    Row-wise leave-one-out has no `fold`, so its choices lie along `left_out`, in row order.
    """
    split = ledger.request.split
    chosen = np.full((len(ledger.routes), len(split.folds)), "", object)
    for place, params in ledger.chosen.items():
        chosen[place] = params
    return {"chosen": (("candidate", "left_out" if split.rowwise else "fold"), chosen)}


def score_result(scoring: Scoring, states: States, attrs: dict[str, Any]) -> xr.Dataset:
    """Return a fitted model's scores."""
    scores, coords = scoring.finish(states), metric_coordinates(scoring)
    uncertainty = Uncertainty(scoring, 1)
    uncertainty.add(0, 0, states)
    variables: dict[str, Any] = {"score": ("metric", scores)}
    bounds = uncertainty.variables(scores[None])
    for name in ("ci_low", "ci_high"):
        _, values, method = bounds[name]
        variables[name] = "metric", values[0], method
    if scoring.target.n_classes:
        table = scoring.state(states, Confusion).tabulated()
        variables["confusion"] = ("actual", "predicted"), table
        coords |= _classes(scoring, "actual", "predicted")
    own = {
        "ranking_error_bound": scoring.error_bound(states),
        "interval_method": uncertainty.method,
    }
    return xr.Dataset(variables, coords, attrs | own)


def oob_cube(
    scoring: Scoring, trees: Sequence[int], values: Floats, coverage: Floats, attrs: dict[str, Any]
) -> xr.DataArray:
    """Return the (mode, tree, metric) cube."""
    coords = {"mode": text(MODES), "tree": list(trees), "coverage": (("mode", "tree"), coverage)}
    return xr.DataArray(
        values, coords | metric_coordinates(scoring), ("mode", "tree", "metric"), "oob_error", attrs
    )


def metric_coordinates(scoring: Scoring) -> dict[str, Any]:
    """Return the coordinates along `metric`."""
    return {
        "metric": text(metric.name for metric in scoring.metrics),
        "greater_is_better": ("metric", [metric.greater_is_better for metric in scoring.metrics]),
    }


def _classes(scoring: Scoring, *dimensions: str) -> dict[str, Any]:
    return dict.fromkeys(dimensions, labels(scoring.target.classes))
