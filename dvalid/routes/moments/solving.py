"""Fit every candidate on one training set, and find out whether rounding could matter.

Each fit is made twice, the second time on moments shaken by a few times their rounding error. A
candidate whose two fits disagree on rows like the test rows is in doubt. That one check covers
collinearity, ranks at a threshold and tied principal axes, in any chain of steps.
"""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from dvalid.arrays import Array, Bools, Floats, Ints
from dvalid.routes.moments import gaussian, linear, pls
from dvalid.routes.moments.factors import Doubt, noise
from dvalid.routes.moments.recipes import Recipe, Step
from dvalid.routes.moments.rules import Attributes, Linear, Rule
from dvalid.routes.moments.samples import Cloud, Sample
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
    def _stacked(self) -> Linear | None:
        """If all rules are linear, they stand side by side, and one product scores them."""
        rules = [rule for rule in self.rules.values() if isinstance(rule, Linear)]
        if len(rules) < len(self.rules):
            return None
        targets = self.origin[len(rules[0].coef) :]
        intercepts = [r.intercept + targets if len(targets) else r.intercept for r in rules]
        return Linear(np.hstack([rule.coef for rule in rules]), np.hstack(intercepts))

    def scores(self, X: Floats) -> Floats:
        """Return the (candidates, scores, rows) of rows that are measured from the origin."""
        if (stacked := self._stacked) is None:
            return np.array([rule.scores(X).T for rule in self.rules.values()])
        scores = stacked.coef.T @ X.T
        scores += stacked.intercept[:, None]
        return scores.reshape(len(self.rules), -1, len(X))


@dataclass(frozen=True)
class Solver:
    """Numbered candidates, and what they need to know about the data."""

    recipes: Mapping[int, Recipe]
    n_features: int
    labels: Array | None
    form: Form

    def only(self, numbers: Iterable[int]) -> Self:
        """Return the solver of some candidates."""
        return replace(self, recipes={number: self.recipes[number] for number in numbers})

    def samples(self, summary: Summary) -> tuple[Sample, Sample]:
        """Return a training set as it is, and shaken."""
        own = summary, self.n_features, self.labels, self.form
        return Sample.of(*own, shaken=False), Sample.of(*own, shaken=True)

    def fit(self, train: Summary, test: Summary) -> Fits:
        """Fit the candidates on one summary's rows, for use on another's."""
        started, nothing = time.perf_counter(), (np.empty(0), np.empty(0, int))
        if error := _unusable(train, test):
            return Fits(*nothing, errors=dict.fromkeys(self.recipes, error))
        if not all(moments.is_in_range for moments in (*train.values(), *test.values())):
            return Fits(*nothing)
        try:
            sample, shaken = self.samples(train)
            probes = self._probes(test, sample.offset)
        except Doubt:
            return Fits(*nothing)
        rules: dict[int, Rule] = {}
        errors: dict[int, Exception] = {}
        steady: dict[str | None, float] = {}  # A larger penalty than these is steadier still.
        for number, recipe in self.recipes.items():
            first, family = _attempt(sample, recipe), recipe.ridge_family
            if isinstance(first, Exception):
                if type(first) is type(_attempt(shaken, recipe)) is not Doubt:
                    errors[number] = first
            elif family in steady and recipe.final["alpha"] >= steady[family]:
                rules[number] = first
            elif isinstance(second := _attempt(shaken, recipe), Exception):
                continue
            elif agree(first.scores(probes), second.scores(probes), sample, recipe).all():
                rules[number] = first
                steady |= {family: recipe.final["alpha"]} if family else {}
        seconds = (time.perf_counter() - started) / len(self.recipes)
        return Fits(sample.offset, sample.classes, rules, errors, seconds)

    def _probes(self, test: Summary, origin: Floats) -> Floats:
        """A few rows that spread in every direction as the test rows do."""
        parts = [test[PLAIN]] if PLAIN in test else test.values()
        moments = Moments.merge([part.whole(self.form) for part in parts], self.form)
        cloud = Cloud.of(moments, origin, self.form)
        mixtures = noise(_N_PROBES, len(cloud.root))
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
    # A row far from the others may be off in proportion. A class without weight is at -inf.
    allowed = tolerance * (scale + np.abs(first) / 8)
    return (np.abs(first - second) <= allowed) | (first == second)  # type: ignore[no-any-return]


def _scale(sample: Sample) -> Floats | float:
    """The spread of each target; for a constant one, a little of its size."""
    if sample.labels is not None:
        return 1.0
    p = sample.n_features
    return np.sqrt(sample.whole.variances[p:]) + 1e-5 * np.abs(sample.offset[p:])
