"""How a model's error falls as it gets more training rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Unpack

import xarray as xr

from dvalid.data.dataset import as_dataset
from dvalid.errors import InputError, one_of
from dvalid.fingerprint import fingerprint
from dvalid.randomness import random_key, share_of
from dvalid.results.layouts import sweep_result
from dvalid.results.ledger import Ledger
from dvalid.routes.journeys import Journey, travel
from dvalid.routes.problem import Problem
from dvalid.routes.schemes import request_for, split_attrs
from dvalid.splits.folds import Split
from dvalid.splits.sample import SampledFold
from dvalid.splits.units import Units
from dvalid.studies.grids import Field
from dvalid.studies.run import Run, RunOptions


def learning_curve(
    model: Any,
    data: Any,
    *,
    sizes: Any,
    cv: Any = 5,
    metrics: Any = None,
    train_score: bool = True,
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """Cross-validate a model on ever larger samples of each fold's training rows.

    The test rows stay the same. Samples are seeded, stratified for classifiers, and nested. They
    keep groups whole, and sizes then count groups. Memory is as for `sweep`.

    Parameters
    ----------
    model : estimator, or dict of named estimators
    data, cv, metrics, train_score, **options
        As for `sweep`.
    sizes : list of int or float
        Numbers of training rows, or shares up to 1.0 of each fold's.

    Returns
    -------
    xarray.Dataset
        What `cross_validate` gives, or for named models `sweep`, with the first dimension
        `train_size`. For a share, that is the fewest rows or groups that it takes of any fold.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> curve = learning_curve(GaussianNB(), load_iris(return_X_y=True), sizes=[12, 0.5, 1.0])
    >>> curve.score.dims, curve.train_size.to_numpy().tolist()
    (('train_size', 'metric'), [12, 60, 120])
    """
    run, wanted = Run(**options), _checked(sizes)
    one_of("train_score", train_score, True, False)
    field, splitter = Field.of(model, None, run.random_state), run.splitter(cv)

    def result(ledgers: list[Ledger]) -> xr.Dataset:
        curve = _stacked([sweep_result(own, field.candidates, attrs) for own in ledgers], [*splits])
        is_named = isinstance(model, Mapping)
        return curve if is_named else curve.isel(candidate=0).drop_vars("candidate")

    with run.start(as_dataset(data, client=run.client), field.classifies) as problem:
        request = request_for(problem, splitter, metrics, train_score)
        splits = _sampled(problem, request.split, wanted)
        attrs = run.provenance(problem, model)
        attrs |= split_attrs(splitter, request)
        ledgers = travel(
            [Journey(problem, field.models, replace(request, split=s)) for s in splits.values()],
            result,
        )
        if all((ledger.failure != "").all() for ledger in ledgers):
            ledgers[-1].raise_if_all_failed()
    return run.keep(result(ledgers))


def _checked(sizes: Any) -> list[float]:
    """Return counts as ints and shares as floats."""
    listed = list(sizes) if isinstance(sizes, Iterable) else []
    if not listed or not all(map(_is_size, listed)):
        raise InputError(
            f"sizes={sizes!r} is not allowed. Pass a list of numbers of rows, or of shares above 0 "
            "and up to 1.0."
        )
    return [int(n) if isinstance(n, Integral) or n > 1 else float(n) for n in listed]


def _is_size(size: Any) -> bool:
    if isinstance(size, bool) or not isinstance(size, Real):
        return False
    return 0 < float(size) <= 1 or (float(size) > 1 and float(size).is_integer())


def _sampled(problem: Problem, split: Split, sizes: Sequence[float]) -> dict[int, Split]:
    """Return the split of each distinct training size."""
    if split.out_of_bag:
        raise InputError("cv='oob' has no training rows to take a sample of. Use cv=dv.KFold().")
    units = [_units(problem.within(split.side(fold, 0))) for fold in range(len(split.folds))]
    keys = [random_key(problem.seed, "learning", fold) for fold in range(len(units))]
    fewest, splits = min(own.n for own in units), {}
    for size in sizes:
        if size > fewest:
            raise InputError(
                f"sizes has {size}, and a fold has only {fewest} training {units[0].noun}. Pass "
                f"sizes up to {fewest}, or shares."
            )
        counts = [size if isinstance(size, int) else share_of(size, own.n) for own in units]
        folds = list(map(SampledFold.of, split.folds, units, counts, keys, strict=True))
        digest = fingerprint(split.fingerprint, counts, problem.seed)
        is_whole = counts == [own.n for own in units]
        splits[min(counts)] = split if is_whole else replace(split, folds=folds, fingerprint=digest)
    return splits


def _units(training: Problem) -> Units:
    return Units.of(training.census, training.data.scan, bool(training.target.n_classes))


def _stacked(results: list[xr.Dataset], sizes: list[int]) -> xr.Dataset:
    """Join the sweeps. Of the coordinates, only the route can depend on the size."""
    along = xr.DataArray(sizes, dims="train_size", name="train_size")
    if searched := [result["chosen"] for result in results if "chosen" in result]:
        blank = xr.full_like(searched[0], "").variable  # For a size that has not yet begun.
        results = [own if "chosen" in own else own.assign(chosen=blank) for own in results]
    varying = [name for name in results[0].data_vars if name != "n_test"]
    curve = xr.concat(results, along, varying, "different", "equals", join="exact")
    bound = max(result.attrs["ranking_error_bound"] for result in results)
    return curve.assign_attrs(ranking_error_bound=bound)
