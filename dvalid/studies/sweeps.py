"""Cross-validation of one model, or of many."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import pandas as pd
import xarray as xr

from dvalid.block import Block
from dvalid.data.dataset import as_dataset
from dvalid.engine.budget import RESERVE
from dvalid.errors import InputError, one_of
from dvalid.metrics.scoring import Scoring
from dvalid.results.candidates import Candidate
from dvalid.results.held_out import HeldOut
from dvalid.results.layouts import sweep_result
from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Request
from dvalid.results.plan import Plan
from dvalid.routes.choice import Leg, check, choose, travel
from dvalid.routes.models import classifies, configured
from dvalid.routes.problem import Problem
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

    Forests, linear and Gaussian models, nearest neighbours and streamed models work at any size.
    For any other model, a task holds one fold's training rows in memory; see `plan`.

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
        `client`, `memory_limit`, `random_state`, `shortcuts` and `progress`; see docs/running.md.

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
    with _set_up(run, model, data, grid, cv, metrics, train_score, predictions) as study:
        problem, request, candidates = study.problem, study.request, study.candidates
        attrs = run.provenance(problem) | {"split_fingerprint": request.split.fingerprint}
        attrs["cv"] = study.scheme
        check(study.legs, problem, request)
        held_out = _held_out(problem, request, len(candidates)) if predictions else None
        ledger = Ledger(request, len(candidates), held_out)
        routes = travel(study.legs, problem, ledger)
    ledger.raise_if_all_failed()
    return sweep_result(ledger, candidates, routes, attrs)


def plan(
    model: Any,
    data: Any,
    *,
    grid: Any = None,
    cv: Any = 5,
    metrics: Any = None,
    train_score: bool = False,
    predictions: bool = False,
    **options: Unpack[RunOptions],
) -> Plan:
    """Return what `sweep` would do with the same arguments: routes, tasks, passes and memory.

    Only the labels are read, and nothing is fitted.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> plan(SVC(), load_iris(return_X_y=True)).routes.tasks.to_dict()
    {'refit': 5}
    """
    with _set_up(Run(**options), model, data, grid, cv, metrics, train_score, predictions) as study:
        legs, budget = study.legs, study.problem.engine.budget
        costs = [leg.route.cost(study.problem, leg.models, study.request) for leg in legs]
    routes = pd.DataFrame(
        map(vars, costs), pd.Index([leg.route.NAME for leg in legs], name="route")
    )
    routes.insert(0, "candidates", [len(leg.models) for leg in legs])
    routes["why"], refusals = (
        ["; ".join(leg.reasons) for leg in legs],
        routes.pop("refusal").dropna(),
    )
    peak = RESERVE + int(routes["memory"].max())
    return Plan(routes, peak, budget.limit, budget.room, " ".join(map(str, refusals)))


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


@dataclass(frozen=True)
class _Study:
    problem: Problem
    request: Request
    candidates: Sequence[Candidate]
    legs: list[Leg]
    scheme: str


@contextmanager
def _set_up(
    run: Run,
    model: Any,
    data: Any,
    grid: Any,
    cv: Any,
    metrics: Any,
    train_score: bool,
    predictions: bool,
) -> Iterator[_Study]:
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
        scheme = repr(splitter) if hasattr(splitter, "split") else "listed folds"
        legs = choose(models, problem, request, run.shortcuts)
        yield _Study(problem, request, candidates, legs, scheme)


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
