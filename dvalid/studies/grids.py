"""Turn `model=` and `grid=` arguments into candidates."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.model_selection import ParameterGrid

from dvalid.errors import InputError
from dvalid.results.candidates import Candidate
from dvalid.routes.models import AT_ONCE, classifies, configured, own_params

_PLAIN = (str, Number, type(None))


@dataclass(frozen=True)
class Field:
    """The candidates of a study, in grid order, each with its own seeded copy of the model."""

    candidates: list[Candidate]
    models: Sequence[Any]  # Those of a large grid are made anew each time that they are read.
    classifies: bool

    @classmethod
    def of(cls, model: Any, grid: Any, seed: int) -> Self:
        """Check the arguments, before any data is read."""
        candidates = _expand(model, grid)
        named = model.items() if isinstance(model, Mapping) else ()
        bases: dict[str | None, Any] = {str(name): own for name, own in named}
        models: Sequence[Any] = _Models(bases or {None: model}, candidates, seed)
        models = list(models) if len(models) <= AT_ONCE else models
        kinds = set(map(classifies, models))
        if len(kinds) > 1:
            raise InputError(
                "The candidates mix classifiers and regressors. Sweep each kind apart."
            )
        return cls(candidates, models, kinds.pop())


class _Models(Sequence[Any]):
    """The model of each candidate, made on demand."""

    def __init__(self, bases: Mapping[Any, Any], candidates: list[Candidate], seed: int) -> None:
        self._bases, self._candidates, self._seed = bases, candidates, seed
        self._flat = {name: _flat(base, seed) for name, base in bases.items()}

    def __len__(self) -> int:
        return len(self._candidates)

    def __iter__(self) -> Iterator[Any]:
        return map(self._make, self._candidates)

    def __getitem__(self, index: Any) -> Any:
        found = self._candidates[index]
        return list(map(self._make, found)) if isinstance(found, list) else self._make(found)

    def _make(self, candidate: Candidate) -> Any:
        flat, params = self._flat[candidate.name], candidate.params
        if flat is None or "random_state" in params or not _are_plain(params, flat):
            return configured(self._bases[candidate.name], params, self._seed)
        model = copy.copy(flat)  # Cloning takes twenty times as long.
        vars(model).update(params)
        return model


def _flat(base: Any, seed: int) -> Any:
    """Return a seeded copy of a scikit-learn model that is no more than some plain values."""
    kind = type(base)
    if not kind.__module__.startswith("sklearn.") or not isinstance(base, BaseEstimator):
        return None
    if kind.set_params is not BaseEstimator.set_params:
        return None
    model = configured(base, {}, seed)
    return (
        model
        if vars(model).keys() == own_params(model).keys() and _are_plain(vars(model), model)
        else None
    )


def _are_plain(params: Mapping[str, Any], model: Any) -> bool:
    return all(name in vars(model) and isinstance(own, _PLAIN) for name, own in params.items())


def _expand(model: Any, grid: Any) -> list[Candidate]:
    """Return the candidates, in grid order."""
    if not isinstance(model, Mapping):
        return [Candidate(None, params) for params in _settings(grid)]
    if not model:
        raise InputError("The dict of models is empty. Pass one or more.")
    if len(set(map(str, model))) < len(model):
        raise InputError(f"Two of the models' names {list(model)} read alike. Rename one.")
    grids = {} if grid is None else grid
    if not isinstance(grids, Mapping) or not all(name in model for name in grids):
        raise InputError(
            f"With named models, grid must be a dict of grids under the names {list(model)}, "
            f"and it is {grid!r}. Pass it as {{name: {{parameter: values}}}}."
        )
    return [Candidate(str(name), params) for name in model for params in _settings(grids.get(name))]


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
