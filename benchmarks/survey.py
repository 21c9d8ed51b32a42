"""Every public call and command beside what a user would otherwise call. There are no floors.

BENCH_ONLY, a regular expression, picks some rows.
"""

import os
import pkgutil
import re
import subprocess
import sys
import warnings
from contextlib import nullcontext
from functools import cache, partial
from importlib import import_module
from pathlib import Path

import pandas as pd
from sklearn import ensemble, metrics
from sklearn import model_selection as selection
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import dvalid as dv
from benchmarks.clusters import two_workers
from benchmarks.harness import apart, beside, timed
from benchmarks.survey_inputs import INPUTS, folder, fresh

TREE = DecisionTreeClassifier(max_depth=4, max_features="sqrt", random_state=0)
GRID, WIDE_GRID = ({"min_samples_leaf": range(1, stop)} for stop in (5, 101))
SIZES = [0.2, 0.5, 1.0]
FOREST = dv.ForestClassifier(16)


def forest(i, **options):
    return ensemble.RandomForestClassifier(16, n_jobs=i.n_jobs, **options)


def bagging(i, **options):
    return ensemble.BaggingClassifier(TREE, 16, n_jobs=i.n_jobs, **options)


def search(i, **options):
    return selection.GridSearchCV(TREE, GRID, cv=i.cv, **options)


def splits(splitter, i):
    return sum(len(test) for _, test in splitter.split(i.X, i.y, i.groups))


@cache
def fitted(i, kind):
    searched = selection.GridSearchCV(TREE, WIDE_GRID)
    models = {"tree": TREE, "ours": FOREST, "theirs": forest(i), "search": searched}
    return clone(models[kind]).fit(i.X, i.y)


@cache
def swept(i):
    return dv.sweep(TREE, i.dataset, grid=WIDE_GRID)


def splitting(ours, theirs):
    return lambda i, _: splits(ours, i), lambda i, *_: splits(theirs or i.cv, i)


def validating(model, theirs=None):
    return (
        lambda _, data: dv.cross_validate(model, data),
        lambda i, X, y: selection.cross_validate(theirs or model, X, y, **i.options),
    )


def out_of_bag(ours, theirs):
    return (
        lambda i, data: dv.oob_error(ours(i), data),
        lambda i, X, y: theirs(i, oob_score=True).fit(X, y, sample_weight=i.weights),
    )


# The inputs of each work: "@" marks one that is read from zarr, and "+" one that runs on two
# workers. Then come our call, which takes (input, data), and the peer's, which takes (input, X, y).
WORKS = {
    "to_zarr": (
        "tiny tall wide",
        lambda i, data: data.to_zarr(fresh()),
        lambda i, *_: i.bare_write(),
    ),
    "open_dataset, load": (
        "@tiny @tall @wide @small-chunks @column-chunks",
        lambda _, data: dv.open_dataset(data).load(),
        lambda *_: None,
    ),
    "train_test_split, load": (
        "tiny tall classes categorical sparse @tall",
        lambda _, data: [part.load() for part in dv.train_test_split(data)],
        lambda _, X, y: selection.train_test_split(X, y, stratify=y),
    ),
    "KFold.split": ("tiny tall classes groups", *splitting(dv.KFold(), None)),
    "Holdout.split": (
        "tall",
        *splitting(dv.Holdout(repeats=5), selection.StratifiedShuffleSplit(5)),
    ),
    "LeaveOneOut.split": ("small", *splitting(dv.LeaveOneOut(), selection.LeaveOneOut())),
    "RollingOrigin.split": ("tall", *splitting(dv.RollingOrigin(), selection.TimeSeriesSplit())),
    "plan": (
        "tiny @tall",
        lambda _, data: dv.plan(TREE, data, grid=GRID),
        lambda i, *_: splits(i.cv, i),
    ),
    "cross_validate": (
        "tiny tall wide classes groups categorical sparse weighted @tiny @wide @small-chunks "
        "@column-chunks +tiny +tall +@tall",
        *validating(TREE),
    ),
    "cross_validate LDA": ("tiny tall classes +@tall", *validating(LinearDiscriminantAnalysis())),
    "cross_validate ridge": ("wide classes weighted", *validating(RidgeClassifier())),
    "cross_validate k-NN": ("wide classes groups", *validating(KNeighborsClassifier())),
    "cross_validate logistic": (
        "tiny tall weighted",
        *validating(LogisticRegression(solver="newton-cholesky")),
    ),
    "cross_validate Incremental": (
        "tall sparse",
        *validating(dv.Incremental(SGDClassifier()), SGDClassifier(max_iter=5, tol=None)),
    ),
    "sweep": (
        "tiny groups categorical @wide @small-chunks +@wide",
        lambda _, data: dv.sweep(TREE, data, grid=GRID),
        lambda i, X, y: search(i, refit=False, n_jobs=i.n_jobs).fit(X, y, groups=i.groups),
    ),
    "Search, fit": (
        "tiny small @small-chunks",
        lambda _, data: dv.fit(dv.Search(TREE, GRID), data),
        lambda i, X, y: search(i, n_jobs=i.n_jobs).fit(X, y),
    ),
    "Search, nested": (
        "tiny small @small +small",
        lambda _, data: dv.cross_validate(dv.Search(TREE, GRID), data),
        lambda i, X, y: selection.cross_validate(search(i), X, y, **i.options),
    ),
    "learning_curve": (
        "tiny groups @wide @small-chunks +@small",
        lambda _, data: dv.learning_curve(TREE, data, sizes=SIZES),
        lambda i, X, y: selection.learning_curve(TREE, X, y, train_sizes=SIZES, **i.options),
    ),
    "y_randomization": (
        "small @small-chunks",
        lambda _, data: dv.y_randomization(TREE, data, n_permutations=10),
        lambda i, X, y: selection.permutation_test_score(
            TREE, X, y, n_permutations=10, **i.options
        ),
    ),
    "oob_error, our forest": (
        "tiny wide classes groups categorical sparse weighted @column-chunks +@groups",
        *out_of_bag(lambda _: FOREST, forest),
    ),
    "oob_error, their forest": ("tiny categorical sparse +small", *out_of_bag(forest, forest)),
    "oob_error, their bagging": ("tiny categorical", *out_of_bag(bagging, bagging)),
    "oob_importance": (
        "tiny weighted",
        lambda _, data: dv.oob_importance(FOREST, data),
        lambda i, X, y: permutation_importance(forest(i).fit(X, y), X, y, n_repeats=1),
    ),
    "a forest's fit": (
        "tiny groups",
        lambda i, _: clone(FOREST).fit(i.X, i.y),
        lambda i, X, y: forest(i).fit(X, y),
    ),
    "a forest's predict": (
        "tiny wide classes categorical",
        lambda i, _: fitted(i, "ours").predict(i.X),
        lambda i, X, _: fitted(i, "theirs").predict(X),
    ),
    "fit": (
        "tiny @tall +@tall",
        lambda _, data: dv.fit(TREE, data),
        lambda _, X, y: clone(TREE).fit(X, y),
    ),
    "predict": (
        "tiny tall @tall +@tall",
        lambda i, data: dv.predict(fitted(i, "tree"), data).to_numpy(),
        lambda i, X, _: fitted(i, "tree").predict(X),
    ),
    "score": (
        "tiny classes @tall +@tall",
        lambda i, data: dv.score(fitted(i, "tree"), data),
        lambda i, X, y: metrics.classification_report(y, fitted(i, "tree").predict(X)),
    ),
    "summary, best_params, compare": (
        "tiny",
        lambda i, _: [view(swept(i)) for view in (dv.summary, dv.best_params, dv.compare)],
        lambda i, *_: pd.DataFrame(fitted(i, "search").cv_results_).sort_values("rank_test_score"),
    ),
}

