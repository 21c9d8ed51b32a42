"""Take candidates through their folds. Nested and repeated studies are flattened here."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from dvalid.block import LABELS, Block
from dvalid.results.held_out import HeldOut
from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Request
from dvalid.routes.choice import Leg, choose
from dvalid.routes.footprint import Pooling, confusion_refusal, tabulated_bytes
from dvalid.routes.keeping.ledgers import KeptLedger
from dvalid.routes.models import Picked
from dvalid.routes.problem import Problem
from dvalid.routes.protocol import Cost
from dvalid.routes.refit import route as refit
from dvalid.routes.search.positive import told

_WAVE = 32  # Sweeps whose folds are held at a time, unless there are more threads.
_WAVE_BYTES = 2**28
_FOLD_BYTES = 16  # For each unit, in each repeat of a split that lists its rows or groups.


@dataclass(frozen=True)
class Journey:
    """Some candidates, to be measured on one problem."""

    problem: Problem
    models: Sequence[Any]
    request: Request

    def __post_init__(self) -> None:
        object.__setattr__(self, "models", told(self.models, self.request.scoring.target))

    @cached_property
    def legs(self) -> list[Leg]:
        """The routes that they take."""
        return choose(self.models, self.problem, self.request)

    def costs(self) -> list[Cost]:
        """Return what each leg would spend."""
        costs = [leg.route.cost(self.problem, leg.models, self.request) for leg in self.legs]
        # On any route, the ledger pools.
        pooling = Pooling.of(self.problem, self.request).refusal()
        tables = confusion_refusal(self.problem, tabulated_bytes(self.request))
        return [replace(cost, refusal=tables or cost.refusal or pooling) for cost in costs]


def wave_size(problem: Problem, is_foreign: bool, n_repeats: int) -> int:
    """Return how many journeys may be held at a time, if each cuts folds of its own."""
    size = max(_WAVE, problem.engine.threads)
    if not is_foreign and problem.census.group_sizes is None:
        return size
    room = min(_WAVE_BYTES, problem.engine.budget.room // 8)
    return max(1, min(size, room // (_FOLD_BYTES * problem.n_units * n_repeats)))


def travel(
    journeys: Sequence[Journey], show: Callable[[list[Ledger]], Any] | None = None
) -> list[Ledger]:
    """Return the ledger of each journey. All are on views of one dataset.

    A route that spreads a study over blocks or trees takes one journey at a time. The refits of
    all the journeys run together, so that they fill a cluster.

    With a checkpoint, only what it lacks is run. `show` makes a partial result of the ledgers.
    """
    for journey in journeys:
        _refuse(journey.costs())
    if (checkpoint := journeys[0].problem.checkpoint) is None:
        return book(journeys, [Ledger(j.request, len(j.models), _held_out(j)) for j in journeys])
    kept = [KeptLedger(j.problem, checkpoint, j.legs, j.request, _held_out(j)) for j in journeys]
    showing = checkpoint.showing
    with showing(lambda: show([own.so_far() for own in kept])) if show else nullcontext():
        return book(journeys, kept)


def book(journeys: Sequence[Journey], ledgers: Sequence[Ledger]) -> list[Ledger]:
    """Run journeys whose costs have been accepted, and enter their outcomes in given ledgers."""
    progress, errands = journeys[0].problem.engine.progress, []
    is_many = sum(any(leg.route is not refit for leg in j.legs) for j in journeys) > 1
    with progress.counting(len(journeys), "sweep") if is_many else nullcontext(int) as advance:
        for journey, ledger in zip(journeys, ledgers, strict=True):
            if models := _run_all_but_refits(journey, ledger):
                errands.append(refit.Errand(journey.problem, models, ledger))
            advance(1)
    if errands:
        refit.run_together(errands)
    return list(ledgers)


def _run_all_but_refits(journey: Journey, ledger: Ledger) -> Picked:
    """Return the candidates that are left to be refitted."""
    left: list[int] = []
    for leg in journey.legs:
        due, back = leg.due(ledger)
        if leg.route is refit:
            left += due
            continue
        ledger.routes[list(due)] = leg.route.NAME
        back += leg.route.run(journey.problem, due, ledger) if due else []
        if back:
            _refuse([refit.cost(journey.problem, Picked(leg.models, back), journey.request)])
            left += back
    ledger.routes[left] = refit.NAME
    return Picked(journey.models, left)


def _refuse(costs: list[Cost]) -> None:
    for cost in costs:
        if cost.refusal:
            raise cost.refusal


def _held_out(journey: Journey) -> HeldOut | None:
    if not journey.request.predictions:
        return None
    problem = journey.problem
    held_out = HeldOut(problem.target, problem.census, len(journey.models), journey.request.split)
    starts = problem.census.starts

    def observe(block: Block) -> None:
        held_out.observe(starts[block.number], block)

    problem.data.visit(observe, LABELS)
    return held_out
