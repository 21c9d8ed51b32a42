"""The oracle: `clone(model).fit(train).predict(test)` in a loop, with scikit-learn's metrics."""

from dataclasses import dataclass, replace

import numpy as np
import sklearn
from sklearn import metrics as sk
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GroupKFold, ParameterGrid
from sklearn.utils.validation import has_fit_parameter

import dvalid as dv

METRICS = {
    "error": lambda y, made, w: sk.zero_one_loss(y, made[:, 0], sample_weight=w),
    "brier": lambda y, made, w: (
        sk.mean_squared_error(np.eye(3)[y], made[:, 1:], sample_weight=w) * 3
    ),
    "mse": lambda y, made, w: sk.mean_squared_error(y, made[:, 0], sample_weight=w),
    "mae": lambda y, made, w: sk.mean_absolute_error(y, made[:, 0], sample_weight=w),
}


def metrics_for(model):
    return ["error", "brier"] if is_classifier(model) else ["mse", "mae"]


@dataclass(frozen=True, eq=False)
class Rows:
    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray | None = None
    weights: np.ndarray | None = None

    def __getitem__(self, rows):
        return Rows(*(None if own is None else own[rows] for own in vars(self).values()))

    def score(self, made, metrics):
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            return [METRICS[name](self.y, made, self.weights) for name in metrics]


def fit(model, rows):
    """Return a fitted clone; for a search, that of the candidate with the least pooled loss."""
    if isinstance(model, dv.Search):
        settings = list(ParameterGrid(model.grid))
        candidates = [clone(model.model).set_params(**params) for params in settings]
        losses = [Loop.of(own, rows, model.cv).score([model.metric]) for own in candidates]
        fitted = fit(candidates[best := np.argmin(np.round(losses, 12))], rows)
        fitted.chosen_ = settings[best]
        return fitted
    arguments = {} if rows.weights is None else {"sample_weight": rows.weights}
    if has_fit_parameter(model, "groups"):
        arguments["groups"] = rows.groups
    return clone(model).fit(rows.X, rows.y, **arguments)


def outputs(fitted, X):
    """Return a column of predictions, and for a classifier one of each class's probability."""
    made = np.zeros((len(X), 4 if is_classifier(fitted) else 1))
    made[:, 0] = fitted.predict(X)
    if is_classifier(fitted):
        made[:, 1 + fitted.classes_] = fitted.predict_proba(X)
    return made


def member_outputs(fitted, X):
    method = "predict_proba" if is_classifier(fitted) else "predict"
    return [getattr(member, method)(X).reshape(len(X), -1) for member in fitted.estimators_]


def out_of_bag(fitted, rows):
    """Return `outputs` from the members that did not draw a row, or else the mean target."""
    votes = np.array(member_outputs(fitted, rows.X))
    left_out = np.array([~np.isin(range(len(rows.y)), bag) for bag in fitted.estimators_samples_])
    targets = np.eye(3)[rows.y] if is_classifier(fitted) else rows.y[:, None]
    default = np.average(targets, axis=0, weights=rows.weights)
    made = np.array(
        [
            votes[own, row].mean(axis=0) if own.any() else default
            for row, own in enumerate(left_out.T)
        ]
    )
    return np.c_[made.argmax(axis=1), made] if is_classifier(fitted) else made


def folds_of(cv, rows):
    if cv == "oob":
        return [(np.arange(len(rows.y)),) * 2]
    if isinstance(cv, list):
        return cv
    takes_groups = isinstance(cv, GroupKFold) or type(cv).__module__.startswith("dvalid")
    return list(cv.split(rows.X, rows.y, rows.groups if takes_groups else None))


@dataclass(frozen=True)
class Loop:
    """One model's fits. `sides[fold]` is (rows, outputs) for the test and the training rows."""

    rows: Rows
    fits: list
    sides: list
    repeats: np.ndarray

    @classmethod
    def of(cls, model, rows, cv, folds=None):
        fits, sides = [], []
        for train, test in folds or folds_of(cv, rows):
            training = rows[train]
            if isinstance(cv, dv.Bootstrap) and rows.groups is None:
                training = replace(training, groups=train)  # The copies of a row stay together.
            fits.append(fit(model, training))
            made = outputs(fits[-1], rows.X)
            held_out = out_of_bag(fits[-1], rows) if cv == "oob" else made
            sides.append([(test, held_out[test]), (train, made[train])])
        n_repeats = getattr(cv, "repeats", len(fits) if "Shuffle" in type(cv).__name__ else 1)
        return cls(rows, fits, sides, np.arange(len(fits)) * n_repeats // len(fits))

    def pooled(self, folds, side):
        return [
            np.concatenate(own) for own in zip(*(self.sides[f][side] for f in folds), strict=True)
        ]

    def scores(self, metrics, side, parts):
        """Return the scores of each part of the folds, pooled within it."""
        pools = (self.pooled(np.flatnonzero(parts == part), side) for part in np.unique(parts))
        return np.array([self.rows[rows].score(made, metrics) for rows, made in pools])

    def score(self, metrics, side=0):
        return self.scores(metrics, side, self.repeats).mean(axis=0)

    def fold_scores(self, metrics, side=0):
        return self.scores(metrics, side, np.arange(len(self.fits)))
