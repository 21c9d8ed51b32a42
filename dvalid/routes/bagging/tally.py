"""The out-of-bag votes of one span of rows, scored after each tree."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dvalid.arrays import Floats
from dvalid.block import Block
from dvalid.metrics.protocol import Predictions
from dvalid.metrics.scoring import Scoring, States, merge
from dvalid.trees.votes import Ballot, Votes


@dataclass(frozen=True)
class Score:
    """The metric states of some rows, and the weight of those that had a vote."""

    states: States
    covered: float

    @classmethod
    def merge(cls, parts: tuple[Self, ...]) -> Self:
        """Return the score of all the parts' rows."""
        return cls(merge(part.states for part in parts), sum(part.covered for part in parts))


@dataclass(frozen=True)
class Turn:
    """What to do with one tree's ballot."""

    weight: float
    cumulative: bool  # Score the running mean after it.
    individual: bool  # Score it alone.


@dataclass(frozen=True)
class Rules:
    """How votes become scores."""

    scoring: Scoring
    default: Floats
    needs_shares: bool
    skips_uncovered: bool

    def votes(self, n_rows: int, *, once: bool = False) -> Votes:
        """Return an empty count."""
        keeps_mean = self.needs_shares or not self.scoring.target.n_classes
        return Votes(n_rows, self.default, keeps_mean, once=once)

    def score(self, truth: Predictions, votes: Votes) -> Score:
        """Score the votes as they stand. A state may keep its arrays, so it gets copies."""
        outputs = {"predict": (votes.top if truth.target.n_classes else votes.mean).copy()}
        if self.needs_shares:
            outputs["predict_proba"] = votes.mean.copy()
        predictions, covered = replace(truth, outputs=outputs), votes.mass > 0
        if self.skips_uncovered:
            predictions = predictions.take(np.flatnonzero(covered))
        weight = np.count_nonzero(covered) if truth.weights is None else truth.total(covered)
        return Score(self.scoring.summarise(predictions), float(weight))


@dataclass(frozen=True)
class Tally:
    """The running votes of a span, and the scores of the latest wave of trees."""

    start: int  # How many labelled rows come before the span.
    truth: Predictions
    votes: Votes
    scores: tuple[Score, ...] = ()

    @classmethod
    def open(cls, rules: Rules, start: int, labels: Block) -> Self:
        """Return the tally of no trees."""
        target = rules.scoring.target
        truth = Predictions(target, labels.rows, target.encode(labels.y), {}, labels.weights)
        return cls(start, truth, rules.votes(len(labels)))

    def after(self, rules: Rules, turns: list[Turn], ballots: list[Ballot]) -> Self:
        """Return the tally after a wave. This one stays as it is, since a task may run again."""
        votes, n_rows, scores = deepcopy(self.votes), len(self.truth.rows), []
        for turn, whole in zip(turns, ballots, strict=True):
            ballot = whole.between(self.start, self.start + n_rows)
            votes.add(ballot, turn.weight)
            if turn.cumulative:
                scores.append(rules.score(self.truth, votes))
            if turn.individual:
                scores.append(rules.score(self.truth, rules.votes(n_rows, once=True).add(ballot)))
        return replace(self, votes=votes, scores=tuple(scores))
