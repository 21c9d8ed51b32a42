"""Small datasets with every awkward feature."""

import numpy as np
import pandas as pd

import dvalid as dv


def example(n, n_classes=0, n_targets=1, seed=0):
    """Return a table with gaps, a category and a constant column; and its target."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    town = rng.integers(0, 12, n)
    y = X[:, :n_targets] + (town[:, None] % 3) + rng.normal(size=(n, n_targets))
    X[rng.random(X.shape) < 0.05] = np.nan
    table = pd.DataFrame(X, columns=list("abcd")).assign(town=pd.Categorical(town), flat=1.0)
    if n_classes:
        return table, pd.qcut(y[:, 0], n_classes, labels=False)
    return table, y[:, 0] if n_targets == 1 else y


def forest_for(y, *arguments, **settings):
    return (dv.ForestRegressor if y.dtype.kind == "f" else dv.ForestClassifier)(
        *arguments, **settings
    )
