"""Choose among a sweep's candidates."""

from typing import Any

import numpy as np
import xarray as xr

from dvalid.arrays import Floats
from dvalid.errors import InputError, one_of
from dvalid.results.candidates import params_of


def best_params(
    result: xr.Dataset,
    *,
    metric: str | None = None,
    rule: str = "best",
    simpler: tuple[str, str] | None = None,
) -> dict[str, Any]:
    """Return the parameters of a sweep's best candidate, ready for `set_params`.

    Among equals the first wins, and a NaN never does.

    Parameters
    ----------
    result : xarray.Dataset
    metric : str, optional
        By default the result's first.
    rule : {"best", "one_se"}
        "one_se" takes the simplest candidate within one standard error of the best: the standard
        deviation of the best's fold scores over the root of the number of folds in one repeat.
    simpler : (parameter, "high" or "low")
        For "one_se": which end of which parameter is simpler.

    Examples
    --------
    >>> import dvalid as dv
    >>> from sklearn.linear_model import Ridge
    >>> data = [[x] for x in range(10)], [2.0 * x for x in range(10)]
    >>> best_params(dv.sweep(Ridge(), data, grid={"alpha": [100, 0.01]}))
    {'alpha': 0.01}
    """
    one_of("rule", rule, "best", "one_se")
    if not isinstance(result, xr.Dataset) or "candidate" not in result.dims:
        raise InputError("The result has no candidates to choose from. Pass the result of a sweep.")
    if (simpler is None) != (rule == "best"):
        raise InputError(
            f"rule={rule!r} does not go with simpler={simpler!r}. Pass neither, or both, as in "
            "rule='one_se', simpler=('alpha', 'high')."
        )
    result = deciding(result, metric)
    loss = losses(result)
    if np.isnan(loss).all():
        raise InputError(
            f"No candidate has a value for {result['metric'].item()!r}. See the result's "
            "`failure`, or pass another metric."
        )
    best = int(np.nanargmin(loss))
    if simpler is not None:
        within = loss <= loss[best] + _standard_error(result.isel(candidate=best))
        best = _simplest(result, simpler, np.where(within, loss, np.nan))
    return params_of(result.isel(candidate=best))


def deciding(result: xr.Dataset, metric: str | None) -> xr.Dataset:
    """Return a result narrowed to the named metric, or to its first."""
    names = np.atleast_1d(result["metric"]).tolist()
    one_of("metric", names[0] if metric is None else metric, *names)
    return result.sel(metric=metric or names[0]) if "metric" in result.dims else result


def losses(result: xr.Dataset) -> Floats:
    """Return the scores of one metric, signed so that lower is better."""
    return np.atleast_1d(result["score"] * (-1.0 if result["greater_is_better"] else 1.0))


def _standard_error(best: xr.Dataset) -> float:
    scores = best["fold_score"].dropna("fold") if "fold_score" in best else None
    if scores is None or scores.size < 2:
        raise InputError("rule='one_se' needs the scores of two or more folds. Use cv=KFold().")
    per_repeat = scores.size / len(np.unique(scores["fold_repeat"]))
    return float(scores.std(ddof=1)) / float(np.sqrt(per_repeat))


def _simplest(result: xr.Dataset, simpler: Any, loss: Floats) -> int:
    numeric = [
        str(name).removeprefix("param_")
        for name, values in result.coords.items()
        if str(name).startswith("param_") and values.dtype.kind in "iuf"
    ]
    if not isinstance(simpler, tuple | list) or len(simpler) != 2 or simpler[0] not in numeric:
        raise InputError(
            f"simpler={simpler!r} is not allowed. Pass one of the grid's numeric parameters, "
            f"{numeric}, and 'high' or 'low'."
        )
    one_of("simpler[1]", simpler[1], "high", "low")
    complexity = result[f"param_{simpler[0]}"].to_numpy() * (-1.0 if simpler[1] == "high" else 1.0)
    return int(np.lexsort((loss, complexity, np.isnan(loss)))[0])
