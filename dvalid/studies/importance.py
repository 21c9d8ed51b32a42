"""Permutation importance on out-of-bag rows."""

from itertools import chain
from typing import Any, Unpack

import numpy as np
import xarray as xr

from dvalid.data.dataset import as_dataset
from dvalid.results.importance import importance_result
from dvalid.routes.bagging.bagged import Bagged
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
    run, dataset = Run(**options), as_dataset(data)
    bagged = Bagged.of(model, run.random_state)
    with run.start(dataset, bagged.classifies) as problem:
        attrs = run.provenance(problem) | bagged.attrs
        ensemble, rises = bagged.ensemble(problem, None), []
        problem.engine.progress.start(bagged.n_trees, "tree")
        # Waves keep a fitted forest from being sent all at once.
        size = 16 * problem.engine.threads
        for first in range(0, bagged.n_trees, size):
            trees = range(bagged.n_trees)[first : first + size]
            rises += problem.engine.gather(ensemble.permuting(trees, run.random_state))
    return importance_result(np.array(list(chain(*rises))), dataset.feature_names, attrs)
