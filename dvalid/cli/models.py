"""Turn `--model` and `--grid` into estimators and their grids."""

import ast
import pkgutil
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import cloudpickle
from sklearn.pipeline import Pipeline

import dvalid as dv
from dvalid.errors import InputError
from dvalid.routes.models import classifies

_MOST_VALUES = 10**6
_WORDS = {"none": None, "true": True, "false": False, "inf": float("inf")}


def models_of(names: Sequence[str], data: dv.Dataset, **options: Any) -> dict[str, Any]:
    """Return the models by name, in the order given."""
    models = {name: _imported(name) for name in names if ":" in name}
    if models and not options["task"]:
        options["task"] = "classes" if classifies(next(iter(models.values()))) else "regression"
    if presets := [name for name in names if ":" not in name]:
        models |= dv.named_models(presets, data, **options)
    task = "classes" if classifies(models[names[0]]) else "regression"
    click.echo(f"The target is taken for {task}.", err=True)
    return {name: models[name] for name in names}


def _imported(name: str) -> Any:
    """Return an estimator, given it, its class, or a function that makes it."""
    if "" not in sys.path:
        sys.path.insert(0, "")
    try:
        found = pkgutil.resolve_name(name)
        model = found() if isinstance(found, type) or not hasattr(found, "fit") else found
    except Exception as error:
        raise InputError(
            f"--model {name} gives no estimator ({type(error).__name__}: {error}). Pass "
            "module:object, where the object is an estimator, or makes one without arguments."
        ) from None
    module = sys.modules[name.partition(":")[0]]
    if Path(getattr(module, "__file__", None) or "/").resolve().parent == Path.cwd():
        cloudpickle.register_pickle_by_value(module)  # A cluster's workers lack this file.
    return model


def grids_of(settings: Sequence[str], models: Mapping[str, Any]) -> dict[str, dict[str, list[Any]]]:
    """Give each NAME=VALUES to the models that have such a parameter."""
    grids: dict[str, dict[str, list[Any]]] = {name: {} for name in models}
    for setting in settings:
        key, _, values = setting.partition("=")
        owner, _, parameter = key.strip().rpartition(".")
        if not values.strip():
            raise InputError(f"--grid {setting} gives no values. Pass it as alpha=0.1,1,10.")
        paths = {name: _path(m, parameter) for name, m in models.items() if owner in ("", name)}
        if not any(paths.values()):
            known = {name: sorted(_last(m).get_params(deep=False)) for name, m in models.items()}
            raise InputError(f"--grid {key} is no parameter of these models. They have {known}.")
        for name, path in paths.items():
            if path:
                grids[name][path] = [*grids[name].get(path, ()), *_values(values)]
    return grids


def _last(model: Any) -> Any:
    return model[-1] if isinstance(model, Pipeline) else model


def _path(model: Any, parameter: str) -> str | None:
    """Return a parameter's full name: within a pipeline, the last step's needs no prefix."""
    if isinstance(model, Pipeline) and parameter in model[-1].get_params():
        return f"{model.steps[-1][0]}__{parameter}"
    return parameter if parameter in model.get_params() else None


def _values(text: str) -> list[Any]:
    items = re.split(r",(?![^(\[{]*[)\]}])", text)  # Not within a tuple, a list or a dict.
    return [value for item in items for value in _item(item.strip())]


def _item(text: str) -> Sequence[Any]:
    if ends := re.fullmatch(r"(-?\d+)\.\.(-?\d+)", text):
        if 0 <= int(ends[2]) - int(ends[1]) < _MOST_VALUES:
            return range(int(ends[1]), int(ends[2]) + 1)
    elif text and ".." not in text:
        try:
            return [_WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)]
        except ValueError, SyntaxError, TypeError:
            return [text]
    raise InputError(
        f"The value {text!r} in --grid is not allowed. Pass a number, a word, or a rising range of "
        f"at most {_MOST_VALUES:,} whole numbers, such as 1..20."
    )
