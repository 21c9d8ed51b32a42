"""Let any route run a single fold of a study, for a single candidate."""

import math
from dataclasses import dataclass, replace
from typing import Any

from dvalid.metrics.protocol import Predictions
from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Outcome, Request
from dvalid.splits.folds import Split


def one_fold(request: Request, fold: int) -> Request:
    """Return the request for one of a request's folds."""
    split, scoring = request.split, request.scoring
    if split.rowwise:  # One row has no score of its own, and a user's metric may warn of that.
        metrics = tuple(replace(metric, finish=_undefined) for metric in scoring.metrics)
        scoring = replace(scoring, metrics=metrics)
    alone = Split([split.folds[fold]], f"{split.fingerprint}/{fold}")
    return replace(request, split=alone, scoring=scoring)


def _undefined(state: Any) -> float:
    return math.nan


class Relay(Ledger):
    """The ledger of `one_fold`, which books in the whole study's."""

    def __init__(self, whole: Ledger, candidate: int, fold: int, seconds: float) -> None:
        held_out: Any = whole.held_out and _HeldOut(whole, candidate, fold)
        super().__init__(one_fold(whole.request, fold), 1, held_out)
        self._whole, self._candidate, self._fold, self._seconds = whole, candidate, fold, seconds

    def add(self, outcome: Outcome) -> None:
        """Book the fold's outcome, with the seconds that were spent on it before."""
        if self.provisional:  # The chosen model is a search too.
            self._whole.provisional.add((self._candidate, self._fold))
        folds, times = range(self._fold, self._fold + 1), (outcome.fit_times[0] + self._seconds,)
        self._whole.add(replace(outcome, candidate=self._candidate, folds=folds, fit_times=times))


@dataclass(frozen=True)
class _HeldOut:
    whole: Ledger
    candidate: int
    fold: int

    def add(self, candidate: int, repeat: int, predictions: Predictions) -> None:
        repeat = self.whole.request.split.folds[self.fold].repeat
        self.whole.held_out.add(self.candidate, repeat, predictions)  # type: ignore[union-attr]

    def add_neighbors(self, *_: Any) -> None:
        """Keep none, since their number differs from fold to fold."""

    def forget_neighbors(self) -> None:
        pass
