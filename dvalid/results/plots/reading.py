"""Read any result alike, whether it is fresh, sliced or lazily opened from a file."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from dask.base import is_dask_collection

from dvalid.arrays import Array, Floats, Ints
from dvalid.errors import InputError
from dvalid.results.choice import deciding, losses

BLOCK_VALUES = 2**19
_KNOWN = {"score", "fold_score", "oob_error", "importance", "confusion", "prediction"}


class NothingToDrawError(InputError):
    """The result has the variables that a plot needs, but no values in them."""


def opened(result: Any) -> xr.Dataset:
    """Return a result as a Dataset, with all in memory but what grows with rows or classes."""
    if isinstance(result, xr.DataArray):
        name = "oob_error" if "coverage" in result.coords else result.name
        result = result.to_dataset(name=name or "values")
    if not isinstance(result, xr.Dataset) or not _KNOWN & set(result.data_vars):
        raise InputError(
            f"This {type(result).__name__} is not a result. Pass what a study such as sweep, "
            "cross_validate or oob_error returned."
        )
    if empty := [name for name, size in result.sizes.items() if not size]:
        raise InputError(f"The result has nothing along {empty[0]!r}. Select at least one.")
    has_scores = {"score", "fold_score", "oob_error"} & set(result.data_vars)
    if has_scores and not {"metric", "greater_is_better"} <= set(result.coords):
        raise InputError("The result no longer names its metric. Select it without drop=True.")
    for name in {"oob_error", "score"} & set(result.data_vars):  # A saved cube keeps them there.
        result = result.assign_attrs(result[name].attrs | result.attrs)
    large = {"row", "actual", "feature"}
    small = [name for name, values in result.variables.items() if not large & set(values.dims)]
    whole: xr.Dataset = result.merge(loaded(result[small]), overwrite_vars=small, compat="override")
    return whole


def loaded(values: Any) -> Any:
    """Compute here: a cluster may be attached whose workers cannot see the result's file."""
    return values.compute(scheduler="synchronous") if is_dask_collection(values) else values


def table(result: xr.Dataset, name: str, *dimensions: str) -> Array:
    """Return a variable with just these dimensions; one that the result lacks has the length 1.

    A variable that the result lacks, such as an interval, is all NaN.
    """
    variable = result[name].variable if name in result else xr.Variable((), np.nan)
    sizes = {dimension: result.sizes.get(dimension, 1) for dimension in dimensions}
    if others := [dimension for dimension in variable.dims if dimension not in sizes]:
        raise InputError(
            f"The result's {name!r} also runs along {others[0]!r}. Select one, as in "
            f"result.isel({others[0]}=-1)."
        )
    return np.asarray(loaded(variable).set_dims(sizes))


def at_full_size(result: xr.Dataset) -> xr.Dataset:
    """Return a learning curve at its largest training size, and any other result as it is."""
    if "train_size" not in result.dims:
        return result
    return result.isel(train_size=int(result["train_size"].to_numpy().argmax()))


def ranking(result: xr.Dataset, metric: str | None) -> Ints:
    """Return the candidates' positions: the best first, and those with no score last."""
    if "score" not in result:
        return np.arange(result.sizes.get("candidate", 1))
    scores = at_full_size(deciding(result, metric))
    table(scores, "score", "candidate")  # Refuses any further dimension.
    return np.argsort(losses(scores), kind="stable")


def one_candidate(result: xr.Dataset, candidate: Any, metric: str | None) -> tuple[xr.Dataset, str]:
    """Return the result of the best candidate, or of the one asked for, and a note of which."""
    order = ranking(result, metric)
    n_candidates = len(order)
    if candidate is not None:
        column = "model" if isinstance(candidate, str) else "candidate"
        matches = np.isscalar(candidate) and table(result, column, "candidate") == candidate
        if not np.any(matches):
            raise InputError(
                f"candidate={candidate!r} is not in the result. Pass a value of its coordinate "
                "`candidate`, or of `model`."
            )
        order = order[np.asarray(matches)[order]]
    own = result.isel(candidate=order[0], missing_dims="ignore")
    if n_candidates == 1:
        return own, ""
    (name,) = names(result, order[:1])
    scores = at_full_size(deciding(result, metric))["score"] if "score" in result else None
    n_rivals = 0 if scores is None else int(scores[order].count())
    return own, f"Best of {n_rivals:,}: {name}" if n_rivals > 1 else name


def varying(result: xr.Dataset) -> list[str]:
    """Return the parameters that differ among the candidates."""
    return [
        name.removeprefix("param_")
        for name in sorted(map(str, result.coords))
        if name.startswith("param_") and len(pd.unique(table(result, name, "candidate"))) > 1
    ]


def names(result: xr.Dataset, positions: Iterable[int], without: str = "") -> list[str]:
    """Return what tells some candidates from the rest: the model, and the parameters that vary."""
    parameters = varying(result)
    ends = [name.rpartition("__")[2] for name in parameters]
    short = dict(zip(parameters, ends if len(set(ends)) == len(ends) else parameters, strict=True))
    short.pop(without, None)
    models, numbers, settings = (
        table(result, name, "candidate") for name in ("model", "candidate", "params")
    )

    def name(position: int) -> str:
        params = json.loads(settings[position]) if "params" in result else {}
        parts = [str(models[position])] if "model" in result else []
        parts += [f"{short[key]}={_setting(params[key])}" for key in short if key in params]
        if parts or len(numbers) > 1:
            return ", ".join(parts) or f"candidate {numbers[position]}"
        return str(result.attrs.get("estimator", "model"))

    return list(map(name, positions))


def _setting(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def metric_name(result: xr.Dataset) -> str:
    """Return the name of the one metric that a result has been narrowed to."""
    return str(result["metric"].item())


def scored_rows(result: xr.Dataset) -> str:
    """Return what to call the rows that were scored. Not every scheme holds them out."""
    scheme = str(result.attrs.get("cv", ""))
    if scheme.startswith("Resubstitution"):
        return "Inside test"
    return "Validation" if scheme or "n_test" in result else "Test"


def numbers(result: xr.Dataset, name: str, *dimensions: str) -> Floats:
    """Return `table` with NaN for infinities, which no axis can hold."""
    values = table(result, name, *dimensions).astype(float)
    return np.where(np.isfinite(values), values, np.nan)


def row_blocks(result: xr.Dataset, *wanted: str) -> Iterator[xr.Dataset]:
    """Yield some per-row variables of one candidate, a bounded number of values at a time."""
    rows = result[[name for name in wanted if name in result]].reset_coords(drop=True)
    rows = rows.drop_vars("row", errors="ignore")
    n_rows = rows.sizes.get("row", 1)
    step = max(1, BLOCK_VALUES * n_rows // max(values.size for values in rows.values()))
    for start in range(0, n_rows, step):
        yield loaded(rows.isel(row=slice(start, start + step), missing_dims="ignore"))


def unscored(result: xr.Dataset, lacking: str) -> InputError:
    """Return the refusal for a candidate that lacks something, with its failure if it has one."""
    failures = np.ravel(result["failure"]) if "failure" in result else ()
    cause = next((f" ({text})" for text in failures if text), "")
    return NothingToDrawError(f"The candidate has no {lacking}{cause}. Pass another candidate=.")
