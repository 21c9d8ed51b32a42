"""y-randomization: would the same procedure score as well on targets that mean nothing?"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from dvalid.arrays import Floats
from dvalid.block import Block
from dvalid.data.dataset import as_dataset
from dvalid.errors import InputError, whole_number
from dvalid.metrics.scoring import BUILT_IN, Scoring
from dvalid.results.outcome import Request
from dvalid.results.randomization import randomization_result
from dvalid.routes.permuted.column import permutable, targets_of
from dvalid.routes.permuted.keeping import collect
from dvalid.routes.permuted.procedure import Procedure, is_blind
from dvalid.routes.problem import Problem
from dvalid.routes.schemes import request_for, split_attrs
from dvalid.studies.grids import Field
from dvalid.studies.run import Run, RunOptions
from dvalid.target import Target

MAX_PERMUTATIONS = 1_000_000


def y_randomization(
    model: Any,
    data: Any,
    *,
    n_permutations: int = 100,
    cv: Any = 5,
    metrics: Any = None,
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """Cross-validate a model on the true targets, and again on permutations of them.

    Each permutation repeats the whole procedure, stratification and a `Search`'s tuning included.
    Only y moves: as whole groups if it is constant within each, else within the groups. Each
    worker holds one target for each row; features of any size are streamed as in `sweep`.

    Parameters
    ----------
    model : estimator
    data : Dataset, store or (X, y)
    n_permutations : int
        Up to a million. Permutation k depends only on k and `random_state`.
    cv : int, splitter or list of (training rows, test rows)
    metrics : names, scorers or `Metric` objects, optional
    **options
        `client`, `checkpoint`, `memory_limit`, `random_state`, `shortcuts` and `progress`; see
        docs/running.md.

    Returns
    -------
    xarray.Dataset
        `score`, `train_score` and `p_value` by metric, `null_score` and `null_train_score` by
        permutation and metric, and for regression `mae_cce(permutation)`; see
        docs/randomization.md.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> result = y_randomization(Ridge(), load_diabetes(return_X_y=True), n_permutations=99)
    >>> result.p_value.sel(metric="r2").item()
    0.01
    """
    run = Run(**options)
    _check(model, n_permutations)
    field, splitter = Field.of(model, None, run.random_state), run.splitter(cv)
    splitter = list(splitter) if isinstance(splitter, Iterator) else splitter
    with run.start(as_dataset(data, client=run.client), field.classifies) as given:
        attrs = run.provenance(given, model)
        problem = permutable(given, attrs["data_fingerprint"])
        request = request_for(problem, splitter, metrics, train_score=True)
        attrs |= split_attrs(splitter, request)
        attrs["permuted"] = targets_of(problem.source).shuffle.moves
        lay_out = partial(randomization_result, request.scoring, _blind_error(problem), attrs)
        recut = None if is_blind(splitter, problem) else splitter
        procedure = Procedure(field.models[0], recut, _for_permutations(request, problem))
        verdicts = collect(procedure, problem, int(n_permutations), lay_out)
    return run.keep(lay_out(verdicts))


def _check(model: Any, n_permutations: Any) -> None:
    if isinstance(model, Mapping):
        raise InputError(
            "y_randomization takes one model. To choose among several anew for each permutation, "
            "pass a Search of them."
        )
    if whole_number("n_permutations", n_permutations, least=1) > MAX_PERMUTATIONS:
        raise InputError(
            f"n_permutations={n_permutations} is past the limit. Pass at most {MAX_PERMUTATIONS:,}."
        )


def _for_permutations(request: Request, problem: Problem) -> Request:
    """Keep nothing for intervals, and add the error that MAE_CCE needs."""
    metrics = list(request.scoring.metrics)
    if not problem.target.n_classes:
        metrics.append(replace(BUILT_IN["mae"], name="mae for mae_cce"))
    scoring = Scoring.of(metrics, problem.target, problem.weighted, confusion=True)
    return replace(request, scoring=scoring)


def _blind_error(problem: Problem) -> float | None:
    """The mean absolute error of predicting a regression's mean."""
    if problem.target.n_classes:
        return None
    census = problem.census
    return problem.data.scan(partial(_deviation, census.mean), math.fsum) / census.weight


def _deviation(mean: Floats, block: Block) -> float:
    gaps = np.abs(Target().encode(block.y) - mean).mean(axis=1)
    return float(gaps.sum() if block.weights is None else gaps @ block.weights)
