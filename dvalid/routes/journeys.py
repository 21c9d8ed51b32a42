"""Take candidates through their folds. Nested and repeated studies are flattened here."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dvalid.block import Block
from dvalid.results.held_out import HeldOut
from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Request
from dvalid.routes.choice import Leg, choose
from dvalid.routes.problem import Problem
from dvalid.routes.protocol import Cost
from dvalid.routes.refit import route as refit


@dataclass(frozen=True)
class Journey:
    """Some candidates, to be measured on one problem."""

    problem: Problem
    models: Sequence[Any]
    request: Request

    @cached_property
    def legs(self) -> list[Leg]:
        """The routes that they take."""
        return choose(self.models, self.problem, self.request)

    def costs(self) -> list[Cost]:
        """Return what each leg would spend."""
        return [leg.route.cost(self.problem, leg.models, self.request) for leg in self.legs]


def travel(journeys: Sequence[Journey]) -> list[Ledger]:
    """Return the ledger of each journey. All are on views of one dataset.

    A route that spreads a study over blocks or trees takes one journey at a time. The refits of
    all the journeys run together, so that they fill a cluster.
    """
    for journey in journeys:
        _refuse(journey.costs())
    ledgers = [_open_ledger(journey) for journey in journeys]
    progress, errands = journeys[0].problem.engine.progress, []
    is_many = sum(any(leg.route is not refit for leg in j.legs) for j in journeys) > 1
    with progress.counting(len(journeys), "sweep") if is_many else nullcontext(int) as advance:
        for journey, ledger in zip(journeys, ledgers, strict=True):
            if models := _run_all_but_refits(journey, ledger):
                errands.append(refit.Errand(journey.problem, models, ledger))
            advance(1)
    if errands:
        refit.run_together(errands)
    return ledgers


def _run_all_but_refits(journey: Journey, ledger: Ledger) -> dict[int, Any]:
    """Return the candidates that are left to be refitted."""
    left: dict[int, Any] = {}
    for leg in journey.legs:
        if leg.route is refit:
            left |= leg.models
            continue
        ledger.routes[list(leg.models)] = leg.route.NAME
        handed_back = leg.route.run(journey.problem, leg.models, ledger)
        if models := {number: leg.models[number] for number in handed_back}:
            _refuse([refit.cost(journey.problem, models, journey.request)])
            left |= models
    ledger.routes[list(left)] = refit.NAME
    return left


def _refuse(costs: list[Cost]) -> None:
    for cost in costs:
        if cost.refusal:
            raise cost.refusal


def _open_ledger(journey: Journey) -> Ledger:
    problem, request, n_candidates = journey.problem, journey.request, len(journey.models)
    if not request.predictions:
        return Ledger(request, n_candidates, None)
    n_repeats = request.split.folds[-1].repeat + 1
    held_out = HeldOut(problem.target, problem.census, n_candidates, n_repeats)
    starts = problem.census.starts

    def observe(block: Block) -> None:
        held_out.observe(starts[block.number], block.rows, block.y)

    problem.data.visit(observe, ("y",))
    return Ledger(request, n_candidates, held_out)
