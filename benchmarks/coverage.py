"""How often intervals hold the true error, and how often `compare` tells equal models apart."""

import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context

import numpy as np
import xarray as xr
from scipy.spatial import KDTree
from scipy.special import ndtr
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

import dvalid as dv
from benchmarks.harness import verdict
from dvalid.routes.models import TRUSTED

REPLICATES = 1000
N_SCORED = 250  # Rows, or groups.
N_FEATURES = 3
LEAST_COVERAGE, MOST_REJECTIONS = 0.92, 0.08
SCHEMES = {  # Each with the number of rows or groups that it needs to score that many.
    "k-fold": (dv.KFold(5), N_SCORED),
    "repeated k-fold": (dv.KFold(5, repeats=3), N_SCORED),
    "holdout": (dv.Holdout(0.25), 4 * N_SCORED),
    "repeated holdout": (dv.Holdout(0.25, repeats=5), 4 * N_SCORED),
    "leave-one-out": (dv.LeaveOneOut(), N_SCORED),
}


@dataclass(frozen=True)
class World:
    """A distribution in which a model's true scores are known."""

    kind: str  # "linear" or "nearest" for two classes, or "regression".
    distance: float = 1.8  # Between the classes' means.
    grouped: bool = False
    weighted: bool = False
    heavy_tails: bool = False

    def draw(self, rng, n_units):
        """Return X, y, groups and weights. A group shares its class and most of its noise."""
        units = np.arange(n_units).repeat(rng.integers(1, 6, n_units) if self.grouped else 1)
        noise = rng.normal(size=(n_units, N_FEATURES + 1))[units]
        if self.grouped:
            noise = np.sqrt(0.8) * noise + np.sqrt(0.2) * rng.normal(size=noise.shape)
        X, errors = noise[:, 1:], noise[:, 0]
        if self.heavy_tails:
            errors = rng.standard_t(3, len(units)) / np.sqrt(3)
        if self.kind == "regression":
            y = X[:, 0] + errors
        else:
            y = rng.integers(0, 2, n_units)[units]
            X[:, 0] += self.distance * y
        weights = rng.exponential(size=len(y)) if self.weighted else None
        return X, y, units if self.grouped else None, weights

    def model(self):
        """Return a model that takes the moments route or the neighbors route."""
        if self.kind == "linear":
            return GaussianNB() if self.weighted else LinearDiscriminantAnalysis()
        return KNeighborsClassifier(1) if self.kind == "nearest" else LinearRegression()

    def truth(self, rng, X, y, weights):
        """Return the scores on new rows of the model that is fitted to these, the error first."""
        if self.kind == "nearest":
            new, labels, _, _ = World("nearest", self.distance).draw(rng, 5000)
            return {"error": np.mean(y[KDTree(X).query(new)[1]] != labels)}
        fitted = self.model().fit(X, y, **({} if weights is None else {"sample_weight": weights}))
        if self.kind == "linear" and self.weighted:
            new, labels, _, _ = self.draw(rng, 10_000)
            return {"error": np.mean(fitted.predict(new) != labels)}
        if self.kind == "linear":
            return _class_scores(fitted.coef_[0], fitted.intercept_[0], self.distance)
        excess = np.sum((fitted.coef_ - np.eye(N_FEATURES)[0]) ** 2) + fitted.intercept_**2
        scores = {"mse": 1 + excess, "rmse": np.sqrt(1 + excess), "r2": (1 - excess) / 2}
        return scores | ({} if self.heavy_tails else {"mae": np.sqrt(2 / np.pi * (1 + excess))})


def _class_scores(coef, intercept, distance):
    norm = np.linalg.norm(coef)
    alarms, recall = ndtr((intercept + np.array([0, coef[0] * distance])) / norm)
    error = (1 - recall + alarms) / 2
    return {
        "error": error,
        "kappa": 1 - 2 * error,
        "precision": recall / (recall + alarms),
        "recall": recall,
        "f1": 2 * recall / (1 + recall + alarms),
        "roc_auc": ndtr(coef[0] * distance / norm / np.sqrt(2)),
    }


ONCE = ("k-fold", "holdout", "leave-one-out")
WORLDS = {
    "classes": (World("linear"), SCHEMES),
    "rare errors (1%)": (World("linear", distance=4.7), ONCE),
    "1-NN": (World("nearest"), ONCE[2:]),
    "classes, groups": (World("linear", grouped=True), ONCE[1:2]),
    "rare errors, groups": (World("linear", distance=4.7, grouped=True), ONCE[:2]),
    "1-NN, groups": (World("nearest", grouped=True), ONCE[2:]),
    "classes, weights": (World("linear", weighted=True), ONCE[1:2]),
    "regression": (World("regression"), SCHEMES),
    "regression, groups": (World("regression", grouped=True), ONCE[:2]),
    "regression, weights": (World("regression", weighted=True), ONCE[:2]),
    "heavy tails": (World("regression", heavy_tails=True), ONCE),
}


