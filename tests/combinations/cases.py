"""The routes, splitters and kinds of data that every study is run on, and what is refused.

Each study meets each route under each splitter, and all that is refused. Classes or numbers, groups
and weights take turns within those. `EVERY_COMBINATION=1` runs the whole product.
"""

import os
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pytest
from sklearn import model_selection
from sklearn.base import clone, is_classifier
from sklearn.ensemble import BaggingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier

import dvalid as dv
from tests.combinations.plain import Rows

N_ROWS = 21
_random = np.random.default_rng(0)
_GROUPS, _CLASSES = np.divmod(_random.permutation(N_ROWS), 3)  # Each group has each class.
_X = _random.normal(size=(N_ROWS, 3)) + np.eye(3)[_CLASSES]
_NUMBERS = _X @ [1.0, -2.0, 0.5] + _random.normal(size=N_ROWS)
_WEIGHTS = _random.uniform(0.2, 3, N_ROWS)
_GAPS = [2, 11]  # Where the dataset has further rows with no target, so that ranks are not rows.
LABELLED = np.flatnonzero(np.insert(np.ones(N_ROWS), _GAPS, 0))


@dataclass(frozen=True, eq=False)
class Model:
    """An estimator, the route that it is meant to take, and two candidates."""

    route: str
    estimator: Any
    grid: dict[str, list[Any]]

    @property
    def family(self):
        """What tells its route from the others; two of them share a name."""
        return self.route, isinstance(self.estimator, dv.Incremental)


class OwnForest(dv.ForestRegressor):
    """A subclass is refitted, and its bags show whether the groups reached it."""


def search(estimator, grid):
    """Tune by a metric that seldom ties."""
    metric = "brier" if is_classifier(estimator) else "mse"
    return dv.Search(estimator, grid, cv=dv.KFold(2, random_state=3), metric=metric)


_SEED = {"random_state": 1}
_DEPTHS, _ALPHAS = {"max_depth": [1, 3]}, {"alpha": [0.1, 3]}
_SMOOTHINGS, _NEIGHBORS = {"var_smoothing": [0.05, 0.5]}, {"n_neighbors": [1, 2]}
_TREES, _SAMPLES = {"n_estimators": [2, 3]}, {"max_rows": [6, 9]}
_BAYES = GaussianNB(var_smoothing=0.1)
MODELS = {
    "tree classifier": Model("refit", DecisionTreeClassifier(**_SEED), _DEPTHS),
    "own regressor": Model("refit", OwnForest(2, min_samples_leaf=2, **_SEED), _DEPTHS),
    "bayes": Model("moments", _BAYES, _SMOOTHINGS),
    "ridge": Model("moments", Ridge(), _ALPHAS),
    "neighbors classifier": Model("neighbors", KNeighborsClassifier(), _NEIGHBORS),
    "neighbors regressor": Model("neighbors", KNeighborsRegressor(weights="distance"), _NEIGHBORS),
    "forest classifier": Model("bagging", dv.ForestClassifier(**_SEED), _TREES),
    "forest regressor": Model("bagging", dv.ForestRegressor(min_samples_leaf=2, **_SEED), _TREES),
    "logistic": Model(
        "stream", LogisticRegression(solver="newton-cholesky"), {"tol": [1e-2, 1e-4]}
    ),
    "incremental classifier": Model(
        "stream",
        dv.Incremental(_BAYES, epochs=1, batch_size=12, **_SEED),
        {"model__var_smoothing": [0.1, 1]},
    ),
    "incremental regressor": Model(
        "stream", dv.Incremental(SGDRegressor(**_SEED), batch_size=12, **_SEED), {"epochs": [1, 2]}
    ),
    "subsample classifier": Model("subsample", dv.Subsample(_BAYES, 6, **_SEED), _SAMPLES),
    "subsample regressor": Model("subsample", dv.Subsample(Ridge(), 6, **_SEED), _SAMPLES),
    "search classifier": Model("search", search(_BAYES, _SMOOTHINGS), {"metric": ["brier"]}),
    "search regressor": Model("search", search(Ridge(), _ALPHAS), {"metric": ["mse", "mae"]}),
    # scikit-learn's own bagged models leave the refit route only for their out-of-bag rows.
    "their forest": Model("bagging", RandomForestClassifier(**_SEED), _TREES),
    "their bagging": Model("bagging", BaggingRegressor(Ridge(), **_SEED), _TREES),
}


def _pairs():
    """Two folds that keep the groups whole, and train on shuffled rows, some of them twice."""
    sides = [(np.flatnonzero(n != _GROUPS % 3), np.flatnonzero(n == _GROUPS % 3)) for n in (0, 1)]
    return [(_random.permutation(np.r_[train, train[:2]]), test[::-1]) for train, test in sides]


