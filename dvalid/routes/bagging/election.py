"""Score a bagged model's votes, in waves of trees.

Cumulative error does not add over trees, but it does add over rows. So ballots are cast by tree,
counted by span of rows, and the spans' metric states are merged on the workers.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, Protocol

from dvalid.arrays import Ints
from dvalid.engine.attached import Attached
from dvalid.engine.base import Engine, Handle, Job
from dvalid.metrics.protocol import Predictions
from dvalid.routes.bagging.footprint import Footprint
from dvalid.routes.bagging.tally import Report, Rules, Span, Turn
from dvalid.trees.votes import Ballot

type Cast = Iterator[tuple[int, int, Ballot]]
"""Ballots, each after its tree and its side. From disk, a tree's comes in many parts."""


class Ensemble(Protocol):
    """A bagged model whose rows are on the workers."""

    @property
    def footprint(self) -> Footprint:
        """How its work is cut up."""

    def casting(self, trees: Sequence[int]) -> list[Job]:
        """Return jobs whose functions give the `Cast` of some trees."""

    def permuting(self, trees: Sequence[int], seed: int) -> list[Job]:
        """Return jobs that list, tree by tree, how permuting each feature raises the error."""


@dataclass(frozen=True)
class Election:
    """Which trees vote on which rows, and what is scored."""

    ensemble: Ensemble
    sides: Sequence[tuple[Attached, Ints]]  # The rows, and how many come before each block.
    turns: Sequence[Turn]
    rules: Rules
    keep: Callable[[int, Predictions], None] | None = None  # Takes a tree's number too.
    watch: Callable[[Any], object] = id  # Is shown what each wave gives, as it comes.

    @property
    def engine(self) -> Engine:
        """Where it runs."""
        return self.sides[0][0].engine

    @cached_property
    def shared_rules(self) -> Handle:
        """The rules, as an input for jobs."""
        return self.engine.share(self.rules)

    @cached_property
    def spans(self) -> list[Span]:
        """The rows that are counted together."""
        size = self.ensemble.footprint.span_rows
        return [
            Span.of(side, start, size, starts)
            for side, (_, starts) in enumerate(self.sides)
            for start in range(0, starts[-1], size)
        ]

    def hold(self, count: Count, finish: Callable[[Rules, Report], Any]) -> list[Any]:
        """Return what `finish` makes, on a worker, of each wave's report."""
        size, finished = self.ensemble.footprint.wave, []
        pending: list[Job] = []
        for first in range(0, len(self.turns), size):
            report = count(self.turns[first : first + size])
            # Waiting for the wave before this one bounds memory and leaves no worker idle.
            finished += self.engine.gather(pending)
            if finished:
                self.watch(finished[-1])
            pending = [Job("finish", finish, (self.shared_rules, report))]
        return finished + self.engine.gather(pending)

    def merged(self, reports: list[Handle], *earlier: Handle) -> Handle:
        """Pass on the predictions of some spans' reports, and merge their scores."""

        def receive(_: int, kept: dict[int, Predictions]) -> None:
            for tree, predictions in kept.items():
                self.keep(tree, predictions)  # type: ignore[misc]

        if self.keep:
            self.engine.run([Job("kept", attrgetter("kept"), (own,)) for own in reports], receive)
        return self.engine.reduce(Report.merge, [*earlier, *reports])


type Count = Callable[[Sequence[Turn]], Handle]
"""Counts the next wave of an election, and returns its merged report."""


def wrapped(jobs: list[Job], around: Callable[[Cast], Any]) -> list[Job]:
    """Return casting jobs that hand their ballots to a function."""
    return [job.calling(partial(_around, around, job.function)) for job in jobs]


def _around(around: Callable[[Cast], Any], function: Callable[..., Cast], *inputs: Any) -> Any:
    return around(function(*inputs))
