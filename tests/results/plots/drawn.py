"""Small studies, and ways to read what was drawn."""

import io
from functools import cache

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes, load_iris, make_classification
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

import dvalid as dv

IRIS = load_iris(return_X_y=True)
DIABETES = load_diabetes(return_X_y=True)
TWO = make_classification(300, 4, flip_y=0.2, random_state=0)
ALL = {"train_score": True, "predictions": True}
ALPHAS = [0.001, 0.01, 0.1, 1.0, 10.0]
NAMES = np.array(["setosa", "versicolor", "virginica"])

STUDIES = {
    "jang": lambda: dv.cross_validate(
        QuadraticDiscriminantAnalysis(), IRIS, cv=dv.KFold(order="interleaved"), **ALL
    ),
    "ridge": lambda: dv.sweep(Ridge(), DIABETES, grid={"alpha": ALPHAS}, **ALL),
    "models": lambda: dv.sweep(
        {"bayes": GaussianNB(), "qda": QuadraticDiscriminantAnalysis()},
        (IRIS[0], NAMES[IRIS[1]]),
        grid={"bayes": {"var_smoothing": [1e-9, 10, -1]}},
        cv=dv.Holdout(repeats=3),
        **ALL,
    ),
    "leave-one-out": lambda: dv.cross_validate(
        QuadraticDiscriminantAnalysis(), IRIS, cv=dv.LeaveOneOut(), predictions=True
    ),
    "score": lambda: dv.score(Ridge().fit(*DIABETES), DIABETES),
    "cube": lambda: dv.oob_error(dv.ForestClassifier(12), IRIS),
    "importance": lambda: dv.oob_importance(dv.ForestClassifier(12), IRIS),
    "learning": lambda: dv.learning_curve(Ridge(0.1), DIABETES, sizes=[200, 20, 60]),
    "null": lambda: dv.y_randomization(Ridge(0.1), DIABETES, n_permutations=19, metrics="r2"),
}


@cache
def study(name):
    return STUDIES[name]()


def draw(result, kind=None, **options):
    return dv.plot(result, kind, ax=Figure().add_subplot(), **options)


def render(ax):
    """Matplotlib parses text, and misses glyphs, only now."""
    ax.figure.savefig(io.BytesIO(), format="raw", dpi=30)
    return ax


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def rows(ax):
    return [text.get_text() for text in ax.get_yticklabels()]


def everything(ax):
    """Return all numbers and words on some axes, for comparing two."""
    return (
        [line.get_xydata() for line in ax.lines],
        [np.asarray(dots.get_offsets()) for dots in ax.collections],
        [path.vertices for shapes in ax.collections for path in shapes.get_paths()],
        [np.ma.filled(image.get_array(), np.nan) for image in ax.images],
        [patch.get_verts() for patch in ax.patches],
        [ax.get_title(), ax.get_xlabel(), ax.get_ylabel(), *rows(ax)],
        legend(ax) if ax.get_legend() else [],
    )
