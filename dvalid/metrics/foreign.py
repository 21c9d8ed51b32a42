"""Users' functions and scikit-learn's scorers, which need all predictions in one place."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from dvalid.arrays import Array
from dvalid.errors import InputError, one_of
from dvalid.metrics.protocol import (
    METHODS,
    UNBOUNDED,
    MergeableMetric,
    Predictions,
    check_bounds,
)
from dvalid.signatures import keywords
from dvalid.target import Target

_RANKING = ("roc_auc_score", "average_precision_score")
_BOUNDS = {  # Of scikit-learn's functions, by name.
    r"(balanced_|top_k_)?accuracy_score|(f1|fbeta|jaccard|precision|recall)_score": (0, 1),
    "|".join(_RANKING): (0, 1),
    r"cohen_kappa_score|matthews_corrcoef": (-1, 1),
    r"(r2|d2_\w+|explained_variance)_score": (-np.inf, 1),
    r"\w+_(error|loss|deviance)": (0, np.inf),
}


@dataclass(frozen=True)
class Gathered:
    """The predictions themselves."""

    parts: tuple[Predictions, ...]

    @classmethod
    def summarise(cls, predictions: Predictions) -> Self:
        """Keep a copy of one block, as the caller may reuse its arrays."""
        return cls((predictions.take(np.arange(len(predictions.rows))),))

    def merge(self, other: Self) -> Self:
        """Keep both."""
        return type(self)(self.parts + other.parts)

    @property
    def whole(self) -> Predictions:
        """All rows, in row order: a fresh copy, as a user's function may write to it."""
        joined = Predictions.join(self.parts)
        return joined.take(np.argsort(joined.rows, kind="stable"))


@dataclass(frozen=True)
class Metric:
    """A metric from any `function(y_true, y_pred)`.

    It is called on all held-out predictions at once, which takes memory for every row. On weighted
    data it must accept `sample_weight`.

    Parameters
    ----------
    name : str
    function : callable
    greater_is_better : bool
    needs : {"predict", "predict_proba", "decision_function"}
        The model's method that gives `y_pred`. With two classes, the last two give the positive
        class's column alone.
    bounds : (float, float)
        The least and the greatest value that it can take, to which its interval is clipped.

    Examples
    --------
    >>> from sklearn.metrics import max_error
    >>> Metric("worst", max_error, greater_is_better=False).name
    'worst'
    """

    name: str
    function: Callable[..., float]
    _: KW_ONLY
    greater_is_better: bool
    needs: str = "predict"
    bounds: tuple[float, float] = UNBOUNDED

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not callable(self.function):
            raise InputError(
                f"Metric({self.name!r}, {self.function!r}) is not allowed. "
                "Pass a name, then a function(y_true, y_pred)."
            )
        one_of("needs", self.needs, *METHODS)
        one_of("greater_is_better", self.greater_is_better, True, False)
        check_bounds(self.bounds)

    def mergeable(self, weighted: bool) -> MergeableMetric:
        """Return it in the form of the built-in metrics."""
        if weighted and not _takes_weights(self.function):
            raise _unweighted(self.name)
        ranks = _ranks(self.function)
        return MergeableMetric(
            self.name,
            Gathered,
            partial(_finish, self._call, ranks),
            greater_is_better=self.greater_is_better,
            needs=(self.needs,),
            pooled=not ranks,
            bounds=self.bounds,
        )

    def _call(self, p: Predictions) -> float:
        output = p.outputs[self.needs]
        if self.needs == "predict":
            output = p.target.decode(output)
        elif p.target.n_classes == 2:
            output = output[:, p.target.positive]
        return float(self.function(p.target.decode(p.observed), output, **_weights(p)))


def is_scorer(candidate: Any) -> bool:
    """Return whether `make_scorer` or `get_scorer` made an object."""
    return type(candidate).__module__.startswith("sklearn.metrics.") and callable(candidate)


