"""The layout of permutation importance."""

from typing import Any

import numpy as np
import xarray as xr

from dvalid.arrays import Floats
from dvalid.results.candidates import text


def importance_result(delta: Floats, names: list[Any], attrs: dict[str, Any]) -> xr.Dataset:
    """Return the result, from each tree's rise in error. A tree with no out-of-bag row has NaN."""
    scored = delta[~np.isnan(delta).any(axis=1)]
    importance = np.full(len(names), np.nan)
    if len(scored) > 1:
        with np.errstate(divide="ignore", invalid="ignore"):
            importance = np.where(scored.any(axis=0), scored.mean(axis=0) / scored.std(axis=0), 0)
    return xr.Dataset(
        {"importance": ("feature", importance), "delta": (("tree", "feature"), delta)},
        {"tree": np.arange(len(delta)), "feature": text(map(str, names))},
        attrs,
    )
