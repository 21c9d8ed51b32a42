"""A forest's settings, checked and frozen."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from dvalid.arrays import Array, Floats
from dvalid.bag import Bag
from dvalid.errors import InputError, one_of, whole_number
from dvalid.randomness import random_key, share_of
from dvalid.trees.bins import Bins
from dvalid.trees.growth import Growth

_FEATURE_RULES: dict[str, Any] = {"sqrt": math.sqrt, "log2": math.log2, "third": lambda n: n / 3}
_DEEPEST = 2**31


@dataclass(frozen=True)
class Recipe:
    """The parameters of `ForestClassifier` and `ForestRegressor`, with a definite seed."""

    classifies: bool
    n_estimators: int
    max_features: Any
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    max_depth: int | None
    max_samples: Any
    bootstrap: bool
    class_weight: Any
    seed: int

    def __post_init__(self) -> None:
        whole_number("n_estimators", self.n_estimators, least=1)
        whole_number("min_samples_leaf", self.min_samples_leaf, least=1)
        if not (isinstance(share := self.min_weight_fraction_leaf, Real) and 0 <= share <= 0.5):
            raise InputError(f"min_weight_fraction_leaf={share!r} is not allowed. Pass 0 to 0.5.")
        if self.max_depth is not None:
            whole_number("max_depth", self.max_depth, least=1)
        if isinstance(self.max_features, str):
            one_of("max_features", self.max_features, *_FEATURE_RULES)
        else:
            _amount("max_features", self.max_features, 1)
        _amount("max_samples", self.max_samples, 1)
        one_of("bootstrap", self.bootstrap, True, False, np.True_, np.False_)
        if self.class_weight is not None and not self.classifies:
            raise InputError("class_weight is for classes. Weigh a regressor's rows instead.")
        if not isinstance(self.class_weight, Mapping):
            one_of("class_weight", self.class_weight, None, "balanced")

    def bag(self, tree: int, n_units: int) -> Bag:
        """Return what a tree draws from this many rows or groups."""
        n_draws = _amount("max_samples", self.max_samples, n_units)
        if n_draws > n_units:
            raise InputError(
                f"max_samples={n_draws} is more than the {n_units} rows or groups that there are. "
                "Pass fewer, or a share."
            )
        return Bag(self.seed, tree, n_units, n_draws, bool(self.bootstrap))

    def share_drawn(self, n_units: int) -> float:
        """Return about what share of the rows a tree draws at least once."""
        share = min(_amount("max_samples", self.max_samples, n_units) / n_units, 1)
        return -math.expm1(-share) if self.bootstrap else share

    def key(self, tree: int) -> int:
        """Return the key from which a tree's nodes draw their features."""
        return random_key(self.seed, "tree", tree)

    def n_drawn(self, n_features: int) -> int:
        """Return how many features a node draws."""
        if isinstance(self.max_features, str):
            return max(1, math.ceil(_FEATURE_RULES[self.max_features](n_features)))
        return min(_amount("max_features", self.max_features, n_features), n_features)

    def growth(self, bins: Bins, default: Floats, classes: Array | None, totals: Floats) -> Growth:
        """Return the settings of the kernels, given any classes and the weight of each."""
        by_class = None if classes is None else self._class_weights(classes, totals)
        return Growth(
            bins,
            self.classifies,
            default,
            None if by_class is None else np.ldexp(by_class, -np.frexp(by_class.max())[1]),
            max_features=self.n_drawn(len(bins.categorical)),
            min_leaf=min(int(self.min_samples_leaf), _DEEPEST),
            min_share=float(self.min_weight_fraction_leaf),
            max_depth=min(int(self.max_depth or _DEEPEST), _DEEPEST),
        )

    def _class_weights(self, classes: Array, totals: Floats) -> Floats | None:
        if self.class_weight is None:
            return None
        if self.class_weight == "balanced":
            # Sums of weights round by how the rows are chunked, and their last bits must not count.
            fractions, exponents = np.frexp(totals.mean() / np.where(totals > 0, totals, np.inf))
            return np.ldexp(np.round(fractions * 2**32), exponents - 32)  # type: ignore[no-any-return]
        labels = classes.tolist()
        unknown = [label for label in self.class_weight if label not in labels]
        # A fold can lack a class, so a spare entry is a mistake only if another is missing.
        if unknown and not all(label in self.class_weight for label in labels):
            raise InputError(f"class_weight names {unknown[0]!r}, but the classes are {labels}.")
        weights = [self.class_weight.get(label, 1.0) for label in labels]
        if not all(isinstance(w, Real) and 0 <= float(w) < np.inf for w in weights):
            raise InputError(f"class_weight={self.class_weight!r} must hold finite numbers from 0.")
        if not np.dot(weights, totals):
            raise InputError("class_weight is zero for all rows. Give some class a weight.")
        return np.array(weights, float)


def _amount(name: str, value: Any, total: int) -> int:
    if value is None:
        return total
    if isinstance(value, Integral):
        return whole_number(name, value, least=1)
    if not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise InputError(f"{name}={value!r} is not allowed. Pass a share up to 1.0, or a count.")
    return max(1, share_of(float(value), total))
