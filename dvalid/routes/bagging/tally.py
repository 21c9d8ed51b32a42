"""The votes on one span of rows, scored after each tree."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from dvalid.arrays import Floats, Ints
from dvalid.block import LABELS, Block
from dvalid.data.source import Source
from dvalid.engine.sharing import native_threads
from dvalid.metrics.protocol import Predictions
from dvalid.metrics.scoring import Scoring, States, merge
from dvalid.trees.votes import Ballot, Votes


@dataclass(frozen=True)
class Score:
    """The metric states of some rows, and the weight of those that had a vote."""

    states: States = ()
    covered: float = 0.0


@dataclass(frozen=True)
class Turn:
    """What to do with one tree's ballot."""

    tree: int
    weight: float = 1.0
    cumulative: bool = False  # Score the running mean after it.
    individual: bool = False  # Score it alone.


class Moment(NamedTuple):
    """Which score it is."""

    tree: int
    individual: bool
    side: int  # Which of the sets of rows that are scored.


@dataclass(frozen=True)
class Report:
    """The scores of one wave of trees; and for one span, any predictions that are to be kept."""

    scores: dict[Moment, Score] = field(default_factory=dict)
    kept: dict[int, Predictions] = field(default_factory=dict)  # By tree.

    @classmethod
    def merge(cls, reports: Sequence[Self]) -> Self:
        """Return the scores of all the reports' rows."""
        scores: dict[Moment, Score] = {}
        for report in reports:
            for moment, score in report.scores.items():
                rest = scores.get(moment, Score())
                states = merge([rest.states, score.states])
                scores[moment] = Score(states, rest.covered + score.covered)
        return cls(scores)


@dataclass(frozen=True)
class Rules:
    """How votes become scores."""

    scoring: Scoring
    default: Floats
    needs_shares: bool
    skips_uncovered: bool = False
    keeps_predictions: bool = False

    def votes(self, n_rows: int, *, once: bool = False) -> Votes:
        """Return an empty count."""
        keeps_mean = self.needs_shares or not self.scoring.target.n_classes
        return Votes(n_rows, self.default, keeps_mean, once=once)

    def predictions(self, truth: Predictions, votes: Votes) -> Predictions:
        """Return a copy of the votes as they stand."""
        outputs = {"predict": (votes.top if truth.target.n_classes else votes.mean).copy()}
        if self.needs_shares:
            outputs["predict_proba"] = votes.mean.copy()
        return replace(truth, outputs=outputs)

    def score(self, truth: Predictions, votes: Votes) -> Score:
        """Score the votes as they stand."""
        predictions, covered = self.predictions(truth, votes), votes.mass > 0
        if self.skips_uncovered:
            predictions = predictions.take(np.flatnonzero(covered))
        weight = np.count_nonzero(covered) if truth.weights is None else truth.total(covered)
        return Score(self.scoring.summarise(predictions), float(weight))


@dataclass(frozen=True)
class Span:
    """A range of one side's labelled rows, and the blocks that hold them."""

    side: int
    start: int
    stop: int
    blocks: range
    skipped: int  # Rows of the first block.

    @classmethod
    def of(cls, side: int, start: int, size: int, starts: Ints) -> Self:
        """Return up to `size` rows, given how many come before each block."""
        stop = min(start + size, int(starts[-1]))
        first, last = np.searchsorted(starts, [start, stop - 1], "right") - 1
        return cls(side, start, stop, range(first, last + 1), start - int(starts[first]))


@dataclass(frozen=True)
class Tally:
    """The running votes on a span, and the report of the latest wave."""

    span: Span
    truth: Predictions
    votes: Votes
    report: Report = field(default_factory=Report)

    @classmethod
    def open(cls, span: Span, rules: Rules, source: Source) -> Self:
        """Return the tally of no trees."""
        labels = Block.join(list(source.labelled(span.blocks, LABELS)))
        labels = labels.take(span.skipped + np.arange(span.stop - span.start))
        target = rules.scoring.target
        groups = labels.groups if rules.scoring.parted and not span.side else None
        observed = target.encode(labels.y)
        truth = Predictions(target, labels.rows, observed, {}, labels.weights, groups)
        return cls(span, truth, rules.votes(len(labels)))

    def after(self, rules: Rules, turns: Sequence[Turn], ballots: Mapping[int, Ballot]) -> Self:
        """Return the tally after a wave. This one stays as it is, since a task may run again."""
        tally = replace(self, votes=deepcopy(self.votes), report=Report())
        with native_threads(1):  # The threads of BLAS would spin on the cores that grow trees.
            for turn in turns:
                tally._count(rules, turn, ballots[turn.tree])
        return tally

    def _count(self, rules: Rules, turn: Turn, ballot: Ballot) -> None:
        votes, report, side = self.votes, self.report, self.span.side
        ballot = ballot._replace(rows=ballot.rows - self.span.start)
        votes.add(ballot, turn.weight)
        if turn.cumulative:
            report.scores[Moment(turn.tree, False, side)] = rules.score(self.truth, votes)
        if turn.cumulative and rules.keeps_predictions and not side:
            report.kept[turn.tree] = rules.predictions(self.truth, votes)
        if turn.individual:
            alone = rules.votes(len(votes.mass), once=True).add(ballot)
            report.scores[Moment(turn.tree, True, side)] = rules.score(self.truth, alone)
