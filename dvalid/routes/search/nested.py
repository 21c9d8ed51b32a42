"""Double cross-validation, flattened: many outer folds are tuned together, then tested together."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from dvalid.errors import InputError
from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Outcome, Request
from dvalid.routes.journeys import Journey, book, travel, wave_size
from dvalid.routes.problem import Problem
from dvalid.routes.protocol import Cost
from dvalid.routes.search.relay import Relay, one_fold
from dvalid.routes.search.tuning import Tuning
from dvalid.splits.protocol import Splitter


def cost(problem: Problem, tunings: Sequence[Tuning], request: Request) -> Cost:
    """Return what the searches would spend."""
    split, tasks, passes, costs = request.split, 0, 0, []
    sizes = [0] if split.rowwise else [fold.sizes[0] for fold in split.folds]
    fold = int(np.argmax(sizes))
    for tuning in tunings:
        try:
            journey = inner_journey(problem, request, fold, tuning)
        except InputError:
            tuning.request(problem)  # If all the rows will do, a fold has too few: `run` books it.
            continue
        inner = journey.costs()
        # Any candidate may be chosen, so each must fit; but only one will be fitted.
        any_one = Journey(problem, tuning.models, one_fold(request, fold)).costs()
        one = Journey(problem, [tuning.models[0]], one_fold(request, fold)).costs()
        tasks += len(split.folds) * sum(own.tasks for own in inner + one)
        passes += len(split.folds) * sum(own.passes for own in inner + one)
        costs += inner + any_one
    memory = max((own.memory for own in costs), default=0)
    scratch = max((own.scratch for own in costs), default=0)
    refusal = next((own.refusal for own in costs if own.refusal), None)
    return Cost(tasks, passes, memory, scratch, refusal)


def run(problem: Problem, tunings: dict[int, Tuning], ledger: Ledger) -> None:
    """Book each numbered search on each outer fold."""
    folds = range(len(ledger.request.split.folds))
    places = ((n, fold) for n in tunings for _, run in ledger.unbooked([n], folds) for fold in run)
    size = min(
        wave_size(problem, not isinstance(cv, Splitter), getattr(cv, "repeats", 1))
        for cv in (tuning.splitter for tuning in tunings.values())
    )
    while wave := list(islice(places, size)):
        journeys = {}
        for number, fold in wave:
            try:
                journeys[number, fold] = inner_journey(
                    problem, ledger.request, fold, tunings[number]
                )
            except InputError as error:  # As when the fold has fewer rows than there are folds.
                _fail(ledger, number, fold, 0.0, error)
        sweeps = travel(list(journeys.values())) if journeys else []
        chosen = [
            test
            for (number, fold), inner in zip(journeys, sweeps, strict=True)
            if (test := _choose(tunings[number], inner, ledger, number, fold))
        ]
        if chosen:
            tests = [Journey(problem, [model], relay.request) for model, relay in chosen]
            book(tests, [relay for _, relay in chosen])


def inner_journey(problem: Problem, request: Request, fold: int, tuning: Tuning) -> Journey:
    """Return a search's sweep on the training rows of an outer fold."""
    training = problem.within(request.split.side(fold, 0))
    return Journey(training, tuning.models, tuning.request(training, is_shown=False))


def _choose(
    tuning: Tuning, inner: Ledger, outer: Ledger, number: int, fold: int
) -> tuple[Any, Relay] | None:
    """Return the chosen model and where to book its test, or book the search's failure."""
    seconds = float(inner.fit_time.sum())
    try:
        best = tuning.choose(inner)
    except Exception as error:
        _fail(outer, number, fold, seconds, error)
        return None
    outer.chosen[number, fold] = tuning.described(best)
    if not inner.is_settled:
        outer.provisional.add((number, fold))
    return tuning.models[best], Relay(outer, number, fold, seconds)


def _fail(outer: Ledger, number: int, fold: int, seconds: float, error: Exception) -> None:
    outer.chosen[number, fold] = ""
    outer.add(Outcome.failed(outer.request, number, fold, seconds, error))
