"""Fit every candidate on one training set, and find out whether rounding could matter.

Each fit is made twice, the second time on moments shaken by a few times their rounding error. A
candidate whose two fits disagree on rows like the test rows is in doubt. That one check covers
collinearity, ranks at a threshold and tied principal axes, in any chain of steps.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dvalid.arrays import Array, Bools, Floats, Ints
from dvalid.routes.moments import gaussian, linear, pls
from dvalid.routes.moments.recipes import Recipe, Step
from dvalid.routes.moments.rules import Attributes, Linear, Rule
from dvalid.routes.moments.samples import Cloud, Doubt, Sample, noise
from dvalid.routes.moments.sums import PLAIN, Form, Moments, Summary, is_finite
from dvalid.routes.moments.transformers import transform

SOLVERS: dict[str, Callable[[Sample, Step], tuple[Rule, Attributes]]] = {
    "LinearRegression": linear.least_squares,
    "Ridge": linear.ridge,
    "RidgeClassifier": linear.ridge,
    "Lasso": linear.elastic_net,
    "ElasticNet": linear.elastic_net,
    "PLSRegression": pls.pls,
    "LinearDiscriminantAnalysis": gaussian.linear_discriminant,
    "QuadraticDiscriminantAnalysis": gaussian.quadratic,
    "GaussianNB": gaussian.naive_bayes,
}
_TOLERANCE = 1e-9  # A tenth of what is promised.
_N_PROBES = 4


@dataclass(frozen=True)
class Fits:
    """Numbered candidates on one training set. Those in doubt have neither rule nor error."""

    origin: Floats
    classes: Ints
    rules: dict[int, Rule] = field(default_factory=dict)
    errors: dict[int, Exception] = field(default_factory=dict)
    seconds: float = 0.0  # For each candidate: they share most of the work.

    def settles(self, number: int) -> bool:
        """Return whether a candidate is free of doubt."""
        return number in self.rules or number in self.errors

    @cached_property
    def stacked(self) -> Linear:
        """The linear rules side by side, so that one product scores them all."""
        rules = [rule for rule in self.rules.values() if isinstance(rule, Linear)]
        return Linear(np.hstack([r.coef for r in rules]), np.hstack([r.intercept for r in rules]))


@dataclass(frozen=True)
class Solver:
    """Numbered candidates, and what they need to know about the data."""

    recipes: Mapping[int, Recipe]
    n_features: int
    labels: Array | None
    form: Form

    def samples(self, summary: Summary) -> tuple[Sample, Sample]:
        """Return a training set as it is, and shaken."""
        own = summary, self.n_features, self.labels, self.form
        return Sample.of(*own, shaken=False), Sample.of(*own, shaken=True)

    def fit(self, train: Summary, test: Summary) -> Fits:
        """Fit the candidates on one summary's rows, for use on another's."""
        started, nothing = time.perf_counter(), (np.empty(0), np.empty(0, int))
        if error := _unusable(train, test):
            return Fits(*nothing, errors=dict.fromkeys(self.recipes, error))
        try:
            sample, shaken = self.samples(train)
            probes = self._probes(test, sample.offset)
        except Doubt:
            return Fits(*nothing)
        rules, errors = {}, {}
        for number, recipe in self.recipes.items():
            first, second = _attempt(sample, recipe), _attempt(shaken, recipe)
            if not (isinstance(first, Exception) or isinstance(second, Exception)):
                if agree(first.scores(probes), second.scores(probes), sample, recipe).all():
                    rules[number] = first
            elif isinstance(first, Exception) and type(first) is type(second) is not Doubt:
                errors[number] = first
        seconds = (time.perf_counter() - started) / len(self.recipes)
        return Fits(sample.offset, sample.classes, rules, errors, seconds)

    def _probes(self, test: Summary, origin: Floats) -> Floats:
        """A few rows that spread in every direction as the test rows do."""
        moments = test.get(PLAIN) or Moments.merge(list(test.values()), self.form)
        cloud = Cloud.of(moments, origin, self.form)
        mixtures = noise(max(len(cloud.root), _N_PROBES))[:_N_PROBES, : len(cloud.root)]
        probes = cloud.mean + mixtures @ cloud.root * np.sqrt(3 / (cloud.weight or 1))
        return probes[: moments.count, : self.n_features]  # type: ignore[no-any-return]


def _unusable(train: Summary, test: Summary) -> Exception | None:
    if not (is_finite(train) and is_finite(test)):
        return ValueError("Input X contains NaN, infinity or a value too large for float64.")
    if not any(moments.weight for key, moments in train.items() if key != PLAIN):
        return ValueError("Sample weights must contain at least one non-zero number.")
    return None


def _attempt(sample: Sample, recipe: Recipe) -> Rule | Exception:
    try:
        for step in recipe.steps:
            sample, _ = transform(sample, step)
        rule, _ = SOLVERS[recipe.final.name](sample, recipe.final)
    except (Doubt, ValueError, RuntimeError, Warning) as error:
        return error.with_traceback(None)
    return rule if sample.mapping is None else rule.behind(sample.mapping)


def agree(first: Floats, second: Floats, sample: Sample, recipe: Recipe) -> Bools:
    """Return, for each score, whether it is the same in both fits."""
    scale = sample.remember("scale", lambda: _scale(sample))
    is_iterative = "selection" in recipe.final.params
    tolerance = max(_TOLERANCE, recipe.final["tol"] / 10) if is_iterative else _TOLERANCE
    if sample.labels is None:
        return np.abs(first - second) <= tolerance * scale  # type: ignore[no-any-return]
    # A class far behind the others may be off in proportion, and one without weight is at -inf.
    behind = first.max(axis=1, keepdims=True) - first
    return (np.abs(first - second) <= tolerance * (1 + behind)) | (first == second)  # type: ignore[no-any-return]


def _scale(sample: Sample) -> Floats | None:
    """The spread of each target; for a constant one, a little of its size."""
    if sample.labels is not None:
        return None
    p = sample.n_features
    return np.sqrt(sample.whole.variances[p:]) + 1e-5 * np.abs(sample.offset[p:])  # type: ignore[no-any-return]
