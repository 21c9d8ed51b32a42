"""What the search route serves. Its inner sweeps take the other routes."""

from collections.abc import Mapping
from typing import Any

from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Request
from dvalid.routes.problem import Problem
from dvalid.routes.protocol import Cost
from dvalid.routes.search.tuning import Tuner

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
    from dvalid.routes.search import nested  # It uses the list of routes, which holds this one.

    return nested.cost(problem, [model.tuning() for model in models.values()], request)


def run(problem: Problem, models: Mapping[int, Any], ledger: Ledger) -> list[int]:
    """Tune each numbered search within each fold, and test what it chose."""
    from dvalid.routes.search import nested

    nested.run(problem, {number: model.tuning() for number, model in models.items()}, ledger)
    return []


def fit(problem: Problem, model: Any) -> Any:
    """Return a search that is tuned and refitted on all labelled rows."""
    return model.fit_on(problem)
