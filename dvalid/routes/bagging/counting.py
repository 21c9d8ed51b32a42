"""The two ways to count an election: with ballots and tallies in memory, or on disk."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, product
from operator import attrgetter
from typing import Any

from dvalid.data.source import Source
from dvalid.disk import Box, Pile, deal
from dvalid.engine.base import Handle, Job
from dvalid.errors import WorkerLostError
from dvalid.routes.bagging.election import Cast, Election, wrapped
from dvalid.routes.bagging.tally import Report, Rules, Span, Tally, Turn
from dvalid.trees.votes import BLANK, Ballot

_RESTARTS = 3  # Beyond one for each worker.


def count(election: Election, finish: Callable[[Rules, Report], Any]) -> list[Any]:
    """Return what `finish` makes, on a worker, of each wave's report."""
    way = _OnDisk if election.ensemble.footprint.spills else _InMemory
    n_attempts = 1 + _RESTARTS + len(set(election.engine.places))
    for _ in range(n_attempts):
        try:
            return election.hold(way(election).count, finish)
        except WorkerLostError as error:  # Its tallies held a part of every tree so far.
            last = str(error)
            election.engine.regroup()
    raise WorkerLostError(
        f"A forest that is counted from disk starts again when a worker is lost, and it has done "
        f"so {n_attempts} times. {last} Run it with checkpoint=, which keeps the trees; or use "
        "workers that stay, or that have the memory to count without a disk."
    )


class _InMemory:
    """Ballots and tallies are results of tasks, which Dask moves, and redoes if they are lost."""

    def __init__(self, election: Election) -> None:
        self._election, rules = election, election.shared_rules
        self._tallies = election.engine.keep(
            [
                Job(
                    "tally", partial(Tally.open, span), (rules, election.sides[span.side][0].handle)
                )
                for span in election.spans
            ]
        )

    def count(self, turns: Sequence[Turn]) -> Handle:
        election, keep = self._election, self._election.engine.keep
        ballots = keep(wrapped(election.ensemble.casting([turn.tree for turn in turns]), list))
        work, rules = partial(_count, turns), election.shared_rules
        self._tallies = keep([Job("count", work, (rules, own, ballots)) for own in self._tallies])
        reports = [Job("report", attrgetter("report"), (own,)) for own in self._tallies]
        return election.merged(keep(reports))


def _count(turns: Sequence[Turn], rules: Rules, tally: Tally, casts: list[Cast]) -> Tally:
    span = tally.span
    ballots = {
        tree: ballot.between(span.start, span.stop)
        for tree, side, ballot in chain(*casts)
        if side == span.side
    }
    return tally.after(rules, turns, ballots)


class _OnDisk:
    """A ballot stays where it was cast, and a tally with one worker. Slices of ballots travel."""

    def __init__(self, election: Election) -> None:
        self._election = election
        self._office = _Office(election)
        self._n_waves = 0
        self._holders: dict[int, str] = {}  # Where each tree's ballots are.

    def count(self, turns: Sequence[Turn]) -> Handle:
        election, engine = self._election, self._election.engine
        holders: dict[str, list[int]] = defaultdict(list)
        for turn in turns:
            if turn.tree not in self._holders:
                self._cast_more()
            holders[self._holders[turn.tree]].append(turn.tree)
        report: list[Handle] = []
        for first in range(0, len(election.spans), engine.threads):
            rounds = zip(election.spans[first:], engine.places, strict=False)
            jobs = [self._job(turns, span, place, holders) for span, place in rounds]
            report = [election.merged(engine.keep(jobs), *report)]
            engine.gather([Job("wait", bool, (report[0],))])  # Or slices would pile up in memory.
        self._n_waves += 1
        return report[0]

    def _cast_more(self) -> None:
        ensemble, turns = self._election.ensemble, self._election.turns[len(self._holders) :]
        jobs = ensemble.casting([turn.tree for turn in turns[: ensemble.footprint.cast]])
        for place, trees in self._election.engine.gather(wrapped(jobs, self._office.file)):
            self._holders |= dict.fromkeys(trees, place)

    def _job(
        self, turns: Sequence[Turn], span: Span, place: str, holders: dict[str, list[int]]
    ) -> Job:
        election, cut = self._election, partial(self._office.slice, span)
        slices = election.engine.keep(
            [Job("slice", partial(cut, trees), place=holder) for holder, trees in holders.items()]
        )
        inputs = (election.shared_rules, election.sides[span.side][0].handle, slices)
        work = partial(self._office.count, span, self._n_waves, turns)
        return Job("count", work, inputs, place=place)


class _Office:
    """The jobs of one count from disk. Each takes what it needs out of its worker's locker.

    A job that runs a second time thus finds nothing, and never counts a ballot twice.
    """

    def __init__(self, election: Election) -> None:
        self._scratch, self._name = election.engine.scratch, uuid.uuid4().hex
        self._span_rows = election.ensemble.footprint.span_rows
        self._n_rows = [int(starts[-1]) for _, starts in election.sides]

    def file(self, cast: Cast) -> tuple[str, list[int]]:
        locker = self._scratch.open()
        piles: dict[Any, Any] = defaultdict(lambda: defaultdict(lambda: Pile(locker.folder)))
        for tree, side, ballot in cast:
            deal(ballot, ballot.rows // self._span_rows, piles[tree, side])
        trees = sorted({tree for tree, _ in piles})
        for tree, (side, n_rows) in product(trees, enumerate(self._n_rows)):
            for number in range(-(-n_rows // self._span_rows)):
                locker.held[self._name, tree, side, number] = piles[tree, side].get(number)
        return locker.place, trees

    def slice(self, span: Span, trees: Sequence[int]) -> dict[int, Ballot]:
        locker, number = self._scratch.open(), span.start // self._span_rows
        piles = {tree: locker.take((self._name, tree, span.side, number)) for tree in trees}
        return {tree: Ballot(*pile.whole()) if pile else BLANK for tree, pile in piles.items()}

    def count(
        self,
        span: Span,
        wave: int,
        turns: Sequence[Turn],
        rules: Rules,
        source: Source,
        slices: list[dict[int, Ballot]],
    ) -> Report:
        locker = self._scratch.open()
        (tally,) = (
            locker.take((self._name, span, wave)) if wave else [Tally.open(span, rules, source)]
        )
        tally = tally.after(rules, turns, dict(chain(*map(dict.items, slices))))
        box = locker.held[self._name, span, wave + 1] = Box(locker.folder)
        box.add(Tally(span, tally.truth, tally.votes))
        return tally.report
