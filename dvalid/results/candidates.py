"""How a result records its candidates' parameters, and gives them back."""

import ast
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from dvalid.arrays import Array
from dvalid.errors import InputError


@dataclass(frozen=True, slots=True)
class Candidate:
    """One model with one setting of its parameters."""

    name: str | None
    params: Mapping[str, Any]


def text(values: Any) -> Array:
    """Return text as the object array that both zarr and netCDF store as it is."""
    return np.array(list(values), object)


def labels(classes: Any) -> Array:
    """Return classes as a coordinate."""
    return np.asarray(classes) if classes.dtype.kind in "biuf" else text(map(str, classes))


def coordinates(candidates: Sequence[Candidate], routes: Sequence[str]) -> dict[str, Any]:
    """Return the coordinates along `candidate`."""
    settings = [{k: _plain(v) for k, v in candidate.params.items()} for candidate in candidates]
    columns = {"candidate": np.arange(len(candidates)), "route": text(routes)}
    if candidates[0].name is not None:
        columns["model"] = text(candidate.name for candidate in candidates)
    columns["params"] = text(
        json.dumps({k: _for_json(v) for k, v in params.items()}) for params in settings
    )
    columns["params_repr"] = text(
        json.dumps({k: repr(v) for k, v in params.items()}) for params in settings
    )
    for name in dict.fromkeys(name for params in settings for name in params):
        given = [params[name] for params in settings if name in params]
        if all(isinstance(value, Real) and not isinstance(value, bool) for value in given):
            columns[f"param_{name}"] = np.array([params.get(name, np.nan) for params in settings])
        else:
            columns[f"param_{name}"] = text(str(params.get(name, "")) for params in settings)
    return {name: ("candidate", values) for name, values in columns.items()}


def params_of(result: xr.Dataset) -> dict[str, Any]:
    """Return the parameters of a result that has been narrowed to one candidate."""
    reprs = json.loads(result["params_repr"].to_numpy().item())
    given = result.encoding.get("candidates", {}).get(result["candidate"].item())
    if given is not None and reprs == {k: repr(_plain(v)) for k, v in given.items()}:
        return {name: _plain(value) for name, value in given.items()}
    return {name: _parse(name, value) for name, value in reprs.items()}


def _parse(name: str, value: str) -> Any:
    try:
        return float(value) if value in ("inf", "-inf", "nan") else ast.literal_eval(value)
    except ValueError, SyntaxError:
        raise InputError(
            f"The best {name!r} is {value}, an object of which a saved result keeps only the "
            "description. Build it yourself, or call best_params before saving."
        ) from None


def _plain(value: Any) -> Any:
    """NumPy's scalars as Python's, within containers too."""
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    if type(value) is dict:
        return {_plain(key): _plain(item) for key, item in value.items()}
    return value.item() if isinstance(value, np.generic) else value


def _for_json(value: Any) -> Any:
    try:
        json.dumps(value, allow_nan=False)
    except TypeError, ValueError:
        return repr(value)
    return value
