"""The .632 and .632+ estimates of Efron and Tibshirani (1997).

A bootstrap's error is too high, since a sample holds only 63.2% of the rows. These weigh it
against the inside test's, which is too low.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from dvalid.arrays import Floats
from dvalid.metrics.classes import ClassTotals
from dvalid.metrics.protocol import MergeableMetric, Predictions, ratio
from dvalid.metrics.regression import Residuals
from dvalid.metrics.scoring import BUILT_IN, Scoring
from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Request
from dvalid.routes.journeys import Journey
from dvalid.routes.schemes import cut
from dvalid.splits.splitters import Resubstitution

_DRAWN = 0.632


@dataclass(frozen=True)
class _Spreads:
    """The moments of the observed values and of the predicted ones."""

    observed: Residuals
    predicted: Residuals

    @classmethod
    def summarise(cls, p: Predictions) -> Self:
        predicted = replace(p, observed=p.outputs["predict"])
        return cls(Residuals.summarise(p), Residuals.summarise(predicted))

    def merge(self, other: Self) -> Self:
        return type(self)(
            self.observed.merge(other.observed), self.predicted.merge(other.predicted)
        )


def _blind_mse(s: _Spreads) -> float:
    variances = ratio(s.observed.spread + s.predicted.spread, s.observed.weight)
    return float(np.mean(variances + (s.observed.mean - s.predicted.mean) ** 2))


def _blind_error(s: ClassTotals) -> float:
    return float(1 - ratio(s.actual @ s.predicted, s.actual.sum() ** 2))


# The no-information rates: the loss over all pairs of one row's target and any row's prediction.
_BLIND = {
    "error": MergeableMetric("blind", ClassTotals, _blind_error, greater_is_better=False),
    "mse": MergeableMetric("blind", _Spreads, _blind_mse, greater_is_better=False),
}


def _loss(scoring: Scoring) -> tuple[str, list[int]]:
    """Return the loss that the estimates are defined for, and where it is among the metrics."""
    name = "error" if scoring.target.n_classes else "mse"
    finish = BUILT_IN[name].finish
    return name, [i for i, metric in enumerate(scoring.metrics) if metric.finish is finish]


def inside_tests(journey: Journey) -> list[Journey]:
    """Return the one further journey that a bootstrap needs, and none for other splits."""
    problem, (name, places) = journey.problem, _loss(journey.request.scoring)
    if not (journey.request.split.has_copies and places):
        return []
    scoring = Scoring.of([name, _BLIND[name]], problem.target, problem.weighted, confusion=True)
    request = Request(cut(Resubstitution(), problem), scoring, False, False)
    # A route may set a model up for the groups of copies, which these rows do not have.
    return [Journey(problem, [clone(model) for model in journey.models], request)]


def estimates_632(ledger: Ledger, inside: Ledger | None = None) -> dict[str, Any]:
    """Return a bootstrap's two further variables, which are NaN for other metrics."""
    if not ledger.request.split.has_copies:
        return {}
    left_out = ledger.repeat_scores[:, :, 0].mean(axis=1)
    plain, plus = np.full((2, *left_out.shape), np.nan)
    for i in _loss(ledger.request.scoring)[1] if inside else ():
        apparent, blind = inside.repeat_scores[:, 0, 0].T  # type: ignore[union-attr]
        plain[:, i] = (1 - _DRAWN) * apparent + _DRAWN * left_out[:, i]
        plus[:, i] = plain[:, i] + _overfit_penalty(apparent, left_out[:, i], blind)
    dimensions = "candidate", "metric"
    return {"score_632": (dimensions, plain), "score_632plus": (dimensions, plus)}


def _overfit_penalty(apparent: Floats, left_out: Floats, blind: Floats) -> Floats:
    excess = np.maximum(np.minimum(left_out, blind) - apparent, 0)
    rate = np.divide(excess, blind - apparent, out=np.zeros_like(excess), where=excess > 0)
    return np.asarray(excess * (1 - _DRAWN) * _DRAWN * rate / (1 - (1 - _DRAWN) * rate))
