"""Permutation importance on out-of-bag rows."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from dvalid.arrays import Floats
from dvalid.data.dataset import as_dataset
from dvalid.results.importance import importance_result
from dvalid.routes.bagging.bagged import Bagged
from dvalid.routes.bagging.forests import batches
from dvalid.routes.bagging.stock import Stock
from dvalid.routes.problem import Problem
from dvalid.studies.run import Run, RunOptions


def oob_importance(model: Any, data: Any, **options: Unpack[RunOptions]) -> xr.Dataset:
    """Measure how much each tree's out-of-bag error rises when one feature is permuted.

    The error is the weighted share of misclassified rows, or the weighted mean squared error.
    dvalid's forests need no memory per row, as in `oob_error`.

    Parameters
    ----------
    model, data
        As for `oob_error`.
    **options
        See docs/running.md. `random_state` seeds the permutations.

    Returns
    -------
    xarray.Dataset
        `delta(tree, feature)`, the rise; and `importance(feature)`, its mean over the trees
        divided by its standard deviation.

    Examples
    --------
    >>> import dvalid as dv
    >>> from sklearn.datasets import load_iris
    >>> iris = load_iris(return_X_y=True, as_frame=True)
    >>> oob_importance(dv.ForestClassifier(), iris).importance.idxmax().item()[:5]
    'petal'
    """
    run = Run(**options)
    dataset = as_dataset(data, client=run.client)
    bagged, names = Bagged.of(model, run.random_state), dataset.feature_names
    with run.start(dataset, bagged.classifies) as problem:
        attrs = run.provenance(problem, model) | bagged.attrs
        delta = np.full((bagged.n_trees, problem.n_features), np.nan)
        with problem.showing(lambda: importance_result(delta.copy(), names, attrs)):
            _fill(delta, problem, bagged)
    return run.keep(importance_result(delta, names, attrs))


def _fill(delta: Floats, problem: Problem, bagged: Bagged) -> None:
    """Enter each tree's rises in error, which are also all that a checkpoint keeps of it."""
    engine, checkpoint, missing = problem.engine, problem.checkpoint, []
    stock = checkpoint and Stock.of(checkpoint, bagged, problem.source, "rises", problem.seed)
    for tree in range(bagged.n_trees):
        if stock and (rises := stock.get(tree)) is not None:
            delta[tree] = rises
        else:
            missing.append(tree)
    if not missing:
        return

    def receive(jobs: list[Sequence[int]], position: int, result: list[Floats]) -> None:
        for tree, rises in zip(jobs[position], result, strict=True):
            delta[tree] = rises
            if stock:
                stock.put(tree, rises)

    ensemble = bagged.ensemble(problem, None)
    engine.progress.start(len(missing), "tree")
    size = 16 * engine.threads  # Waves keep a fitted forest from being sent all at once.
    for first in range(0, len(missing), size):
        trees = missing[first : first + size]
        jobs = ensemble.permuting(trees, problem.seed)
        engine.run(jobs, partial(receive, batches(problem, trees)))
