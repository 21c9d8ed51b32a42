"""Results as tables."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dvalid.errors import InputError
from dvalid.results.choice import deciding, losses


def summary(result: xr.Dataset | xr.DataArray, *, metric: str | None = None) -> pd.DataFrame:
    """Return a result as a table with one column per metric.

    A sweep has one row per candidate, ranked by `metric` or else by its first. A candidate that
    failed comes last, with the reason. An out-of-bag cube has one row per mode, with its coverage:
    the mean of the single trees, and the value with all trees for the other two.

    Examples
    --------
    >>> import dvalid as dv
    >>> from sklearn.linear_model import Ridge
    >>> data = [[x] for x in range(10)], [2.0 * x for x in range(10)]
    >>> result = dv.sweep(Ridge(), data, grid={"alpha": [100, 0.01]}, metrics="r2")
    >>> summary(result)[["rank", "alpha"]].to_numpy().tolist()
    [[1, 0.01], [2, 100.0]]
    """
    if isinstance(result, xr.DataArray) and "coverage" in result.coords:
        return _of_cube(result if "metric" in result.dims else result.expand_dims("metric"))
    if not isinstance(result, xr.Dataset) or "score" not in result:
        raise InputError(
            f"This {type(result).__name__} is not a result. Pass what sweep, cross_validate, "
            "score or oob_error returned."
        )
    return _of_candidates(result, metric)


def _of_candidates(result: xr.Dataset, metric: str | None) -> pd.DataFrame:
    rank = pd.Series(losses(deciding(result, metric))).rank(method="first").astype("Int64")
    columns: dict[str, Any] = {"rank": rank.array} if "candidate" in result.dims else {}
    names = np.atleast_1d(result["metric"]).tolist()
    taken = {"rank", "model", "failure", *names}
    for name in sorted(map(str, result.coords)):  # A file need not keep their order.
        if name == "model" or name.startswith("param_"):
            short = name.removeprefix("param_")
            columns[name if short in taken else short] = np.atleast_1d(result[name])
    for prefix in ("", "train_"):
        if f"{prefix}score" in result:
            scores = result[f"{prefix}score"].transpose(..., "metric", missing_dims="ignore")
            values = scores.to_numpy().reshape(len(rank), -1).T
            columns |= dict(zip((prefix + name for name in names), values, strict=True))
    if "failure" in result and (result["failure"] != "").any():
        failures = result["failure"].to_numpy().reshape(len(rank), -1)
        columns["failure"] = [next(filter(None, own), "") for own in failures]
    index = pd.Index(np.atleast_1d(result.coords.get("candidate", 0)), name="candidate")
    table = pd.DataFrame(columns, index)
    return table.sort_values("rank", kind="stable") if "rank" in table else table


def _of_cube(cube: xr.DataArray) -> pd.DataFrame:
    rows = {}
    for mode in np.atleast_1d(cube["mode"]).tolist():
        own = cube.sel(mode=mode) if "mode" in cube.dims else cube
        pair = own.reset_coords("coverage", drop=True), own["coverage"]
        values, coverage = (_over_trees(part, mode) for part in pair)
        rows[mode] = [*values.to_numpy(), float(coverage)]
    table = pd.DataFrame.from_dict(rows, "index", columns=[*cube["metric"].to_numpy(), "coverage"])
    return table.rename_axis("mode")


def _over_trees(values: xr.DataArray, mode: str) -> xr.DataArray:
    if "tree" not in values.dims:
        return values
    return values.mean("tree") if mode == "individual" else values.isel(tree=-1)