SPLITTERS = {
    "k-fold": dv.KFold(2, repeats=2),
    "interleaved k-fold": dv.KFold(3, order="interleaved"),
    "blocked k-fold": dv.KFold(3, order="blocked"),
    "holdout": dv.Holdout(repeats=2),
    "blocked holdout": dv.Holdout(order="blocked"),
    "kennard-stone": dv.Holdout(order="kennard_stone"),
    "leave-one-out": dv.LeaveOneOut(),
    "resubstitution": dv.Resubstitution(),
    "bootstrap": dv.Bootstrap(2),
    "rolling origin": dv.RollingOrigin(2, window=10),
    "their group k-fold": model_selection.GroupKFold(2),
    "their shuffle": model_selection.StratifiedShuffleSplit(2, test_size=6, random_state=0),
    "pairs": _pairs(),
    "oob": "oob",
}
KINDS = {"plain": (), "groups": ("groups",), "both": ("groups", "weights"), "weights": ("weights",)}


@cache
def rows_of(classifies, kind):
    labels = {"groups": _GROUPS, "weights": _WEIGHTS}
    y = _CLASSES if classifies else _NUMBERS
    return Rows(_X, y, **{name: labels[name] for name in KINDS[kind]})


def dataset(rows):
    """Return the rows as a dataset, with some among them that have no target."""
    filler = {"X": 9.0, "y": None, "groups": 0, "weights": 9.0}
    columns = vars(rows) | {"y": rows.y.astype(object)}
    given = {name: columns[name] for name in filler if columns[name] is not None}
    return dv.Dataset(
        **{name: np.insert(own, _GAPS, filler[name], 0) for name, own in given.items()}
    )


@dataclass(frozen=True)
class Case:
    """One combination, by its names."""

    model_name: str
    splitter_name: str
    kind: str

    def __str__(self):
        return ", ".join(vars(self).values())

    @property
    def model(self):
        return MODELS[self.model_name]

    @property
    def candidates(self):
        grid, estimator = self.model.grid, self.model.estimator
        return [clone(estimator).set_params(**own) for own in model_selection.ParameterGrid(grid)]

    @property
    def estimator(self):
        return self.candidates[-1]

    @property
    def rows(self):
        return rows_of(is_classifier(self.model.estimator), self.kind)

    @property
    def data(self):
        return dataset(self.rows)

    @property
    def splitter(self):
        if self.splitter_name == "their shuffle" and not is_classifier(self.model.estimator):
            return model_selection.ShuffleSplit(2, test_size=6, random_state=0)
        return SPLITTERS[self.splitter_name]

    @property
    def cv(self):
        """The splitter for dvalid, where listed folds count the rows with no target too."""
        if isinstance(self.splitter, list):
            return [(LABELLED[train], LABELLED[test]) for train, test in self.splitter]
        return self.splitter

    @property
    def is_shuffled(self):
        """Whether the folds list their training rows out of order."""
        return self.splitter_name in ("their shuffle", "pairs")

    @property
    def route(self):
        """The route that is meant."""
        if self.model_name.startswith("their") and self.splitter_name != "oob":
            return "refit"
        route = self.model.route
        return "refit" if self.is_shuffled and route in ("bagging", "search") else route

    @property
    def refusals(self):
        """Words of each cause for which any study refuses it."""
        labels, cv, name = KINDS[self.kind], self.splitter_name, self.model_name
        causes = {
            "takes no sample_weight": "weights" in labels and self.model.route == "neighbors",
            "has no bags": cv == "oob" and self.model.route != "bagging",
            "single rows": "groups" in labels and cv == "oob" and name.startswith("their"),
            "in both its training and its test": "groups" in labels and cv == "their shuffle",
            "'groups' parameter": "groups" not in labels and cv == "their group k-fold",
        }
        return [words for words, applies in causes.items() if applies]


def each_case(turn, without=None):
    """Parametrize a study. Those with other numbers take other turns."""
    cells, cases = defaultdict(list), []
    for names in product(MODELS, SPLITTERS, KINDS):
        case = Case(*names)
        if case.model.route == without:
            continue
        if case.splitter_name == "oob" or not case.model_name.startswith("their"):
            if case.refusals or os.environ.get("EVERY_COMBINATION"):
                cases.append(case)
            else:
                cells[case.model.family, case.splitter_name].append(case)
    for number, cell in enumerate(cells.values()):
        cases.append(cell[(number + 3 * turn) % len(cell)])
    return pytest.mark.parametrize("case", cases, ids=str)
