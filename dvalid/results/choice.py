"""Choose among a sweep's candidates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from dvalid.arrays import Floats
from dvalid.errors import InputError, one_of
from dvalid.results.candidates import params_of

_TIED = 2e-15  # Relative: what a few roundings do.


@dataclass(frozen=True)
class Rule:
    """How to choose: the best, or the simplest within one standard error of it."""

    simpler: tuple[str, str] | None

    @classmethod
    def of(cls, rule: str, simpler: Any) -> Self:
        """Check the arguments `rule` and `simpler`."""
        one_of("rule", rule, "best", "one_se")
        if (simpler is None) != (rule == "best"):
            raise InputError(
                f"rule={rule!r} does not go with simpler={simpler!r}. Pass neither, or both, as in "
                "rule='one_se', simpler=('alpha', 'high')."
            )
        if simpler is None:
            return cls(None)
        if not isinstance(simpler, tuple | list) or len(simpler) != 2:
            raise InputError(
                f"simpler={simpler!r} is not allowed. Pass one of the grid's numeric parameters, "
                "and 'high' or 'low'."
            )
        one_of("simpler[1]", simpler[1], "high", "low")
        return cls((simpler[0], simpler[1]))

    def check(self, params: Mapping[Any, Any], n_folds: int) -> None:
        """Refuse `param_<name>` columns, or a number of scored folds, that it cannot work with."""
        if self.simpler is None:
            return
        numeric = [
            str(name).removeprefix("param_")
            for name, values in params.items()
            if str(name).startswith("param_") and values.dtype.kind in "iuf"
        ]
        if self.simpler[0] not in numeric:
            raise InputError(
                f"simpler={self.simpler!r} is not allowed. Pass one of the grid's numeric "
                f"parameters, {numeric}, and 'high' or 'low'."
            )
        if n_folds < 2:
            raise InputError("rule='one_se' needs the scores of two or more folds. Use cv=KFold().")

    def choose(
        self, loss: Floats, fold_scores: Floats, n_repeats: int, params: Mapping[Any, Any]
    ) -> int:
        """Return a candidate's number, given some loss that is not NaN and (candidate, fold)."""
        best = int(np.nanargmin(loss))
        if self.simpler is None:
            return best
        scores = fold_scores[best][~np.isnan(fold_scores[best])]
        self.check(params, len(scores))
        is_within = loss <= loss[best] + scores.std(ddof=1) / np.sqrt(len(scores) / n_repeats)
        name, end = self.simpler
        complexity = np.asarray(params[f"param_{name}"]) * (-1.0 if end == "high" else 1.0)
        return int(np.lexsort((loss, complexity, ~is_within))[0])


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
    chooser = Rule.of(rule, simpler)
    if not isinstance(result, xr.Dataset) or "candidate" not in result.dims:
        raise InputError("The result has no candidates to choose from. Pass the result of a sweep.")
    result = deciding(result, metric)
    if result["score"].ndim > 1:
        raise InputError(
            f"The scores have the dimensions {result['score'].dims}. Select one set of candidates."
        )
    loss = some_losses(result)
    by_fold, n_repeats = np.empty((len(loss), 0)), 1
    if "fold" in result.dims and "fold_score" in result:
        by_fold = result["fold_score"].transpose("candidate", "fold").to_numpy()
        n_repeats = len(np.unique(result["fold_repeat"]))
    best = chooser.choose(loss, by_fold, n_repeats, result.coords)
    return params_of(result.isel(candidate=best))


def deciding(result: xr.Dataset, metric: str | None) -> xr.Dataset:
    """Return a result narrowed to the named metric, or to its first."""
    names = np.atleast_1d(result["metric"]).tolist()
    one_of("metric", names[0] if metric is None else metric, *names)
    return result.sel(metric=metric or names[0]) if "metric" in result.dims else result


def losses(result: xr.Dataset) -> Floats:
    """Return the scores of one metric, signed so that lower is better."""
    return as_losses(np.atleast_1d(result["score"]), bool(result["greater_is_better"]))


def some_losses(result: xr.Dataset) -> Floats:
    """Return `losses`, refusing a result in which no candidate has one."""
    if np.isnan(loss := losses(result)).all():
        raise InputError(
            f"No candidate has a value for {result['metric'].item()!r}. See the result's "
            "`failure`, or pass another metric."
        )
    return loss


def as_losses(scores: Floats, greater_is_better: bool) -> Floats:
    """Return scores signed so that lower is better, and equal where only rounding parts them.

    The same number of errors, spread otherwise over the repeats, has another last digit.
    """
    loss = scores.ravel() * (-1.0 if greater_is_better else 1.0)
    rising = loss[order := np.argsort(loss)]
    is_new = np.ones(len(loss), bool)
    is_new[1:] = ~np.isclose(rising[1:], rising[:-1], rtol=_TIED, atol=0)
    loss[order] = rising[is_new][np.cumsum(is_new) - 1]
    return loss.reshape(scores.shape)
