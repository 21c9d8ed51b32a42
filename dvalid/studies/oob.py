"""Out-of-bag error."""

from collections.abc import Iterable
from functools import partial
from numbers import Real
from typing import Any, Unpack

import numpy as np
import xarray as xr

from dvalid.arrays import Floats
from dvalid.data.dataset import as_dataset
from dvalid.errors import InputError, one_of, whole_number
from dvalid.metrics.scoring import Scoring
from dvalid.results.layouts import MODES, oob_cube
from dvalid.routes.bagging.cube import score_trees
from dvalid.routes.bagging.forests import ForestModel, Nursery
from dvalid.routes.bagging.tally import Rules, Turn
from dvalid.routes.models import configured
from dvalid.studies.run import Run, RunOptions


def oob_error(
    model: Any,
    data: Any,
    *,
    metrics: Any = None,
    mode: str | None = None,
    trees: Any = None,
    tree_weights: Any = None,
    in_bag: str = "fill",
    **options: Unpack[RunOptions],
) -> xr.DataArray:
    """Score a forest on the rows that its trees did not draw.

    Trees are grown and scored in waves, so the forest is never held whole.

    Parameters
    ----------
    model : ForestClassifier or ForestRegressor
        If it is fitted, `data` must be what it was fitted on. If not, it stays unfitted.
    data : Dataset, store or (X, y)
    metrics : names, scorers or `Metric` objects, optional
    mode : {"cumulative", "individual", "ensemble"}, optional
        The first t trees together, tree t alone, or all together. By default, all three.
    trees : list of int, optional
        Which trees, in which order; by default all.
    tree_weights : list of float, optional
        One for each of `trees`. They do not affect the "individual" mode.
    in_bag : {"fill", "skip"}
        A row that is out of bag for no tree gets the weighted mean of y, or the weighted class
        shares; or it is left out.
    **options
        `client`, `random_state`, `shortcuts` and `progress`; see docs/running.md.

    Returns
    -------
    xarray.DataArray
        (mode, tree, metric), with the coordinate `coverage`: the weighted share of rows that had an
        out-of-bag prediction. With `mode`, (tree, metric), or (metric,) for "ensemble".

    Examples
    --------
    >>> import dvalid as dv
    >>> from sklearn.datasets import load_iris
    >>> dict(oob_error(dv.ForestClassifier(30), load_iris(return_X_y=True)).sizes)
    {'mode': 3, 'tree': 30, 'metric': 6}
    """
    run = Run(**options)
    one_of("mode", mode, None, *MODES)
    one_of("in_bag", in_bag, "fill", "skip")
    if not isinstance(model, ForestModel) or isinstance(model, type):
        raise InputError(
            f"{model!r} has no bags. Pass dv.ForestClassifier() or dv.ForestRegressor(), or use "
            "cross_validate."
        )
    grown = model.grown()
    recipe = grown.recipe if grown else configured(model, {}, run.random_state).recipe()
    numbers = _numbers(trees, len(grown.trees) if grown else recipe.n_estimators)
    turns = _turns(_weights(tree_weights, len(numbers), mode), mode)
    with run.start(as_dataset(data), recipe.classifies) as problem:
        bag = recipe.bag(0, problem.n_units)
        if not bag.replace and bag.n_draws == bag.n_units:
            raise InputError(
                "With bootstrap=False and all rows drawn, no row is out of bag. Pass "
                "bootstrap=True, or a max_samples below 1.0."
            )
        scoring = Scoring.of(metrics, problem.target, problem.weighted, confusion=False)
        needs_shares = "predict_proba" in scoring.methods(model)
        rules = Rules(scoring, problem.default, needs_shares, in_bag == "skip")
        attrs = run.provenance(problem) | {"seed": recipe.seed, "in_bag": in_bag}
        voters = partial(Nursery.of(problem, recipe, grown).voters, grown.trees if grown else ())
        scores, attrs["ranking_error_bound"] = score_trees(problem, voters, numbers, turns, rules)
    table = _by_mode(scores, turns)
    coverage = np.minimum(table[..., -1] / problem.census.weight, 1)
    cube = oob_cube(scoring, numbers, table[..., :-1], coverage, attrs)
    if mode == "ensemble":
        return cube.sel(mode=mode).isel(tree=-1).drop_vars("tree")
    return cube.sel(mode=mode) if mode else cube


def _numbers(trees: Any, n_trees: int) -> list[int]:
    if trees is None:
        return list(range(n_trees))
    remedy = f"Pass a list of different tree numbers, from 0 to {n_trees - 1}."
    if not isinstance(trees, Iterable) or getattr(trees, "ndim", 1) != 1:
        raise InputError(f"trees={trees!r} is not a list. {remedy}")
    numbers = [
        whole_number("A tree's number", number, least=0) for number in np.asarray([*trees], object)
    ]
    if not numbers or max(numbers) >= n_trees or len(set(numbers)) < len(numbers):
        raise InputError(f"trees={numbers!r} is not allowed. {remedy}")
    return numbers


def _weights(tree_weights: Any, n_trees: int, mode: str | None) -> Floats:
    if tree_weights is None:
        return np.ones(n_trees)
    if mode == "individual":
        raise InputError("tree_weights mean nothing with mode='individual'. Leave one of them out.")
    weights = np.asarray(tree_weights, object)
    is_numeric = all(isinstance(weight, Real) for weight in weights.flat)
    values = weights.astype(float) if is_numeric else np.zeros(0)
    if values.shape != (n_trees,) or not (values.min() >= 0 and 0 < values.max() < np.inf):
        raise InputError(
            f"tree_weights={tree_weights!r} is not allowed. Pass {n_trees} finite numbers, one for "
            "each selected tree: none negative, and not all zero."
        )
    return np.ldexp(values, -np.frexp(values.max())[1])  # type: ignore[no-any-return]


def _turns(weights: Floats, mode: str | None) -> list[Turn]:
    """Ask only for the scores that the mode shows."""
    if mode == "individual":
        return [Turn(0.0, cumulative=False, individual=True)] * len(weights)
    last = len(weights) - 1
    return [
        Turn(weight, cumulative=mode != "ensemble" or i == last, individual=mode is None)
        for i, weight in enumerate(weights.tolist())
    ]


def _by_mode(scores: Floats, turns: list[Turn]) -> Floats:
    asked = np.array([(turn.cumulative, turn.individual, False) for turn in turns])
    table = np.full((*asked.shape, scores.shape[1]), np.nan)
    table[asked] = scores
    table[:, 2] = table[-1, 0]
    return table.transpose(1, 0, 2)
