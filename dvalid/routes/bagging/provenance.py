"""Tell, where it can be told, that a scikit-learn model was fitted on other data."""

import warnings
from typing import Any

import numpy as np

from dvalid.arrays import Ints
from dvalid.block import Block
from dvalid.errors import InputError
from dvalid.routes.bagging.forests import other_data
from dvalid.routes.problem import Problem
from dvalid.target import Target


def check_model(model: Any, problem: Problem) -> None:
    """Compare the features, the classes and the number of rows."""
    if model.n_features_in_ != problem.n_features:
        raise other_data("features")
    if not np.array_equal(getattr(model, "classes_", None), problem.target.classes):  # type: ignore[arg-type]
        raise other_data("classes")
    if not problem.target.n_classes and getattr(model, "n_outputs_", None) not in (
        None,
        len(problem.default),
    ):
        raise other_data("targets")
    samples, n_rows = model.estimators_samples_, problem.census.n_rows
    if len(samples) != len(model.estimators_):
        raise InputError(
            f"After a warm start, this {type(model).__name__} knows the bags of only "
            f"{len(samples)} of its {len(model.estimators_)} members. Pass it unfitted, or fit it "
            "in one go."
        )
    if model.max_samples is None and len(samples[0]) != n_rows:
        raise other_data("rows")
    undrawn = n_rows - 1 - max(sample.max() for sample in samples)
    # Rows with little weight are never drawn; otherwise chance cannot miss all the last rows.
    is_even = not problem.weighted and getattr(model, "class_weight", None) is None
    if undrawn < 0 or (is_even and undrawn * sum(map(len, samples)) > 25 * n_rows):
        raise other_data("rows or weights")


def check_member(model: Any, sample: Ints, rows: Block, target: Target) -> None:
    """A tree knows how many rows each leaf has, and their targets lie around the leaf's value."""
    names = getattr(model, "feature_names_in_", None)
    if names is not None and list(getattr(rows.X, "columns", names)) != list(names):
        raise other_data("features")
    (member,) = model.estimators_
    if not (type(member).__module__.startswith("sklearn.tree") and hasattr(member, "tree_")):
        return
    own = rows.take(np.unique(sample))
    features = getattr(model, "estimators_features_", [slice(None)])[0]
    try:
        X = own.X.to_numpy(np.float32, na_value=np.nan) if hasattr(own.X, "columns") else own.X
        with warnings.catch_warnings(action="ignore"):
            leaves, tree = member.apply(X[:, features]), member.tree_
    except TypeError, ValueError:
        raise other_data("features") from None
    sizes, is_leaf = np.bincount(leaves, minlength=tree.node_count), tree.children_left < 0
    # A tree does not count a row that it drew if that row had no weight.
    if (sizes < tree.n_node_samples)[is_leaf].any():
        raise other_data("rows")
    if getattr(member, "monotonic_cst", None) is None and not _fits(
        tree.value, leaves, is_leaf, target.encode(own.y)
    ):
        raise other_data("targets")


def _fits(values: Any, leaves: Ints, is_leaf: Any, observed: Any) -> bool:
    if observed.ndim == 1:
        seen = np.zeros(values.shape[::2], bool)
        seen[leaves, observed] = True
        return bool((seen | (values[:, 0] == 0))[is_leaf].all())
    low, high = np.full((2, *values.shape[:2]), [[[np.inf]], [[-np.inf]]])
    np.minimum.at(low, leaves, observed)
    np.maximum.at(high, leaves, observed)
    slack = 1e-6 * np.abs(observed).max(axis=0)
    return bool(((low - slack <= values[..., 0]) & (values[..., 0] <= high + slack))[is_leaf].all())
