"""Results as tables."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dvalid.errors import InputError
from dvalid.results.choice import deciding, losses
from dvalid.results.table import Table

_SCORES = {  # The name of each metric's column, by variable.
    "score": "{}",
    "train_score": "train_{}",
    "score_632": "{}_632",
    "score_632plus": "{}_632plus",
}
_PARTIAL = "This result is partial: what has not finished is NaN. Repeat the call to resume it."


def summary(result: xr.Dataset | xr.DataArray, *, metric: str | None = None) -> Table:
    """Return a result as a `pandas.DataFrame`.

    A sweep has one row per candidate, ranked by `metric` or else by its first. Each metric has a
    column, and its 95% interval has `<metric>_ci_low` and `<metric>_ci_high`. A candidate that
    failed comes last, with the reason. An out-of-bag cube has one row per mode, with its coverage:
    the mean of the single trees, and the value with all trees for the other two. For other
    results, see docs/results.md.

    The values are exact. The table prints them rounded to their uncertainty, as its `rounded()`
    gives them, above the notes in its `attrs["notes"]`.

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
        table = _of_cube(result if "metric" in result.dims else result.expand_dims("metric"))
    elif not isinstance(result, xr.Dataset) or not {"score", "importance"} & set(result):
        raise InputError(
            f"This {type(result).__name__} is not a result. Pass what a study such as sweep, "
            "cross_validate, score or oob_error returned."
        )
    elif "importance" in result:
        table = _of_importance(result)
    elif "null_score" in result:
        table = _of_permutations(result)
    else:
        table = (_of_curve if "train_size" in result.dims else _of_candidates)(result, metric)
    shown = Table(table)
    shown.attrs = {"notes": _notes(result)}
    if "interval_method" in result.attrs:
        shown.attrs["method"] = result.attrs["interval_method"]
    return shown


def candidate_index(result: xr.Dataset) -> pd.Index[Any]:
    """Return the candidates' numbers."""
    return pd.Index(np.atleast_1d(result.coords.get("candidate", 0)), name="candidate")


def parameter_columns(result: xr.Dataset, taken: set[str]) -> dict[str, Any]:
    """Return the model's name and each parameter, which keeps its prefix if its name is taken."""
    columns = {}
    for name in sorted(map(str, result.coords)):  # A file need not keep their order.
        if name == "model" or name.startswith("param_"):
            short = name.removeprefix("param_")
            columns[name if short in taken | {"model"} else short] = np.atleast_1d(result[name])
    return columns


def _notes(result: xr.Dataset | xr.DataArray) -> list[str]:
    notes = [_PARTIAL] if result.attrs.get("partial") else []
    if isinstance(result, xr.DataArray):
        return notes
    if "ci_low" in result and (method := result.attrs.get("interval_method")):
        notes.append(f"95% intervals: {method}.")
    if (n_candidates := result.sizes.get("candidate", 1)) > 1:
        notes.append(
            f"The best of {n_candidates:,} candidates is optimistic, since the same rows chose it "
            "and scored it. Cross-validating a dv.Search over them gives the fair figure."
        )
    if "mae_cce" in result:
        mean = float(result["mae_cce"].to_numpy().mean())
        notes.append(f"MAE_CCE, the MAE corrected for chance correlation, averages {mean:.4g}.")
    return notes


def _of_candidates(result: xr.Dataset, metric: str | None) -> pd.DataFrame:
    rank = pd.Series(losses(deciding(result, metric))).rank(method="first").astype("Int64")
    values: dict[str, Any] = {}
    for variable, pattern in _SCORES.items():
        values |= _by_metric(result, variable, pattern, always="632" not in variable)
    if "failure" in result and (result["failure"] != "").any():
        values["failure"] = [
            next(filter(None, own), "") for own in _by_candidate(result["failure"])
        ]
    if "chosen" in result:
        values["chosen"] = list(map(_commonest, _by_candidate(result["chosen"])))
    if "ci_low" in result and "ci_high" in result and result["ci_low"].notnull().any():
        lows, highs = (_by_metric(result, end, "{}_" + end) for end in ("ci_low", "ci_high"))
        values |= dict(
            item for pair in zip(lows.items(), highs.items(), strict=True) for item in pair
        )
    columns: dict[str, Any] = {"rank": rank.array} if "candidate" in result.dims else {}
    columns |= parameter_columns(result, {"rank", "failure", *values})
    table = pd.DataFrame(columns | values, candidate_index(result))
    return table.sort_values("rank", kind="stable") if "rank" in table else table


def _by_candidate(variable: xr.DataArray) -> Any:
    values = variable.transpose("candidate", ..., missing_dims="ignore").to_numpy()
    return values.reshape(variable.sizes.get("candidate", 1), -1)


def _by_metric(
    result: xr.Dataset, variable: str, pattern: str, *, always: bool = True
) -> dict[str, Any]:
    if variable not in result:
        return {}
    pairs = zip(np.atleast_1d(result["metric"]), _by_candidate(result[variable]).T, strict=True)
    return {pattern.format(name): own for name, own in pairs if always or not np.isnan(own).all()}


def _commonest(choices: Any) -> str:
    counts = Counter(filter(None, choices)).most_common(1)
    return f"{counts[0][0]} in {counts[0][1]} of {len(choices)} folds" if counts else ""


def _of_curve(result: xr.Dataset, metric: str | None) -> pd.DataFrame:
    sizes = result["train_size"].to_numpy().tolist()
    tables = [_of_candidates(result.isel(train_size=i), metric) for i in range(len(sizes))]
    table = pd.concat(tables, keys=sizes, names=["train_size"])
    if "failure" in table:
        table["failure"] = table["failure"].fillna("")
    return table if "candidate" in result.dims else table.droplevel("candidate")


def _of_permutations(result: xr.Dataset) -> pd.DataFrame:
    columns = {}
    for name in ("score", "null_score", "train_score", "null_train_score", "p_value"):
        if name in result:
            own = result[name]
            columns[name] = np.atleast_1d(own.mean({"permutation"} & set(own.dims)))
    return pd.DataFrame(columns, pd.Index(np.atleast_1d(result["metric"]), name="metric"))


def _of_importance(result: xr.Dataset) -> pd.DataFrame:
    features = pd.Index(np.atleast_1d(result["feature"]), name="feature")
    table = pd.DataFrame({"importance": np.atleast_1d(result["importance"])}, features)
    return table.sort_values("importance", ascending=False, kind="stable")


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
