"""A ledger that saves what it books, and starts from what was saved before."""

import copy
import dataclasses
import threading
import uuid
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dvalid.engine.checkpoint.keeper import Checkpoint
from dvalid.engine.checkpoint.records import Codec
from dvalid.fingerprint import fingerprint
from dvalid.results.held_out import HeldOut
from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Outcome, Request
from dvalid.routes.choice import Leg
from dvalid.routes.problem import Problem

# These routes resume fold by fold. Any other resumes candidate by candidate, which suits those that
# share each pass among all the folds.
_BY_FOLD = ("refit", "stream", "subsample", "bagging", "search")
_CALLS = ("add", "add_neighbors", "forget_neighbors")


@dataclass(frozen=True)
class Entry:
    """An outcome, with what else its route said of it."""

    outcome: Outcome
    route: str
    chosen: dict[int, str]  # By fold.
    # Predictions that came ahead of it are numbered entries of their own.
    attempt: str
    n_parts: int


class KeptLedger(Ledger):
    """Failures are not saved: the next run may have the memory or the file that this one lacked."""

    def __init__(
        self,
        problem: Problem,
        checkpoint: Checkpoint,
        legs: Sequence[Leg],
        request: Request,
        held_out: HeldOut | None,
    ) -> None:
        recorder: Any = held_out and _Recorder(held_out, self)
        super().__init__(request, sum(len(leg.models) for leg in legs), recorder)
        self._checkpoint, self._held_out, self._legs = checkpoint, held_out, legs
        asked, classes = checkpoint.identity.with_classes(_asked(request))
        self._codec = Codec(classes, request.scoring.target)
        study = checkpoint.data_key(problem.source), problem.seed, asked
        self._keys = _keys(checkpoint, fingerprint(study), legs, request)
        self._attempt, self._n_parts = uuid.uuid4().hex[:16], Counter[int]()
        self._unclosed: defaultdict[int, list[Any]] = defaultdict(list)  # For `so_far`.
        self._n_booked = Counter[int]()
        self._lock, self._is_restored = threading.Lock(), False
        self._restore_all()

    def add(self, outcome: Outcome) -> None:
        """Book an outcome, and save it."""
        if outcome.folds.start in self.restored.get(outcome.candidate, ()):
            return
        if self.routes[outcome.candidate] in _BY_FOLD:
            self._book(outcome, self._held_out)
            self._save(outcome)
        else:
            self._book(outcome, self.held_out)

    def so_far(self) -> Ledger:
        """Return a copy in which what is unfinished is NaN."""
        with self._lock:
            ledger = _frozen(self)
            ledger.uncertainty = _frozen(self.uncertainty)
            unclosed = {number: list(parts) for number, parts in self._unclosed.items()}
        unfinished = np.ones(len(ledger.routes), bool)
        unfinished[[number for number in ledger._n_booked if number not in unclosed]] = False
        ledger.held_out = None
        ledger.confusion[unfinished] = ledger.fit_time[unfinished] = np.nan
        for number, parts in unclosed.items():
            for folds, *values in parts:
                own = number, slice(folds.start, folds.stop)
                ledger.fold_scores[own], ledger.fit_time[own], ledger.failure[own] = values
        return ledger

    def note(self, number: int | None, call: str, *arguments: Any) -> None:
        """Save a call that entered predictions, of one candidate or of all the neighbours'."""
        if number is None:
            (leg,) = (leg for leg in self._legs if leg.shares_table(self.request))
            number = min(leg.models, key=self._keys.__getitem__)
        key = f"{self._keys[number]}/{self._attempt}/{self._n_parts[number]}"
        self._n_parts[number] += 1
        self._checkpoint.put(key, (call, arguments), self._codec)

    def _close(self, key: tuple[int, int], whole: Outcome) -> None:
        super()._close(key, whole)
        if self._is_restored and self.routes[whole.candidate] not in _BY_FOLD:
            self._save(whole)  # These outcomes are many and quick, so a repeat's are saved as one.

    def _save(self, outcome: Outcome) -> None:
        number, route = outcome.candidate, self.routes[outcome.candidate]
        if any(outcome.failures) or (number, outcome.folds.start) in self.provisional:
            return
        folds = outcome.folds if self.chosen else ()
        chosen = {f: self.chosen[number, f] for f in folds if (number, f) in self.chosen}
        entry = Entry(outcome, route, chosen, self._attempt, self._n_parts[number])
        self._checkpoint.put(self._keys[number], entry, self._codec)

    def _book(self, outcome: Outcome, held_out: Any) -> None:
        """Book an outcome. Its predictions are saved on their own if `held_out` records them."""
        number, split = outcome.candidate, self.request.split
        with self._lock:
            for predictions in outcome.predictions if held_out else ():
                held_out.add(number, split.folds[outcome.folds.start].repeat, predictions)
            super().add(replace(outcome, predictions=()) if outcome.predictions else outcome)
            self._n_booked[number] += len(outcome.folds)
            if self._n_booked[number] == len(split.folds):
                self._unclosed.pop(number, None)
                return
            own = outcome.folds, outcome.scores, outcome.fit_times, outcome.failures
            self._unclosed[number] += [] if split.rowwise else [own]

    def _restore_all(self) -> None:
        position, keys = self._checkpoint.position, self._keys
        for leg in self._legs:
            saved = [number for number in leg.models if position(keys[number])]
            for number in sorted(saved, key=lambda number: position(keys[number])):
                self._restore(number)
        self._is_restored = True

    def _restore(self, number: int) -> None:
        n_folds, replayed = len(self.request.split.folds), Counter[str]()
        booked: set[int] = set()
        waiting: list[Entry] = []
        for entry in self._checkpoint.every(self._keys[number], self._codec):
            # Two runs at once save the same folds, perhaps in other batches.
            if booked.isdisjoint(entry.outcome.folds) and self._replay(number, entry, replayed):
                booked.update(entry.outcome.folds)
                waiting.append(entry)
            while waiting and (waiting[0].route in _BY_FOLD or len(booked) == n_folds):
                self._take_up(number, waiting.pop(0))
            if len(booked) == n_folds:
                self.restored[number] = range(n_folds)
                return
        booked.difference_update(*(entry.outcome.folds for entry in waiting))
        if booked:
            self.restored[number] = booked

    def _take_up(self, number: int, entry: Entry) -> None:
        self.routes[number] = entry.route
        self.chosen.update({(number, fold): text for fold, text in entry.chosen.items()})
        self._book(replace(entry.outcome, candidate=number), self._held_out)

    def _replay(self, number: int, entry: Entry, replayed: Counter[str]) -> bool:
        """Enter the predictions that came ahead of an outcome, and return whether all are there."""
        for part in range(replayed[entry.attempt], entry.n_parts):
            key = f"{self._keys[number]}/{entry.attempt}/{part}"
            noted = self._checkpoint.get(key, self._codec)
            if noted is None or noted[0] not in _CALLS:
                return False
            call, arguments = noted
            getattr(self._held_out, call)(*[number][: call == "add"], *arguments)
            replayed[entry.attempt] += 1
        return True