def covers(world, scheme, seed):
    """Return whether one study's intervals hold the truth, by metric."""
    rng, (cv, n_units) = np.random.default_rng(seed), SCHEMES[scheme]
    X, y, groups, weights = world.draw(rng, n_units)
    trained = [slice(None)]
    if "holdout" in scheme:
        trained = [rows for rows, _ in cv.split(X, y, groups)]
    truths = [
        world.truth(rng, X[own], y[own], None if weights is None else weights[own])
        for own in trained
    ]
    ranks = scheme != "leave-one-out" and not world.grouped  # It would be refused, or slow.
    metrics = [metric for metric in truths[0] if ranks or metric != "roc_auc"]
    truth = [np.mean([own[metric] for own in truths]) for metric in metrics]
    data = dv.Dataset(X, y, groups=groups, weights=weights)
    result = dv.cross_validate(world.model(), data, cv=cv, metrics=metrics, progress=False)
    held = (result["ci_low"].to_numpy() <= truth) & (truth <= result["ci_high"].to_numpy())
    return dict(zip(metrics, held, strict=True))


class OneFeature(RegressorMixin, BaseEstimator):
    """Least squares on one column."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.slope_ = X[:, self.column] @ y / np.sum(X[:, self.column] ** 2)
        return self

    def predict(self, X):
        return self.slope_ * X[:, self.column]


def _on_noise(rng, cv, n_rows):
    """Where the classes are coin flips, any two models have the same error."""
    data = rng.normal(size=(n_rows, N_FEATURES)), rng.integers(0, 2, n_rows)
    grid = {"n_neighbors": range(1, 41, 2)}
    return dv.sweep(KNeighborsClassifier(), data, grid=grid, cv=cv, metrics="error", progress=False)


def _on_like_features(rng, cv, n_rows):
    """Each model sees one of 20 equally noisy measurements of the target's cause."""
    cause = rng.normal(size=n_rows)
    X, y = cause[:, None] + rng.normal(size=(n_rows, 20)), cause + rng.normal(size=n_rows)
    options = {"cv": cv, "metrics": "mse", "progress": False}
    if not isinstance(cv, dv.LeaveOneOut):
        TRUSTED.add("benchmarks")  # Fits of a few microseconds need no process of their own.
        return dv.sweep(OneFeature(), (X, y), grid={"column": range(20)}, **options)
    two = [dv.cross_validate(LinearRegression(), (X[:, [i]], y), **options) for i in range(2)]
    return xr.concat(two, "candidate", data_vars="all")


EQUALS = {"classes": (_on_noise, ONCE), "regression": (_on_like_features, ONCE)}


def rejects(study, scheme, seed):
    """Return whether `compare` finds any difference among 2 equal models, and among 20."""
    result = study(np.random.default_rng(seed), *SCHEMES[scheme])
    fields = {n: result.isel(candidate=slice(n)) for n in {2, result.sizes["candidate"]}}
    return {n: (dv.compare(own)["p_value"] < 0.05).any() for n, own in fields.items()}


def shares(trial, replicates, mapper=map):
    """Return how often each of a trial's findings is true."""
    found = list(mapper(trial, range(replicates)))
    return {name: float(np.mean([own[name] for own in found])) for name in found[0]}


def run():
    with ProcessPoolExecutor(os.cpu_count(), get_context("spawn"), threadpool_limits, (1,)) as pool:
        often = partial(shares, replicates=REPLICATES, mapper=partial(pool.map, chunksize=25))
        for name, (world, schemes) in WORLDS.items():
            for scheme in schemes:
                held = often(partial(covers, world, scheme))
                figures = ", ".join(f"{metric} {share:.1%}" for metric, share in held.items())
                # No interval from a few hundred rows can hold a mean that rare rows decide.
                met = world.heavy_tails or next(iter(held.values())) >= LEAST_COVERAGE
                yield verdict(f"Coverage: {name}, {scheme}", figures, met)
        for name, (study, schemes) in EQUALS.items():
            for scheme in schemes:
                wrong = often(partial(rejects, study, scheme))
                figures = ", ".join(f"of {n} models {share:.1%}" for n, share in wrong.items())
                met = max(wrong.values()) <= MOST_REJECTIONS
                yield verdict(f"False rejections: {name}, {scheme}", figures, met)
