"""Collect a sweep's outcomes, in whatever order they arrive."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from dvalid.metrics.classes import Confusion
from dvalid.results.held_out import HeldOut, allocate
from dvalid.results.intervals import Uncertainty
from dvalid.results.outcome import Outcome, Request, TunedOutcome


class Ledger:
    """The arrays of a sweep. Metric states are dropped as soon as a repeat is complete."""

    def __init__(self, request: Request, n_candidates: int, held_out: HeldOut | None) -> None:
        self.request, self.held_out = request, held_out
        split, scoring = request.split, request.scoring
        # Row-wise leave-one-out is booked as one fold.
        self.folds = list(split.unlike)
        self._rowwise, self._repeats = split.rowwise, [fold.repeat for fold in self.folds]
        self._n_folds = Counter(self._repeats)
        if split.rowwise:
            self._n_folds[0] = len(split.folds)
        scores, k = (request.n_sides, len(scoring.metrics)), scoring.target.n_classes
        self.fold_scores = np.full((n_candidates, len(self.folds), *scores), np.nan)
        self.repeat_scores = np.full((n_candidates, len(self._n_folds), *scores), np.nan)
        self.confusion = allocate((n_candidates, k, k), 0.0)
        self.fit_time = np.zeros((n_candidates, len(self.folds)))
        self.failure = np.full((n_candidates, len(self.folds)), "", object)
        self.routes = np.full(n_candidates, "", object)
        self.chosen: dict[tuple[int, int], str] = {}  # By (candidate, fold), for a `Search`.
        self.restored: dict[int, Collection[int]] = {}  # By candidate, the folds that need no fit.
        # The (candidate, fold) pairs in which a `Search` chose without a candidate that had failed.
        self.provisional: set[tuple[int, int]] = set()
        self.error_bound = 0.0
        n_tested = len(split.folds) if len(split.folds) > 1 else self.folds[0].sizes[1]
        self.uncertainty = Uncertainty(scoring, n_candidates, len(self._n_folds), n_tested)
        self._open: defaultdict[tuple[int, int], list[Outcome]] = defaultdict(list)
        self._n_received: Counter[tuple[int, int]] = Counter()
        self._first_error: Any = None
        self._any_success = False

    def add(self, outcome: Outcome) -> None:
        """Book one outcome."""
        key = outcome.candidate, self._repeats[0 if self._rowwise else outcome.folds.start]
        if isinstance(outcome, TunedOutcome):
            self.chosen[outcome.candidate, outcome.folds.start] = outcome.chosen
        if outcome.predictions:
            for predictions in outcome.predictions if self.held_out else ():
                self.held_out.add(*key, predictions)  # type: ignore[union-attr]
            outcome = replace(outcome, predictions=())
        self._open[key].append(outcome)
        self._n_received[key] += len(outcome.folds)
        if self._n_received[key] == self._n_folds[key[1]]:
            # Merging in fold order makes equal candidates round alike, so that the first wins.
            self._close(key, Outcome.join(sorted(self._open.pop(key), key=lambda o: o.folds.start)))

    def receive(self, _: int, outcomes: list[Outcome]) -> None:
        """Book the result of a job, for `Engine.run`."""
        for outcome in outcomes:
            self.add(outcome)

    def unbooked(
        self, candidates: Sequence[int], folds: Sequence[int]
    ) -> Iterator[tuple[list[int], range]]:
        """Cut some candidates on a run of folds into the batches that a checkpoint lacks."""
        whole, batches = range(folds[0], folds[-1] + 1), defaultdict(list)
        for candidate in candidates:
            for run in _gaps(whole, self.restored.get(candidate, ())):
                batches[run].append(candidate)
        return ((own, run) for run, own in batches.items())

    def n_unbooked(self, candidates: Iterable[int]) -> int:
        """Return how many fits some candidates still need."""
        n_folds = len(self.request.split.folds)
        return sum(n_folds - len(self.restored.get(candidate, ())) for candidate in candidates)

    @property
    def is_settled(self) -> bool:
        """Whether no fit failed, nor any within a search. A failure may pass on a second try."""
        return not (self.provisional or any(self.failure.flat))

    def raise_if_all_failed(self) -> None:
        """Raise the first error if not one fit succeeded."""
        if not self._any_success:
            raise self._first_error

    def _close(self, key: tuple[int, int], whole: Outcome) -> None:
        candidate, scoring = whole.candidate, self.request.scoring
        if self._rowwise:
            self.fit_time[candidate] = sum(whole.fit_times)
            self.failure[candidate] = next(filter(None, whole.failures), "")
        else:
            own = candidate, slice(whole.folds.start, whole.folds.stop)
            self.fold_scores[own], self.fit_time[own] = whole.scores, whole.fit_times
            self.failure[own] = whole.failures
        self.error_bound = max(self.error_bound, whole.error_bound)
        self._any_success |= not all(whole.failures)
        if whole.error is not None:
            self._first_error = whole.error if key == (0, 0) else self._first_error
            self.confusion[candidate] = np.nan
            return
        for side, states in enumerate(whole.states):
            self.repeat_scores[key][side] = scoring.pool(states, whole.scores[:, side])
        self.uncertainty.add(*key, whole.states[0])
        if scoring.target.n_classes:
            table = scoring.state(whole.states[0], Confusion).tabulated()
            self.confusion[candidate] += table / len(self._n_folds)


def _gaps(folds: range, booked: Collection[int]) -> list[range]:
    if not booked:
        return [folds]
    runs = (list(run) for is_booked, run in groupby(folds, booked.__contains__) if not is_booked)
    return [range(run[0], run[-1] + 1) for run in runs]
