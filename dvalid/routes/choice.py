"""Send each model down the first route that serves it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pkgutil import resolve_name
from typing import Any

from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Request
from dvalid.routes.models import Picked
from dvalid.routes.problem import Problem
from dvalid.routes.protocol import Route
from dvalid.routes.refit import route as refit
from dvalid.routes.search.positive import told

# By name, since the search route sends its own candidates through this list.
ROUTES = (
    "bagging.route",
    "search.route",
    "moments.route",
    "neighbors.route",
    "stream.route:INCREMENTAL",
    "stream.route:SUBSAMPLE",
    "stream.logistic.route",
    "refit.route",
)


@cache
def routes() -> list[Route]:
    """Return the routes, in the order in which they are asked."""
    return [resolve_name(f"dvalid.routes.{name}") for name in ROUTES]


@dataclass(frozen=True)
class Leg:
    """A route, with the numbered candidates that take it and the reasons why."""

    route: Route
    models: Picked
    reasons: dict[str, None] = field(default_factory=dict)

    def shares_table(self, request: Request) -> bool:
        """Return whether the result lists each row's neighbours, as many as any candidate needs."""
        return request.predictions and self.route.NAME == "neighbors"

    def due(self, ledger: Ledger) -> tuple[Picked, list[int]]:
        """Return the candidates that the route must run, and those that it once handed back."""
        if not ledger.restored:
            return self.models, []
        left = [number for number in self.models if ledger.n_unbooked([number])]
        own = Picked(self.models, (n for n in left if ledger.routes[n] in ("", self.route.NAME)))
        back = [number for number in left if number not in own]
        return self.models if own and self.shares_table(ledger.request) else own, back


def choose(models: Sequence[Any], problem: Problem, request: Request | None) -> list[Leg]:
    """Return the routes that are taken."""
    legs = [
        Leg(route, Picked(models))
        for route in routes()
        if problem.shortcuts or not route.IS_SHORTCUT
    ]
    for number, model in enumerate(models):
        declined = [] if problem.shortcuts else ["shortcuts=False"]
        for leg in legs:
            if (reason := leg.route.declines(model, problem, request)) is None:
                leg.models.add(number)
                leg.reasons.update(dict.fromkeys([leg.route.HOW, *filter(None, declined)]))
                break
            declined.append(reason)
    return [leg for leg in legs if leg.models]


def fit_whole(model: Any, problem: Problem) -> Any:
    """Return a model fitted on all labelled rows."""
    (model,) = told([model], problem.target)
    (leg,) = choose([model], problem, None)
    fitted = leg.route.fit(problem, model)
    return refit.fit(problem, model) if fitted is None else fitted
