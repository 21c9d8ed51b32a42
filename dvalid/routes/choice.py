"""Send each model down the first route that serves it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Request
from dvalid.routes.bagging import route as bagging
from dvalid.routes.moments import route as moments
from dvalid.routes.neighbors import route as neighbors
from dvalid.routes.problem import Problem
from dvalid.routes.protocol import Route
from dvalid.routes.refit import route as refit
from dvalid.routes.stream import route as stream
from dvalid.routes.stream.logistic import route as logistic

ROUTES: tuple[Route, ...] = (
    bagging,
    moments,
    neighbors,
    stream.INCREMENTAL,
    stream.SUBSAMPLE,
    logistic,
    refit,
)


@dataclass(frozen=True)
class Leg:
    """A route, with the numbered candidates that take it and the reasons why."""

    route: Route
    models: dict[int, Any] = field(default_factory=dict)
    reasons: dict[str, None] = field(default_factory=dict)


def choose(
    models: Sequence[Any], problem: Problem, request: Request | None, shortcuts: bool
) -> list[Leg]:
    """Return the routes that are taken."""
    legs = [Leg(route) for route in ROUTES if shortcuts or not route.IS_SHORTCUT]
    for number, model in enumerate(models):
        declined = [] if shortcuts else ["shortcuts=False"]
        for leg in legs:
            if (reason := leg.route.declines(model, problem, request)) is None:
                leg.models[number] = model
                leg.reasons.update(dict.fromkeys([leg.route.HOW, *filter(None, declined)]))
                break
            declined.append(reason)
    return [leg for leg in legs if leg.models]


def travel(legs: list[Leg], problem: Problem, ledger: Ledger) -> list[str]:
    """Run each route, and return the name of the one that each candidate took."""
    taken: dict[int, str] = {}
    handed_back: dict[int, Any] = {}
    for leg in legs:
        taken |= dict.fromkeys(leg.models, leg.route.NAME)
        handed_back |= {n: leg.models[n] for n in leg.route.run(problem, leg.models, ledger)}
    if handed_back:
        check([Leg(refit, handed_back)], problem, ledger.request)
        refit.run(problem, handed_back, ledger)
        taken |= dict.fromkeys(handed_back, refit.NAME)
    return [taken[number] for number in sorted(taken)]


def fit_whole(model: Any, problem: Problem, shortcuts: bool) -> Any:
    """Return a model fitted on all labelled rows."""
    (leg,) = choose([model], problem, None, shortcuts)
    fitted = leg.route.fit(problem, model)
    return refit.fit(problem, model) if fitted is None else fitted


def check(legs: list[Leg], problem: Problem, request: Request) -> None:
    """Refuse a sweep of which any part cannot run."""
    for leg in legs:
        if refusal := leg.route.cost(problem, leg.models, request).refusal:
            raise refusal