SCRIPT = """import pandas as pd
from sklearn import discriminant_analysis, ensemble, model_selection
X = pd.read_csv("rows.csv")
y, lda = X.pop("y"), discriminant_analysis.LinearDiscriminantAnalysis()
"""
COMMANDS = {
    "cv rows.csv --target y --model lda": "model_selection.cross_validate(lda, X, y)",
    "oob rows.csv --target y --trees 100": (
        "ensemble.RandomForestClassifier(oob_score=True, n_jobs=-1).fit(X, y)"
    ),
    "yrand rows.csv --target y --model lda --out run": (
        "model_selection.permutation_test_score(lda, X, y, n_jobs=-1)"
    ),
    "report run": "import matplotlib.pyplot as plt; plt.hist(y); plt.savefig('page.svg')",
}


class OwnTree(DecisionTreeClassifier):
    """A user's class, which runs in worker processes from the start."""


def start_processes():
    """Do what a peer's first call waits for. In a checkout, a later import would restart them."""
    for module in pkgutil.walk_packages(dv.__path__, "dvalid."):
        import_module(module.name)
    dv.cross_validate(OwnTree(), INPUTS["tiny"].dataset)


def seconds(call):
    """Return the time of a call that has been made before; if it is short, a median."""
    return timed(call, 5 if timed(call, 1)[0] < 0.25 else 1)[0]


def measure(rows, side):
    """Return each row's seconds, for the peer, or for dvalid "here" or on a "cluster"."""

    def call(work, case):
        i, is_stored = INPUTS[case.lstrip("+@")], "@" in case
        if side == "peer":
            return WORKS[work][2](i, *(i.bare_read() if is_stored else (i.X, i.y)))
        return WORKS[work][1](i, i.store if is_stored else i.dataset)

    warnings.simplefilter("ignore")
    if side == "here":
        start_processes()
    with folder(), two_workers("auto") if side == "cluster" and rows else nullcontext():
        return {row: seconds(partial(call, *row)) for row in rows}


def is_wanted(work):
    return re.search(os.environ.get("BENCH_ONLY", ""), work)


def title(work, case):
    return f"{work}: {case.lstrip('+@')}{', zarr' * ('@' in case)}{', cluster' * ('+' in case)}"


def calls():
    rows = [(work, case) for work, (cases, *_) in WORKS.items() for case in cases.split()]
    rows = [row for row in rows if is_wanted(title(*row))]
    ours = apart(measure, [row for row in rows if "+" not in row[1]], "here")
    ours |= apart(measure, [row for row in rows if "+" in row[1]], "cluster")
    for row, theirs in apart(measure, rows, "peer").items():
        yield beside(title(*row), ours[row], "the peer", theirs)


def commands():
    (place := Path(fresh())).mkdir()
    i, program = INPUTS["small"], Path(sys.executable).with_name("dvalid")
    pd.DataFrame(i.X).add_prefix("x").assign(y=i.y).to_csv(place / "rows.csv", index=False)
    start = partial(subprocess.run, cwd=place, capture_output=True, check=True)
    for command, script in COMMANDS.items():
        ours = timed(partial(start, [program, *command.split()]), 1)[0]
        theirs = timed(partial(start, [sys.executable, "-c", SCRIPT + script]), 1)[0]
        yield beside(f"commands: {command.split()[0]}", ours, "the peer", theirs)


def run():
    yield from calls()
    if is_wanted("commands"):
        with folder():
            yield from commands()
