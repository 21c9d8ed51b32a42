"""Cross-validation of one model, or of many."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Unpack

import xarray as xr

from dvalid.block import Block
from dvalid.data.dataset import as_dataset
from dvalid.errors import InputError, one_of
from dvalid.metrics.scoring import Scoring
from dvalid.results.held_out import HeldOut
from dvalid.results.layouts import sweep_result
from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Request
from dvalid.routes.models import classifies, configured
from dvalid.routes.problem import Problem
from dvalid.routes.refit.route import refit
from dvalid.studies.grids import expand
from dvalid.studies.run import Run, RunOptions
from dvalid.studies.schemes import as_splitter, cut


def sweep(
    model: Any,
    data: Any,
    *,
    grid: Any = None,
    cv: Any = 5,
    metrics: Any = None,
    train_score: bool = False,
    predictions: bool = False,
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """Cross-validate every candidate of a grid on the same folds.

    A task holds one fold's training rows in memory, and streams the rest.

    Parameters
    ----------
    model : estimator, or dict of named estimators
    data : Dataset, store or (X, y)
    grid : dict of lists, or iterable of dicts, optional
        For named models, a dict of these by name.
    cv : int, splitter or list of (training rows, test rows)
    metrics : names, scorers or `Metric` objects, optional
    train_score : bool
        Also score each fit on its training rows.
    predictions : bool
        Also keep the held-out predictions.
    **options
        `client`, `random_state`, `shortcuts` and `progress`; see docs/running.md.

    Returns
    -------
    xarray.Dataset
        `score(candidate, metric)`, pooled over the folds, `fold_score(candidate, fold, metric)`
        and more; see docs/results.md.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> iris = load_iris(return_X_y=True)
    >>> sweep(KNeighborsClassifier(), iris, grid={"n_neighbors": [1, 5]}).fold_score.shape
    (2, 5, 6)
    """
    run = Run(**options)
    one_of("train_score", train_score, True, False)
    one_of("predictions", predictions, True, False)
    bases, candidates = zip(*expand(model, grid), strict=True)
    models = [
        configured(b, c.params, run.random_state) for b, c in zip(bases, candidates, strict=True)
    ]
    kinds = set(map(classifies, models))
    if len(kinds) > 1:
        raise InputError("The candidates mix classifiers and regressors. Sweep each kind apart.")
    splitter = as_splitter(cv, run.random_state)
    with run.start(as_dataset(data), kinds.pop()) as problem:
        scoring = Scoring.of(metrics, problem.target, problem.weighted, confusion=True)
        request = Request(cut(splitter, problem), scoring, train_score, predictions)
        _check_ranking(request)
        attrs = run.provenance(problem) | {"split_fingerprint": request.split.fingerprint}
        attrs["cv"] = repr(splitter) if hasattr(splitter, "split") else "listed folds"
        held_out = _held_out(problem, request, len(models)) if predictions else None
        ledger = Ledger(request, len(models), held_out)
        refit(problem, dict(enumerate(models)), request, ledger.add)
    ledger.raise_if_all_failed()
    return sweep_result(ledger, candidates, ["refit"] * len(models), attrs)


def cross_validate(
    model: Any,
    data: Any,
    *,
    cv: Any = 5,
    metrics: Any = None,
    train_score: bool = False,
    predictions: bool = False,
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """Return the `sweep` of one model, without the `candidate` dimension.

    Examples
    --------
    >>> import dvalid as dv
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> iris = load_iris(return_X_y=True)
    >>> result = cross_validate(KNeighborsClassifier(1), iris, cv=dv.LeaveOneOut())
    >>> result.score.sel(metric="accuracy").item()
    0.96
    """
    if isinstance(model, Mapping):
        raise InputError("cross_validate takes one model. Pass a dict of models to sweep.")
    study = partial(sweep, cv=cv, metrics=metrics, train_score=train_score, predictions=predictions)
    return study(model, data, grid=None, **options).isel(candidate=0).drop_vars("candidate")


def _check_ranking(request: Request) -> None:
    for metric in request.scoring.metrics if request.split.rowwise else ():
        if not metric.pooled:
            raise InputError(
                f"The metric {metric.name!r} ranks the rows within a fold, and here a fold has one "
                "row; ranking across the folds' models would be biased. Use cv=dv.KFold()."
            )


def _held_out(problem: Problem, request: Request, n_candidates: int) -> HeldOut:
    n_repeats = request.split.folds[-1].repeat + 1
    held_out = HeldOut(problem.target, problem.census, n_candidates, n_repeats)
    starts = problem.census.starts

    def observe(block: Block) -> None:
        held_out.observe(starts[block.number], block.rows, block.y)

    problem.data.visit(observe, ("y",))
    return held_out
