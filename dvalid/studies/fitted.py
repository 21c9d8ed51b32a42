"""Fit one model on a whole dataset, and use a fitted one."""

from copy import copy as shallow_copy
from typing import Any, Unpack

import numpy as np
import xarray as xr
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from dvalid.data.dataset import Dataset, as_dataset
from dvalid.errors import InputError, one_of
from dvalid.metrics.protocol import METHODS
from dvalid.metrics.scoring import Scoring
from dvalid.results.layouts import score_result
from dvalid.routes.bagging.forests import ForestModel
from dvalid.routes.choice import fit_whole
from dvalid.routes.lazy import predict_lazily
from dvalid.routes.models import classifies, configured
from dvalid.routes.scores import score_fitted
from dvalid.studies.columns import blaming_columns, check_order, note_order
from dvalid.studies.run import Run, RunOptions


def fit(model: Any, data: Any, **options: Unpack[RunOptions]) -> Any:
    """Return a copy of a model, fitted on all labelled rows with their weights and groups.

    Forests, linear and Gaussian models and streamed models read data of any size. Any other model
    is one task that holds the rows. The fitted model must fit in memory.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> fit(LinearRegression(), ([[0], [1], [2]], [1.0, 3.0, 5.0])).coef_.round(6).tolist()
    [2.0]
    """
    run, dataset = _open("fit", data, options)
    copy = configured(model, {}, run.random_state)
    if isinstance(model, ForestModel) and model.grown() and model.get_params()["warm_start"]:
        copy = shallow_copy(model)
    with run.start(dataset, classifies(copy)) as problem:
        fitted = fit_whole(copy, problem)
    note_order(fitted, dataset)
    return fitted


def predict(
    fitted: Any, data: Any, *, method: str = "predict", **options: Unpack[RunOptions]
) -> xr.DataArray:
    """Return a model's predictions as a lazy array on the data's own coordinates.

    Only a first block is read now, to check the model against it.

    Parameters
    ----------
    fitted : estimator
    data : Dataset, store, (X, y) or X
        Rows need no target.
    method : {"predict", "predict_proba", "decision_function"}
        The last two add the dimension `label`.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> line = LinearRegression().fit([[0], [1]], [1, 3])
    >>> predict(line, [[2], [3]]).to_numpy().round(6).tolist()
    [5.0, 7.0]
    """
    run, dataset = _open("predict", data, options, needs_target=False)
    one_of("method", method, *METHODS)
    _check_fitted(fitted, dataset)
    if not hasattr(fitted, method):
        raise InputError(f"{type(fitted).__name__} has no {method}. Pass another method=.")
    with blaming_columns(dataset, fitted):
        return predict_lazily(fitted, method, dataset, run.client)


def score(
    fitted: Any, data: Any, *, metrics: Any = None, **options: Unpack[RunOptions]
) -> xr.Dataset:
    """Return a fitted model's `score(metric)` with its 95% interval, `ci_low` and `ci_high`.

    For classes there is `confusion(actual, predicted)` too. The rows are streamed, a block at a
    time. The interval holds for rows that the model was not fitted on.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> line = LinearRegression().fit([[0], [1]], [1, 3])
    >>> score(line, ([[2], [3]], [5.0, 8.0]), metrics="mae").score.round(6).item()
    0.5
    """
    run, dataset = _open("score", data, options)
    classes = np.asarray(fitted.classes_) if _check_fitted(fitted, dataset) else None
    with (
        blaming_columns(dataset, fitted),
        run.start(dataset, classes is not None, classes) as problem,
    ):
        scoring = Scoring.of(metrics, problem.target, problem.weighted, confusion=True)
        scoring = scoring.with_intervals(problem.census, scoring.metrics)
        attrs = run.provenance(problem)
        return score_result(scoring, score_fitted(problem, fitted, scoring), attrs)


def _open(
    study: str, data: Any, options: RunOptions, *, needs_target: bool = True
) -> tuple[Run, Dataset]:
    run = Run(**options)
    run.refuse_checkpoint(study)
    return run, as_dataset(data, needs_target=needs_target, client=run.client)


def _check_fitted(model: Any, dataset: Dataset) -> bool:
    """Refuse a model that is not fitted on such data, and return whether it is a classifier."""
    kind = classifies(model)
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise InputError(
            f"This {type(model).__name__} is not fitted. Pass what dv.fit(model, data) returns."
        ) from None
    expected = getattr(model, "n_features_in_", dataset.n_features)
    # A ColumnTransformer picks its columns by name, and takes a table with more or fewer.
    if expected != dataset.n_features and not hasattr(model, "feature_names_in_"):
        raise InputError(
            f"The model was fitted on {expected} features, and the data has {dataset.n_features}. "
            "Pass the same features."
        )
    check_order(model, dataset)
    return kind
