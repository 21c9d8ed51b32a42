"""Fit an estimator so that weights and groups reach every part of it that takes them."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Self

import sklearn
from sklearn.base import is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline

from dvalid.block import Block
from dvalid.engine.sharing import one_at_a_time
from dvalid.errors import InputError
from dvalid.routes.models import contents, parts
from dvalid.routes.problem import Problem
from dvalid.routes.refit.inner import ask_for_groups, listed_folds, seed_encoders
from dvalid.signatures import fit_takes
from dvalid.splits.folds import Split
from dvalid.splits.foreign import takes_groups

_FIELDS = {"sample_weight": "weights", "groups": "groups"}


@dataclass(frozen=True)
class Fitter:
    """An unfitted model, and how to call its `fit`."""

    model: Any
    arguments: dict[str, str]  # From each keyword to the field of a block.
    routed: bool  # Whether it takes scikit-learn's metadata routing to deliver them.
    exclusive: bool
    stratifies: bool  # Its inner folds, where there are groups.
    seed: int  # Of those folds.

    @classmethod
    def on(cls, model: Any, problem: Problem, split: Split | None = None) -> Self:
        """Work out the call for a problem's rows, or for the training rows of its folds."""
        copies = ["groups"] if split and split.has_copies else []
        return cls.of(model, [*problem.source.columns, *copies], problem.seed)

    @classmethod
    def of(cls, model: Any, fields: Any, seed: int = 0) -> Self:
        """Work out the call for a dataset with these fields. The model must be a private copy."""
        if "groups" in fields:
            ask_for_groups(model, seed)
        else:
            seed_encoders(model, seed)
        members = parts(model)
        if "weights" in fields:
            _check_takes_weights(model)
        wanted = [
            name
            for name, field in _FIELDS.items()
            if field in fields and any(_takes(member, name) for member in members)
        ]
        keywords = {name: _keywords(model, name) for name in wanted}
        enabled = sklearn.get_config()["enable_metadata_routing"]
        routed = None in keywords.values() or (enabled and isinstance(model, Pipeline))
        if wanted and (routed or enabled):
            _request(members, wanted)
        if routed:
            keywords = {name: [name] for name in wanted}
        arguments = {keyword: _FIELDS[name] for name in wanted for keyword in keywords[name] or ()}
        exclusive = any(map(_shares_generator, contents(model)))
        stratifies = "groups" in fields and is_classifier(model)
        return cls(model, arguments, routed, exclusive, stratifies, seed)

    def fit(self, model: Any, rows: Block, method: str = "fit") -> Any:
        """Fit a clone of the model, and return what the method does."""
        with ExitStack() as stack:
            if self.routed:
                stack.enter_context(sklearn.config_context(enable_metadata_routing=True))
            if self.exclusive:
                stack.enter_context(one_at_a_time)
            if rows.groups is not None:
                stack.enter_context(listed_folds(model, rows, self.stratifies, self.seed))
            arguments = {keyword: getattr(rows, field) for keyword, field in self.arguments.items()}
            return getattr(model, method)(rows.X, rows.y, **arguments)

    def head(self, n_steps: int) -> Self:
        """Return the fitter of a pipeline's first steps, which are fitted as within the whole."""
        steps = self.model.steps
        return self._of_steps([*steps[:n_steps], (steps[-1][0], "passthrough")], steps[:n_steps])

    def tail(self, n_steps: int) -> Self:
        """Return the fitter of the steps after those."""
        return self._of_steps(self.model.steps[n_steps:], self.model.steps[n_steps:])

    def _of_steps(self, steps: list[Any], receivers: list[Any]) -> Self:
        model = Pipeline(steps)
        if self.routed and self.arguments:
            with sklearn.config_context(enable_metadata_routing=True):
                taken = model.get_metadata_routing().consumes("fit", list(self.arguments))
        else:
            names = tuple(f"{name}__" for name, _ in receivers)
            taken = {keyword for keyword in self.arguments if keyword.startswith(names)}
        arguments = {keyword: self.arguments[keyword] for keyword in taken}
        exclusive = self.exclusive and any(map(_shares_generator, contents(model)))
        return replace(self, model=model, arguments=arguments, exclusive=exclusive)


def _takes(part: Any, name: str) -> bool:
    if hasattr(part, "fit"):
        return fit_takes(part, name)
    return name == "groups" and takes_groups(part)


def _check_takes_weights(model: Any) -> None:
    for predictor in _predictors(model):
        if not _takes(predictor, "sample_weight"):
            raise InputError(
                f"The data has weights, and the fit of {type(predictor).__name__} takes no "
                "sample_weight. Choose another model, or leave the weights out of the dataset."
            )


def _predictors(model: Any) -> list[Any]:
    """The innermost estimators that the weights must reach."""
    if isinstance(model, FrozenEstimator):
        return []
    if isinstance(model, Pipeline):
        return _predictors(model.steps[-1][1])
    if isinstance(model, TransformedTargetRegressor) and model.regressor is not None:
        return _predictors(model.regressor)
    if getattr(model, "estimator", None) is not None and not _takes(model, "sample_weight"):
        return _predictors(model.estimator)
    members = [member for _, member in getattr(model, "estimators", None) or () if member != "drop"]
    return [inner for member in members for inner in _predictors(member)] if members else [model]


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
            if "sample_weight" in names and (scoring := _scoring(member)) not in (None, "loss"):
                member.scoring = _weighted(scoring)
            for method in ("fit", "score"):
                if setter := getattr(member, f"set_{method}_request", None):
                    setter(**dict.fromkeys(_undecided(member, method, names), True))


def _scoring(member: Any) -> Any:
    if isinstance(member, RFECV) and member.scoring is None:  # Its default asks for no weights.
        return "accuracy" if is_classifier(member.estimator) else "r2"
    return getattr(member, "scoring", None)


def _weighted(scoring: Any) -> Any:
    """Return a `scoring` parameter as scorers that ask for the weights."""
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, dict):
        return {name: _weighted(scorer) for name, scorer in scoring.items()}
    scorer = get_scorer(scoring)
    if hasattr(scorer, "set_score_request") and _undecided(scorer, "score", ["sample_weight"]):
        return scorer.set_score_request(sample_weight=True)
    return scorer


def _undecided(member: Any, method: str, names: list[str]) -> list[str]:
    try:
        routing = member.get_metadata_routing()
    except NotImplementedError:
        raise InputError(
            f"Only scikit-learn's metadata routing can deliver {names} within this model, and "
            f"{type(member).__name__} lacks it. Use that estimator alone or in a pipeline, and "
            "tune it with dv.sweep."
        ) from None
    if hasattr(routing, "route_params"):  # A router lists its own requests among its parts'.
        routing = dict(iter(routing)).get("$self_request")
        routing = routing and routing.router
    requests = getattr(routing, method).requests if routing else {}
    return [name for name in names if name in requests and requests[name] is None]


def _shares_generator(part: Any) -> bool:
    """Whether an estimator, or a solver's name, stands for liblinear or libsvm."""
    if isinstance(part, str):
        return part == "liblinear"
    return any(kind.__module__.startswith("sklearn.svm.") for kind in type(part).__mro__)
