"""Double cross-validation, flattened: many outer folds are tuned together, then tested together.

The inner sweeps and the tests take the other routes.
"""

from collections.abc import Mapping
from dataclasses import replace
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
from dvalid.routes.search.tuning import Tuner, Tuning
from dvalid.splits.protocol import Splitter

NAME = "search"
HOW = "each outer fold's training rows get a sweep of their own, and its choice is then tested"
IS_SHORTCUT = False


def declines(model: Any, problem: Problem, request: Request | None) -> str | None:
    """Serve dvalid's own class, and no subclass."""
    if not isinstance(model, Tuner):
        return ""
    if "tuning" not in vars(type(model)):
        return f"{type(model).__name__} is a subclass, and may fit in a way of its own"
    if request and not request.split.in_row_order:
        return "the folds list their training rows out of order"
    return None


def cost(problem: Problem, models: Mapping[int, Any], request: Request) -> Cost:
    """Return what `run` would spend, taking every outer fold to be like the largest."""
    split, spent, possible = request.split, [], []
    fold = int(np.argmax([fold.sizes[0] for fold in split.unlike]))
    for tuning in (model.tuning() for model in models.values()):
        try:
            journey = inner_journey(problem, request, fold, tuning)
        except InputError:
            tuning.request(problem)  # If all the rows will do, a fold has too few: `run` books it.
            continue
        inner, test = journey.costs(), one_fold(request, fold)
        # Any candidate may be chosen, so each must fit; but only one will be fitted.
        possible += inner + Journey(problem, tuning.models, test).costs()
        spent += inner + Journey(problem, [tuning.models[0]], test).costs()
    each, n_folds = Cost.of_all(spent), len(split.folds)
    return replace(Cost.of_all(possible), tasks=n_folds * each.tasks, passes=n_folds * each.passes)


def run(problem: Problem, models: Mapping[int, Any], ledger: Ledger) -> list[int]:
    """Tune each numbered search within each outer fold, and test what it chose."""
    tunings = {number: model.tuning() for number, model in models.items()}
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
    return []


def fit(problem: Problem, model: Any) -> Any:
    """Return a search that is tuned and refitted on all labelled rows."""
    return model.fit_on(problem)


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