def from_scorer(scorer: Any, name: str | None, target: Target, weighted: bool) -> MergeableMetric:
    """Return a scikit-learn scorer as a metric, sign and all."""
    description, needs = repr(scorer), _needs(scorer, target)
    function = description.removeprefix("make_scorer(").split(",")[0].rstrip(")")
    is_negated, (least, most) = "greater_is_better=False" in description, _bounds(function)
    if name is None:
        name = f"neg_{function}" if is_negated else function
    if weighted and "sample_weight" not in scorer.get_metadata_routing().score.requests:
        raise _unweighted(name)
    return MergeableMetric(
        name,
        Gathered,
        partial(_finish, partial(_replay, scorer, needs), _ranks(scorer)),
        greater_is_better=True,
        needs=needs,
        pooled=not _ranks(scorer),
        bounds=(-most, -least) if is_negated else (least, most),
    )


def _bounds(function: str) -> tuple[float, float]:
    known = (bounds for names, bounds in _BOUNDS.items() if re.fullmatch(names, function))
    return next(known, UNBOUNDED) if function in metrics.__all__ else UNBOUNDED


def _ranks(function: Any) -> bool:
    return any(name in repr(function) for name in _RANKING)


def _finish(call: Callable[[Predictions], float], ranks: bool, state: Gathered) -> float:
    """Call a function unless its value is undefined, where it might raise or answer 0."""
    p = state.whole
    if not p.weight:
        return np.nan
    if ranks and p.target.n_classes:
        held = np.bincount(p.observed, p.weights, p.target.n_classes)
        if not held.all():
            return np.nan
    return call(p)


def _takes_weights(function: Callable[..., Any]) -> bool:
    try:
        return "sample_weight" in keywords(function)
    except ValueError:  # Some compiled functions have no signature.
        return False


def _unweighted(name: str) -> InputError:
    return InputError(
        f"The metric {name!r} does not take sample_weight, and the data has weights. "
        "Give its function that parameter, or leave the weights out of the dataset."
    )


def _weights(p: Predictions) -> dict[str, Any]:
    return {} if p.weights is None else {"sample_weight": p.weights}


class _Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    score = property()  # Withdrawn: the real model's own score may be another.


class _Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    score = property()


class _AskedFor(Exception):
    pass


def _stand_in(target: Target, answers: dict[str, Array | None]) -> Any:
    """An estimator that gives stored answers, so that a scorer can score pooled predictions."""

    def method(name: str) -> Callable[[Any], Array]:
        def answer(X: Any) -> Array:
            if (stored := answers[name]) is None:
                raise _AskedFor(name)
            return stored

        answer.__name__ = name
        return answer

    model: Any = _Regressor() if target.classes is None else _Classifier()
    vars(model).update({name: method(name) for name in answers}, classes_=target.classes)
    return model


def _needs(scorer: Any, target: Target) -> tuple[str, ...]:
    """Find the methods that a scorer would use, by withdrawing each one that it asks for."""
    needs: list[str] = []
    while True:
        offered: dict[str, Array | None] = {m: None for m in METHODS if m not in needs}
        try:
            scorer(_stand_in(target, offered), np.zeros((1, 1)), np.zeros(1))
        except _AskedFor as asked:
            needs.append(asked.args[0])
            continue
        except AttributeError:
            if not needs:
                raise InputError(
                    f"{scorer!r} uses none of {', '.join(METHODS)}. Pass a scorer that "
                    "make_scorer built on one of them."
                ) from None
        except ValueError as error:
            raise InputError(
                f"{scorer!r} does not suit this target: {error} Choose another metric."
            ) from None
        return tuple(needs)


def _replay(scorer: Any, needs: tuple[str, ...], p: Predictions) -> float:
    if p.outputs.keys().isdisjoint(needs):
        raise ValueError(f"The folds' models differ in giving {' or '.join(needs)}.")
    answers: dict[str, Array | None] = dict(p.outputs)
    if "predict" in answers:
        answers["predict"] = p.target.decode(p.outputs["predict"])
    if "decision_function" in answers and p.target.n_classes == 2:
        answers["decision_function"] = p.outputs["decision_function"][:, 1]
    X = np.empty((len(p.rows), 0))
    return float(
        scorer(_stand_in(p.target, answers), X, p.target.decode(p.observed), **_weights(p))
    )
