"""Cross-validation of one model, or of many."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Unpack

import xarray as xr

from dvalid.data.dataset import as_dataset
from dvalid.errors import InputError, one_of
from dvalid.results.layouts import sweep_result
from dvalid.results.ledger import Ledger
from dvalid.results.plan import Plan
from dvalid.routes.journeys import Journey, travel
from dvalid.routes.optimism import estimates_632, inside_tests
from dvalid.routes.plans import plan_of
from dvalid.routes.schemes import request_for, split_attrs
from dvalid.studies.grids import Field
from dvalid.studies.run import Run, RunOptions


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
        `client`, `checkpoint`, `memory_limit`, `random_state`, `shortcuts` and `progress`; see
        docs/running.md.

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
    return _sweep(Run(**options), model, data, grid, cv, (metrics, train_score, predictions))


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

    Only the labels are read, and nothing is fitted. A `checkpoint` is left alone.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> plan(SVC(), load_iris(return_X_y=True)).routes.tasks.to_dict()
    {'refit': 5}
    """
    run = replace(Run(**options), checkpoint=None)
    field, splitter = Field.of(model, grid, run.random_state), run.splitter(cv)
    with _set_up(run, field, data, splitter, metrics, train_score, predictions) as journey:
        return plan_of([journey, *inside_tests(journey)])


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
    asked = metrics, train_score, predictions
    return _sweep(Run(**options), model, data, None, cv, asked, alone=True)


def _sweep(
    run: Run,
    model: Any,
    data: Any,
    grid: Any,
    cv: Any,
    asked: tuple[Any, bool, bool],
    *,
    alone: bool = False,
) -> xr.Dataset:
    field, splitter = Field.of(model, grid, run.random_state), run.splitter(cv)

    def result(ledgers: list[Ledger]) -> xr.Dataset:
        whole = sweep_result(ledgers[0], field.candidates, attrs)
        if estimates := estimates_632(*ledgers):
            whole.update(estimates)
        return whole.isel(candidate=0).drop_vars("candidate") if alone else whole

    with _set_up(run, field, data, splitter, *asked) as journey:
        attrs = run.provenance(journey.problem, model)
        attrs |= split_attrs(splitter, journey.request)
        ledgers = travel([journey, *inside_tests(journey)], result)
        ledgers[0].raise_if_all_failed()
    return run.keep(result(ledgers))


@contextmanager
def _set_up(
    run: Run,
    field: Field,
    data: Any,
    splitter: Any,
    metrics: Any,
    train_score: bool,
    predictions: bool,
) -> Iterator[Journey]:
    one_of("train_score", train_score, True, False)
    one_of("predictions", predictions, True, False)
    with run.start(as_dataset(data, client=run.client), field.classifies) as problem:
        request = request_for(problem, splitter, metrics, train_score, predictions)
        yield Journey(problem, field.models, request)
