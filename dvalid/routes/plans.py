"""Add up what some journeys would spend, route by route."""

from collections.abc import Sequence

import pandas as pd

from dvalid.engine.budget import RESERVE
from dvalid.results.plan import Plan
from dvalid.routes.choice import routes
from dvalid.routes.journeys import Journey
from dvalid.routes.protocol import Cost


def plan_of(journeys: Sequence[Journey]) -> Plan:
    """Return the plan of journeys that have the same candidates."""
    priced = [pair for own in journeys for pair in zip(own.legs, own.costs(), strict=True)]
    rows = []
    for route in routes():
        if own := [(leg, cost) for leg, cost in priced if leg.route is route]:
            legs, costs = zip(*own, strict=True)
            n_candidates = len({number for leg in legs for number in leg.models})
            why = "; ".join(dict.fromkeys(reason for leg in legs for reason in leg.reasons))
            spent = vars(Cost.of_all(costs))
            rows.append({"route": route.NAME, "candidates": n_candidates, **spent, "why": why})
    table, budget = pd.DataFrame(rows).set_index("route"), journeys[0].problem.engine.budget
    refusal = " ".join(dict.fromkeys(map(str, table.pop("refusal").dropna())))
    return Plan(table, RESERVE + int(table["memory"].max()), budget.limit, budget.room, refusal)
