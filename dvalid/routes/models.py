"""Check users' estimators, and make their fits repeatable."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state, get_tags

from dvalid.errors import InputError, whole_number

AT_ONCE = 1024
"""How many candidates' models are held at a time."""

TRUSTED = {"builtins", "dvalid", "numpy", "pandas", "scipy", "sklearn"}
"""The packages whose code may be fitted in the user's own process."""

_PARAMETER_NAMES: WeakKeyDictionary[type, tuple[str, ...]] = WeakKeyDictionary()


class Picked(Mapping[int, Any]):
    """Some models by their numbers. It holds none of them, so those of a large grid stay unmade."""

    def __init__(self, models: Sequence[Any] | Mapping[int, Any], numbers: Iterable[int] = ()):
        self._models, self._numbers = models, dict.fromkeys(numbers)

    def add(self, number: int) -> None:
        """Pick one more."""
        self._numbers[number] = None

    def __getitem__(self, number: int) -> Any:
        if number not in self._numbers:
            raise KeyError(number)
        return self._models[number]

    def __contains__(self, number: object) -> bool:
        return number in self._numbers

    def __iter__(self) -> Iterator[int]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)


def in_portions(models: Mapping[int, Any]) -> Iterator[dict[int, Any]]:
    """Yield numbered models, as many as may be held at a time."""
    numbered = iter(models.items())
    while portion := dict(islice(numbered, AT_ONCE)):
        yield portion


def is_untrusted(model: Any) -> bool:
    """Return whether a model runs any code but scikit-learn's and dvalid's."""
    modules = {getattr(own, "__module__", None) or type(own).__module__ for own in contents(model)}
    return any(module.partition(".")[0] not in TRUSTED for module in modules)


def classifies(model: Any) -> bool:
    """Return whether a model is a classifier, refusing one that is not a regressor either."""
    _check_estimator(model)
    name, tags = type(model).__name__, get_tags(model)
    if tags.estimator_type not in ("classifier", "regressor"):
        raise InputError(
            f"{name} is neither a classifier nor a regressor. Pass one that is; a class of your "
            "own says so by inheriting ClassifierMixin or RegressorMixin, before BaseEstimator."
        )
    if tags.input_tags.pairwise:
        raise InputError(
            f"{name} takes a precomputed kernel or distance matrix, whose columns are rows too and "
            "would leak across a split. Pass features, and let the model compute it."
        )
    return bool(tags.estimator_type == "classifier")


def _check_estimator(model: Any) -> None:
    name = model.__name__ if isinstance(model, type) else type(model).__name__
    if isinstance(model, type):
        raise InputError(f"The model is the class {name}. Pass an instance, such as {name}().")
    if not all(hasattr(model, method) for method in ("fit", "get_params", "__sklearn_tags__")):
        raise InputError(f"The model is a {name}. Pass a scikit-learn estimator or pipeline.")


def definite_seed(random_state: Any) -> int:
    """Return an estimator's `random_state` as a number, drawing one from None or a generator."""
    if random_state is None or hasattr(random_state, "randint"):
        return int(check_random_state(random_state).randint(2**31 - 1))
    return whole_number("random_state", random_state, least=0)


def configured(model: Any, params: Mapping[str, Any], seed: int) -> Any:
    """Return an unfitted copy with the given parameters, and a seed wherever there was none."""
    _check_estimator(model)
    try:
        model = clone(model)
        if params:
            model.set_params(**clone(dict(params), safe=False))
    except (TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise InputError(
            f"{type(model).__name__} cannot be set up with {dict(params)}: {error} Pass an "
            "estimator that scikit-learn can clone, and the names that its get_params() lists."
        ) from error
    return seeded(model, seed)


def seeded(model: Any, seed: int) -> Any:
    """Return a model or a splitter, having put a seed wherever it had none."""
    seen: Counter[type] = Counter()
    for part in parts(model):
        if getattr(part, "random_state", 0) is None and _is_random(part):
            # Two members of one class must not draw alike.
            part.random_state = (int(seed) + seen[type(part)]) % 2**32
            seen[type(part)] += 1
    return model


def contents(value: Any) -> Iterator[Any]:
    """Yield a model and every value within it, a search's grid included, but nothing frozen."""
    if isinstance(value, type | FrozenEstimator):
        return
    yield value
    inner = own_params(value) if hasattr(value, "get_params") else value
    inner = list(inner.values()) if isinstance(inner, dict) else inner
    for item in inner if isinstance(inner, list | tuple) else ():
        if isinstance(item, str | int | float | None):
            yield item
        else:
            yield from contents(item)


def own_params(model: Any) -> dict[str, Any]:
    """Return `get_params(deep=False)`, without reading a class's signature again at each call."""
    kind = type(model)
    if getattr(kind, "get_params", None) is not BaseEstimator.get_params:
        return dict(model.get_params(deep=False))
    if kind not in _PARAMETER_NAMES:
        _PARAMETER_NAMES[kind] = tuple(model.get_params(deep=False))
    return {name: getattr(model, name) for name in _PARAMETER_NAMES[kind]}


def parts(model: Any) -> list[Any]:
    """Return a model and each estimator or splitter within it."""
    return [v for v in contents(model) if hasattr(v, "fit") or hasattr(v, "get_n_splits")]


def _is_random(part: Any) -> bool:
    return hasattr(part, "fit") or getattr(part, "shuffle", True)


def cap_jobs(model: Any, cores: int) -> None:
    """Keep a model's own parallelism within the cores of one task."""
    for part in parts(model):
        n_jobs = getattr(part, "n_jobs", 1)
        # Outside scikit-learn, None usually stands for all cores.
        asks_all = n_jobs is None and not type(part).__module__.startswith("sklearn.")
        if asks_all or (isinstance(n_jobs, int) and not 0 < n_jobs <= cores):
            part.n_jobs = cores
