"""Fit an estimator so that weights and groups reach every part of it that takes them."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Self

import sklearn
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from dvalid.block import Block
from dvalid.engine.sharing import one_at_a_time
from dvalid.errors import InputError
from dvalid.routes.models import parts
from dvalid.splits.foreign import takes_groups

_FIELDS = {"sample_weight": "weights", "groups": "groups"}


@dataclass(frozen=True)
class Fitter:
    """An unfitted model, and how to call its `fit`."""

    model: Any
    arguments: dict[str, str]  # From each keyword to the field of a block.
    routed: bool  # Whether it takes scikit-learn's metadata routing to deliver them.
    exclusive: bool

    @classmethod
    def of(cls, model: Any, fields: Any) -> Self:
        """Work out the call for a dataset with these fields. The model must be a private copy."""
        members = parts(model)
        if "weights" in fields and not _takes(_predictor(model), "sample_weight"):
            raise InputError(
                f"The data has weights, and the fit of {type(_predictor(model)).__name__} takes no "
                "sample_weight. Choose another model, or leave the weights out of the dataset."
            )
        wanted = [
            name
            for name, field in _FIELDS.items()
            if field in fields and any(_takes(member, name) for member in members)
        ]
        keywords = {name: _keywords(model, name) for name in wanted}
        enabled = sklearn.get_config()["enable_metadata_routing"]
        routed = None in keywords.values() or (enabled and isinstance(model, Pipeline))
        if routed or enabled:
            _request(members, wanted)
        if routed:
            keywords = {name: [name] for name in wanted}
        arguments = {keyword: _FIELDS[name] for name in wanted for keyword in keywords[name] or ()}
        return cls(model, arguments, routed, any(map(_shares_generator, members)))

    def fit(self, model: Any, rows: Block) -> None:
        """Fit the model, or a clone of it."""
        with ExitStack() as stack:
            if self.routed:
                stack.enter_context(sklearn.config_context(enable_metadata_routing=True))
            if self.exclusive:
                stack.enter_context(one_at_a_time)
            model.fit(rows.X, rows.y, **{k: getattr(rows, f) for k, f in self.arguments.items()})


def _takes(part: Any, name: str) -> bool:
    if hasattr(part, "fit"):
        return bool(has_fit_parameter(part, name))
    return name == "groups" and takes_groups(part)


def _predictor(model: Any) -> Any:
    """The innermost estimator that the weights must reach."""
    if isinstance(model, Pipeline):
        return _predictor(model.steps[-1][1])
    if isinstance(model, TransformedTargetRegressor) and model.regressor is not None:
        return _predictor(model.regressor)
    if getattr(model, "estimator", None) is not None and not _takes(model, "sample_weight"):
        return _predictor(model.estimator)
    members = getattr(model, "estimators", None) or ()
    inner = [_predictor(member) for _, member in members if member != "drop"]
    return min(inner, key=lambda member: _takes(member, "sample_weight"), default=model)


def _keywords(model: Any, name: str) -> list[str] | None:
    """The keywords that reach all who take an argument; None if only routing reaches them."""
    if not hasattr(model, "get_params"):
        return []
    if _takes(model, name):
        return [name]
    if isinstance(model, Pipeline):
        inner = {step: _keywords(estimator, name) for step, estimator in model.steps}
        if None in inner.values():
            return None
        return [f"{step}__{keyword}" for step, own in inner.items() for keyword in own or ()]
    return None if any(_takes(part, name) for part in parts(model)) else []


def _request(members: list[Any], names: list[str]) -> None:
    """Ask for the arguments on behalf of each member whose owner has not said yes or no."""
    with sklearn.config_context(enable_metadata_routing=True):
        for member in members:
            scoring = getattr(member, "scoring", None)
            if "sample_weight" in names and isinstance(scoring, str) and scoring != "loss":
                member.scoring = get_scorer(scoring).set_score_request(sample_weight=True)
            for method in ("fit", "score"):
                if setter := getattr(member, f"set_{method}_request", None):
                    setter(**dict.fromkeys(_undecided(member, method, names), True))


def _undecided(member: Any, method: str, names: list[str]) -> list[str]:
    routing = member.get_metadata_routing()
    if hasattr(routing, "route_params"):  # A router lists its own requests among its parts'.
        routing = dict(iter(routing)).get("$self_request")
        routing = routing and routing.router
    requests = getattr(routing, method).requests if routing else {}
    return [name for name in names if name in requests and requests[name] is None]


def _shares_generator(part: Any) -> bool:
    """Whether it fits through liblinear or libsvm, and draws random numbers there."""
    if getattr(part, "solver", None) == "liblinear":
        return True
    return any(kind.__module__.startswith("sklearn.svm.") for kind in type(part).__mro__)
