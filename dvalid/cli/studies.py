"""Run the study that a command asks for."""

from collections.abc import Callable
from typing import Any

from sklearn.base import clone

import dvalid as dv
from dvalid.cli.connection import connected
from dvalid.cli.loading import opened
from dvalid.cli.models import grids_of, models_of
from dvalid.cli.output import page_in, print_result, write_report
from dvalid.cli.schemes import inner_splitter, splitter_of
from dvalid.errors import DvalidError, InputError

_CLUSTER = ("scheduler", "tls_ca_file", "tls_cert", "tls_key")
_TABLE = (
    *("target", "features", "drop", "groups", "weights", "pos_label", "categories", "missing"),
    *("delimiter", "decimal", "date_order", "label_case", "header_row", "skip_rows", "ragged"),
    *("encoding", "sheet", "numbers", "missing_chunks"),
)

Grids = dict[str, dict[str, list[Any]]]


def run_study(study: Callable[..., Any], arguments: dict[str, Any]) -> None:
    """Open the data, make the models, and hand the other arguments to a study."""

    def taken(*names: str) -> dict[str, Any]:
        return {name: arguments.pop(name) for name in names if name in arguments}

    out, as_json, sources = map(arguments.pop, ("out", "as_json", "data"))
    page = None if out is None else page_in(out)
    arguments["metrics"] = list(arguments["metrics"]) or None
    if "cv" in arguments:
        seed, inner, order = (arguments[name] for name in ("random_state", "inner_cv", "order"))
        arguments["inner_cv"] = inner and inner_splitter(inner, seed, order)
        arguments["cv"] = splitter_of(arguments["cv"], seed, **taken("order", "repeats"))
    with (
        connected(**taken(*_CLUSTER)) as client,
        opened(sources, taken(*_TABLE), out, client) as data,
    ):
        models = models_of(arguments.pop("model"), data, client=client, **taken("task", "scale"))
        grids = grids_of(arguments.pop("grid"), models)
        try:
            result = study(models, grids, data, client=client, checkpoint=out, **arguments)
        except (ValueError, TypeError, ArithmeticError) as error:
            if isinstance(error, DvalidError) or not getattr(error, "__notes__", None):
                raise
            raise InputError(f"Every fit failed. {type(error).__name__}: {error}") from error
        print_result(result, as_json)
        if page:
            write_report(result, page, data)


def cross_validate(
    models: dict[str, Any], grids: Grids, data: dv.Dataset, inner_cv: Any, **options: Any
) -> Any:
    """Return the sweep of the grids, or with `inner_cv` that of a search of each."""
    if not inner_cv:
        return dv.sweep(models, data, grid=grids, **options)
    if not any(grids.values()):
        raise InputError("--inner-cv tunes a grid, and there is none. Pass --grid.")
    tuned = {
        n: _search(m, grids[n], inner_cv, options) if grids[n] else m for n, m in models.items()
    }
    return dv.sweep(tuned, data, **options)


def out_of_bag(
    models: dict[str, Any], grids: Grids, data: dv.Dataset, trees: int | None, **options: Any
) -> Any:
    """Return the out-of-bag cube of one model."""
    model, grid = _only(models, grids)
    if any(len(values) > 1 for values in grid.values()):
        raise InputError("oob takes one value in each --grid. To compare more, use cv --cv oob.")
    if "n_estimators" not in model.get_params():
        raise InputError(f"{next(iter(models))} is no forest. Leave --model out, or use cv.")
    grid |= {} if trees is None else {"n_estimators": [trees]}
    return dv.oob_error(_with(model, grid) if grid else model, data, **options)


def randomize(
    models: dict[str, Any], grids: Grids, data: dv.Dataset, inner_cv: Any, **options: Any
) -> Any:
    """Return the y-randomization of one model, which is tuned if its grid leaves a choice."""
    model, grid = _only(models, grids)
    if any(len(values) > 1 for values in grid.values()):
        return dv.y_randomization(_search(model, grid, inner_cv or 5, options), data, **options)
    return dv.y_randomization(_with(model, grid), data, **options)


def _only(models: dict[str, Any], grids: Grids) -> tuple[Any, dict[str, list[Any]]]:
    if len(models) > 1:
        raise InputError(f"This command takes one --model, not {list(models)}. Run it for each.")
    (name,) = models
    return models[name], grids[name]


def _with(model: Any, grid: dict[str, list[Any]]) -> Any:
    return clone(model).set_params(**{name: value for name, (value,) in grid.items()})


def _search(model: Any, grid: Any, cv: Any, options: dict[str, Any]) -> Any:
    return dv.Search(model, grid, cv=cv, metric=(options["metrics"] or [None])[0])
