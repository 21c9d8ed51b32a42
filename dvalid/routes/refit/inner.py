"""The folds that a model cuts for itself: they keep groups whole, and they repeat."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import sklearn
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import (
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import TargetEncoder

from dvalid.block import Block
from dvalid.errors import InputError
from dvalid.routes.models import own_params, parts
from dvalid.signatures import fit_takes
from dvalid.splits.splitters import KFold

# The parameters whose estimators are fitted on the very rows that their owner is.
_SAME_ROWS = {
    Pipeline: "steps",
    FeatureUnion: "transformer_list",
    ColumnTransformer: "transformers",
    VotingClassifier: "estimators",
    VotingRegressor: "estimators",
    StackingClassifier: "final_estimator",
    StackingRegressor: "final_estimator",
    TransformedTargetRegressor: "regressor",
}


def ask_for_groups(model: Any, seed: int) -> None:
    """Give a splitter that asks for the groups to each part that `listed_folds` cannot serve."""
    listed = set(map(id, _listable(model)))
    for part in parts(model):
        if _counts_folds(part) and id(part) not in listed:
            part.cv = _splitter(part, is_classifier(model), seed)
            if not _hands_on_groups(part):
                raise InputError(
                    "The data has groups, or a bootstrap's copies, and within this model they "
                    f"cannot reach the folds of {type(part).__name__}. Use it alone or in a "
                    "pipeline, and tune it with dv.sweep."
                )


def seed_encoders(model: Any, seed: int) -> None:
    """Give seeded folds to each `TargetEncoder`, which shuffles and has no seed of its own."""
    for part in parts(model):
        if isinstance(part, TargetEncoder) and _counts_folds(part):
            old_options = {vars(part).get(name) for name in ("shuffle", "random_state")}
            if old_options <= {"deprecated", None}:
                part.cv = _splitter(part, is_classifier(model), seed)


@contextmanager
def listed_folds(model: Any, rows: Block, classifies: bool, seed: int) -> Iterator[None]:
    """Hand the folds themselves to parts that see all these rows, which needs no routing."""
    splitters = [(part, _splitter(part, classifies, seed)) for part in _listable(model)]
    for part, splitter in splitters:
        part.cv = list(splitter.split(None, rows.y, rows.groups))
    yield
    for part, splitter in splitters:
        part.cv = splitter


def _listable(model: Any) -> Iterator[Any]:
    if _counts_folds(model) and not fit_takes(model, "groups"):
        yield model
    for kind, name in _SAME_ROWS.items():
        if isinstance(model, kind):
            inner = getattr(model, name)
            for member in [m[1] for m in inner] if isinstance(inner, list | tuple) else [inner]:
                yield from _listable(member)


def _counts_folds(part: Any) -> bool:
    """Whether an estimator's `cv` is a number of folds, or None for five."""
    cv = own_params(part).get("cv", "") if hasattr(part, "get_params") else ""
    return cv is None or (isinstance(cv, Integral) and int(cv) > 1)


def _splitter(part: Any, classifies: bool, seed: int) -> KFold:
    return KFold(int(part.cv or 5), stratify=classifies, random_state=seed)


def _hands_on_groups(part: Any) -> bool:
    if fit_takes(part, "groups"):
        return True
    with sklearn.config_context(enable_metadata_routing=True):
        try:
            routing = part.get_metadata_routing()
        except AttributeError, NotImplementedError:
            return False
        return any(routing.consumes(method, ["groups"]) for method in ("fit", "fit_transform"))
