"""Whether the best candidate is really better than each of the others."""

import numpy as np
import xarray as xr
from scipy.special import stdtr, stdtrit

from dvalid.arrays import Floats
from dvalid.errors import InputError
from dvalid.results.choice import deciding, some_losses
from dvalid.results.intervals import CORRECTED_T, NO_METHOD, TAIL, FoldSpread
from dvalid.results.summary import candidate_index, parameter_columns
from dvalid.results.table import Table

_COLUMNS = ("difference", "ci_low", "ci_high", "p_value")
_BY_PARTS = "t on the paired differences of rows, groups or parts of them"
_ROUNDING = 1e-12  # Relative to the scores.


def compare(result: xr.Dataset, *, metric: str | None = None) -> Table:
    """Compare each candidate of a sweep with the best, on the test rows that they share.

    The best is picked from the same data, so the intervals and p-values are corrected, by
    Bonferroni's rule, over all K(K - 1) / 2 pairs of the K candidates that have a score.

    Parameters
    ----------
    result : xarray.Dataset
    metric : str, optional
        By default the result's first.

    Returns
    -------
    pandas.DataFrame
        One row per candidate, in grid order: its parameters, `difference` (its score less the
        best's), `ci_low`, `ci_high` and `p_value`. The last three are NaN where the split has no
        interval. `attrs` has `method`, `metric` and `best`. See docs/intervals.md.

    Examples
    --------
    >>> import dvalid as dv
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> result = dv.sweep(Ridge(), load_diabetes(return_X_y=True), grid={"alpha": [0.01, 0.1, 100]})
    >>> (compare(result).p_value < 0.05).tolist()
    [False, False, True]
    """
    result = deciding(_checked(result), metric)
    name, scores, loss = result["metric"].item(), result["score"].to_numpy(), some_losses(result)
    best, n_scored = int(np.nanargmin(loss)), int(np.count_nonzero(~np.isnan(loss)))
    n_pairs = max(n_scored * (n_scored - 1) // 2, 1)
    with np.errstate(all="ignore"):
        method, variance, degrees = _spread(result, best)
        columns = _tested(result, scores[best], variance, degrees, n_pairs)
    index = candidate_index(result)
    table = Table(parameter_columns(result, set(_COLUMNS)) | columns, index)
    note = f"Each candidate's {name} less that of the best, candidate {index[best]}. "
    if method != NO_METHOD:
        method += f", corrected over {n_pairs:,} pair{'s' * (n_pairs > 1)} by Bonferroni's rule"
    notes = [f"{note}95% intervals and p-values: {method}."]
    table.attrs = {"method": method, "metric": name, "best": index.tolist()[best], "notes": notes}
    return table


def _checked(result: xr.Dataset) -> xr.Dataset:
    if (
        not isinstance(result, xr.Dataset)
        or "score" not in result
        or "candidate" not in result.dims
    ):
        raise InputError("The result has no candidates to compare. Pass the result of a sweep.")
    if others := [name for name in result["score"].dims if name not in ("candidate", "metric")]:
        raise InputError(
            f"The scores also vary along {others[0]!r}. Select one set of candidates, as with "
            f"result.isel({others[0]}=-1)."
        )
    return result


def _spread(result: xr.Dataset, best: int) -> tuple[str, Floats, Floats]:
    """Return the method, and the variance and degrees of freedom of each difference."""

    def paired(name: str) -> Floats:
        values = result[name].transpose("candidate", ...).to_numpy()
        return values - values[best]  # type: ignore[no-any-return]

    if "deviation" in result and result["degrees_of_freedom"].notnull().any():
        variance = (paired("deviation") ** 2).sum(axis=1)
        return _BY_PARTS, variance, result["degrees_of_freedom"].to_numpy()
    if "ci_low" in result:
        has_method = bool(result["ci_low"].notnull().any())
    else:  # It was saved before there were intervals.
        has_method = str(result.attrs.get("cv")).startswith(("KFold(", "Holdout("))
    if has_method and result.sizes.get("fold", 0) > 1:
        sizes = result["n_train"].to_numpy(), result["n_test"].to_numpy()
        spread = FoldSpread.of(paired("fold_score"), *sizes, result.attrs.get("n_rows", 0))
        return f"{CORRECTED_T}, paired", spread.variance, spread.degrees_of_freedom
    unknown = np.full(result.sizes["candidate"], np.nan)
    return NO_METHOD, unknown, unknown


def _tested(
    result: xr.Dataset, best: float, variance: Floats, degrees: Floats, n_pairs: int
) -> dict[str, Floats]:
    difference = result["score"].to_numpy() - best
    # Two routes can give one model's score with different last digits.
    size, least = np.abs(difference), _ROUNDING * abs(best)
    size = np.where(size <= least, 0, size)
    if "confusion" in result and "fold_repeat" in result.coords:
        # Counts of errors can differ alike in every fold by chance, yet they are not certain.
        n_rows = float(result["n_test"].sum()) / len(np.unique(result["fold_repeat"]))
        variance = np.where(variance <= least**2, (size * (1 - size)).clip(0) / n_rows, variance)
    error = np.sqrt(variance)
    half = -stdtrit(degrees, TAIL / n_pairs) * error
    tail = stdtr(degrees, -np.where(size == 0, 0 * error, size / error))
    p_value = np.minimum(2 * tail * n_pairs, 1)
    values = difference, difference - half, difference + half, p_value
    return dict(zip(_COLUMNS, values, strict=True))
