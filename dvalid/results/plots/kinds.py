"""The kinds of plot, and what each needs of a result."""

from collections.abc import Callable
from dataclasses import dataclass

import xarray as xr

from dvalid.errors import InputError
from dvalid.results.plots import confusion, curves, forests, parameter, rows, scores
from dvalid.results.plots.reading import table, varying


@dataclass(frozen=True)
class Need:
    """Something that a result must hold, and how to get one that does."""

    is_met: Callable[[xr.Dataset], bool]
    what: str
    remedy: str


@dataclass(frozen=True)
class Kind:
    """A function of (sheet, result, options) that draws, and a caption for what it draws."""

    draw: Callable[..., None]
    needs: tuple[Need, ...]
    caption: str

    def unmet(self, result: xr.Dataset) -> Need | None:
        """Return the first need that a result does not meet."""
        return next((need for need in self.needs if not need.is_met(result)), None)


def _holds(names: str, what: str, remedy: str) -> Need:
    return Need(lambda result: all(name in result for name in names.split()), what, remedy)


def _has_classes(result: xr.Dataset) -> bool:
    return "confusion" in result or "probability" in result or result["observed"].dtype.kind != "f"


_SCORES = _holds("score", "scores", "Pass the result of sweep, cross_validate or score.")
_ONE_SIZE = Need(
    lambda result: "train_size" not in result.dims,
    "one training size",
    "Select one, as in result.isel(train_size=-1).",
)
_ROWS = _holds(
    "observed prediction tested",
    "held-out predictions",
    "Run sweep or cross_validate with predictions=True.",
)
_CLASSES = Need(_has_classes, "classes", "For a regression, pass kind='predictions'.")
_NUMBERS = Need(
    lambda result: not _has_classes(result),
    "a numeric target",
    "For classes, pass kind='confusion' or kind='misclassified'.",
)
_FOLDS = _holds(
    "fold_score fold",
    "the scores of folds, which row-wise leave-one-out lacks too",
    "Run sweep or cross_validate with cv=dv.KFold().",
)
_RANKED = (
    _ROWS,
    _CLASSES,
    _holds("probability", "probabilities", "Use a model that has predict_proba."),
    _holds(
        "fold",
        "folds of several rows, as ranking across the folds' models would be biased",
        "Run the study with cv=dv.KFold().",
    ),
)
_GRID = Need(
    lambda result: bool(varying(result)), "a parameter that varies", "Run sweep with grid=."
)

KINDS = {
    "oob": Kind(
        forests.oob,
        (_holds("oob_error coverage mode", "out-of-bag errors", "Pass the result of oob_error."),),
        "The out-of-bag score of the first trees together (cumulative), of each alone (individual) "
        "and of all (ensemble). Coverage is the share of rows that had an out-of-bag prediction.",
    ),
    "null": Kind(
        scores.null,
        (_holds("score null_score", "permuted scores", "Pass the result of y_randomization."),),
        "The scores with the target permuted, which chance alone gives, beside the real ones.",
    ),
    "importance": Kind(
        forests.importance,
        (_holds("importance feature", "importances", "Pass the result of oob_importance."),),
        "How much each tree's out-of-bag error rises when one feature is permuted: the mean over "
        "the trees, divided by its standard deviation.",
    ),
    "learning_curve": Kind(
        scores.learning_curve,
        (_holds("score train_size", "training sizes", "Pass the result of learning_curve."),),
        "The score against the size of the training set.",
    ),
    "parameter": Kind(
        parameter.parameter, (_SCORES, _GRID, _ONE_SIZE), "The score against a parameter."
    ),
    "candidates": Kind(scores.candidates, (_SCORES, _ONE_SIZE), "The candidates, the best first."),
    "folds": Kind(scores.folds, (_FOLDS, _ONE_SIZE), "The score in each fold."),
    "confusion": Kind(
        confusion.confusion,
        (
            _holds("confusion", "a confusion matrix", "Pass a classifier's sweep or score."),
            _ONE_SIZE,
        ),
        "Rows, or their weight, by actual and predicted class; with repeats, the mean over them.",
    ),
    "predictions": Kind(
        rows.predictions,
        (_ROWS, _NUMBERS),
        "Predictions against the observed values. Perfect ones would lie on the dashed line.",
    ),
    "roc": Kind(curves.roc, _RANKED, "ROC curves, each class against the rest. Dotted: chance."),
    "precision_recall": Kind(
        curves.precision_recall, _RANKED, "Precision against recall. AP is the average precision."
    ),
    "misclassified": Kind(
        rows.misclassified, (_ROWS, _CLASSES), "The rows by class, the misclassified crossed out."
    ),
}


def possible(result: xr.Dataset) -> list[str]:
    """Return the kinds that a result can give, the one that suits it best first."""
    kinds = [name for name, kind in KINDS.items() if not kind.unmet(result)]
    if not kinds:
        raise InputError(
            f"No plot can be drawn from {sorted(map(str, result))} alone. Pass the whole result."
        )
    return sorted(kinds, key=lambda name: not tells_much(name, result))


def tells_much(kind: str, result: xr.Dataset) -> bool:
    """Return whether a possible plot shows more than a lone point or a tangle."""
    if kind == "parameter":
        numeric = [n for n in varying(result) if result[f"param_{n}"].dtype.kind in "iuf"]
        one_model = len(set(map(str, table(result, "model", "candidate")))) == 1
        return one_model and bool(numeric) and len(varying(result)) <= 2
    along = {"candidates": "candidate", "folds": "fold", "learning_curve": "train_size"}
    return kind not in along or result.sizes.get(along[kind], 1) > 1
