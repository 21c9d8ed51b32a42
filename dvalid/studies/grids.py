"""Turn `model=` and `grid=` arguments into candidates."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from sklearn.model_selection import ParameterGrid

from dvalid.errors import InputError
from dvalid.results.candidates import Candidate
from dvalid.routes.models import classifies, configured


@dataclass(frozen=True)
class Field:
    """The candidates of a study, in grid order, each with its own seeded copy of the model."""

    candidates: list[Candidate]
    models: list[Any]
    classifies: bool

    @classmethod
    def of(cls, model: Any, grid: Any, seed: int) -> Self:
        """Check the arguments, before any data is read."""
        pairs = _expand(model, grid)
        models = [configured(base, candidate.params, seed) for base, candidate in pairs]
        kinds = set(map(classifies, models))
        if len(kinds) > 1:
            raise InputError(
                "The candidates mix classifiers and regressors. Sweep each kind apart."
            )
        return cls([candidate for _, candidate in pairs], models, kinds.pop())


def _expand(model: Any, grid: Any) -> list[tuple[Any, Candidate]]:
    """Return each candidate, in grid order, beside the model that it is a setting of."""
    if not isinstance(model, Mapping):
        return [(model, Candidate(None, params)) for params in _settings(grid)]
    if not model:
        raise InputError("The dict of models is empty. Pass one or more.")
    grids = {} if grid is None else grid
    if not isinstance(grids, Mapping) or not all(name in model for name in grids):
        raise InputError(
            f"With named models, grid must be a dict of grids under the names {list(model)}, "
            f"and it is {grid!r}. Pass it as {{name: {{parameter: values}}}}."
        )
    return [
        (own, Candidate(str(name), params))
        for name, own in model.items()
        for params in _settings(grids.get(name))
    ]


def _settings(grid: Any) -> list[Mapping[str, Any]]:
    if grid is None or isinstance(grid, Mapping):
        try:
            return list(ParameterGrid(dict(grid or {})))
        except (TypeError, ValueError) as error:
            raise InputError(f"The grid is not a dict of lists. {error}") from None
    settings = list(grid) if isinstance(grid, Iterable) else []
    if not settings or not all(isinstance(params, Mapping) for params in settings):
        raise InputError(
            f"grid={grid!r} gives no parameters. Pass a dict of lists, or a list of dicts."
        )
    return settings