class _Recorder:
    """Held-out predictions, which some routes enter a block at a time."""

    def __init__(self, held_out: HeldOut, ledger: KeptLedger) -> None:
        self._held_out, self._ledger = held_out, ledger

    def __getattr__(self, name: str) -> Any:
        return getattr(self._held_out, name)

    def add(self, candidate: int, *arguments: Any) -> None:
        self._held_out.add(candidate, *arguments)
        self._ledger.note(candidate, "add", *arguments)

    def add_neighbors(self, *arguments: Any) -> None:
        self._held_out.add_neighbors(*arguments)
        self._ledger.note(None, "add_neighbors", *arguments)

    def forget_neighbors(self) -> None:
        self._held_out.forget_neighbors()
        self._ledger.note(None, "forget_neighbors")


def _frozen[Holder](holder: Holder) -> Holder:
    """Return a copy with its own arrays and dicts."""
    twin = copy.copy(holder)
    vars(twin).update(
        {k: v.copy() for k, v in vars(holder).items() if isinstance(v, np.ndarray | dict)}
    )
    return twin


def _asked(request: Request) -> dict[str, Any]:
    """Return a request's fields, with the fingerprint of its folds in place of them."""

    def fields(value: Any) -> dict[str, Any]:
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}

    return fields(request) | {"split": fields(request.split) | {"folds": len(request.split.folds)}}


def _keys(
    checkpoint: Checkpoint, study: str, legs: Sequence[Leg], request: Request
) -> dict[int, str]:
    keys: dict[int, str] = {}
    for leg in legs:
        own = {n: checkpoint.key(study, leg.route.NAME, model) for n, model in leg.models.items()}
        if leg.shares_table(request):
            company = fingerprint(sorted(own.values()))
            own = {number: fingerprint(key, company) for number, key in own.items()}
        keys |= own
    return keys
