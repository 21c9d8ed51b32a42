"""Out-of-bag error."""

from collections.abc import Iterable
from functools import partial
from itertools import chain
from numbers import Real
from typing import Any, Unpack

import numpy as np
import xarray as xr

from dvalid.arrays import Floats
from dvalid.data.dataset import as_dataset
from dvalid.errors import InputError, one_of, whole_number
from dvalid.metrics.scoring import Scoring
from dvalid.results.layouts import MODES, oob_cube
from dvalid.routes.bagging.bagged import Bagged
from dvalid.routes.bagging.counting import count
from dvalid.routes.bagging.election import Election
from dvalid.routes.bagging.kept import kept
from dvalid.routes.bagging.stock import Stock
from dvalid.routes.bagging.tally import Moment, Report, Rules, Turn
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

    Trees are grown and scored in waves, so the forest is never held whole. Where the rows exceed
    the budget, dvalid's forests work from disk; scikit-learn's models need them in each worker.

    Parameters
    ----------
    model : a dvalid forest, or a scikit-learn random forest, extra-trees or bagging model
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
        `client`, `checkpoint`, `memory_limit`, `random_state`, `shortcuts` and `progress`; see
        docs/running.md.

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
    bagged = Bagged.of(model, run.random_state)
    numbers = _numbers(trees, bagged.n_trees)
    turns = _turns(numbers, _weights(tree_weights, len(numbers), mode), mode)
    with run.start(as_dataset(data, client=run.client), bagged.classifies) as problem:
        scoring = Scoring.of(metrics, problem.target, problem.weighted, confusion=False)
        needs_shares = "predict_proba" in scoring.methods(model)
        rules = Rules(scoring, problem.default, needs_shares, in_bag == "skip")
        attrs = run.provenance(problem, model) | bagged.attrs | {"in_bag": in_bag}
        sides = [(problem.data, problem.census.starts)]
        problem.engine.progress.start(len(numbers), "tree")
        stock = Stock.for_votes(problem.checkpoint, bagged, problem.source)
        ensemble, scores = kept(bagged.ensemble(problem, scoring), stock), dict[Moment, Floats]()
        cube = partial(_cube, scoring, numbers, mode, problem.census.weight, attrs)
        with problem.showing(lambda: cube(scores.copy())):
            election = Election(ensemble, sides, turns, rules, watch=scores.update)
            waves = count(election, _finish)
    return run.keep(cube(dict(chain(*waves))))


def _cube(
    scoring: Scoring,
    numbers: list[int],
    mode: str | None,
    weight: float,
    attrs: dict[str, Any],
    scores: dict[Moment, Floats],
) -> xr.DataArray:
    table = _by_mode(scores, numbers, len(scoring.metrics) + 2)
    attrs = attrs | {"ranking_error_bound": float(np.nanmax(table[..., -1], initial=0.0))}
    coverage = np.minimum(table[..., -2] / weight, 1)
    cube = oob_cube(scoring, numbers, table[..., :-2], coverage, attrs)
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


def _turns(numbers: list[int], weights: Floats, mode: str | None) -> list[Turn]:
    """Ask only for the scores that the mode shows."""
    if mode == "individual":
        return [Turn(tree, 0.0, individual=True) for tree in numbers]
    return [
        Turn(tree, weight, mode != "ensemble" or tree == numbers[-1], individual=mode is None)
        for tree, weight in zip(numbers, weights.tolist(), strict=True)
    ]


def _finish(rules: Rules, report: Report) -> list[tuple[Moment, Floats]]:
    """Return each score's metrics, its covered weight, and the error bound of its rankings."""
    scoring, whole = rules.scoring, not rules.skips_uncovered
    return [
        (
            moment,
            np.append(
                scoring.finish(s.states, whole=whole), [s.covered, scoring.error_bound(s.states)]
            ),
        )
        for moment, s in report.scores.items()
    ]


def _by_mode(scores: dict[Moment, Floats], numbers: list[int], width: int) -> Floats:
    unasked = np.full(width, np.nan)
    cumulative, individual = (
        [scores.get(Moment(tree, alone, 0), unasked) for tree in numbers] for alone in (False, True)
    )
    return np.array([cumulative, individual, cumulative[-1:] * len(numbers)])
