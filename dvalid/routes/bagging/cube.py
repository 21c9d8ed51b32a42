"""Score a bagged model's out-of-bag votes, in waves of trees.

Cumulative error does not add over trees, but it does add over rows. So ballots are cast by tree,
counted by span of rows, and the spans' metric states are merged on the workers.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import TypeAlias

import numpy as np

from dvalid.arrays import Floats
from dvalid.block import LABELS, Block
from dvalid.data.source import Source
from dvalid.engine.base import Handle, Job
from dvalid.routes.bagging.tally import Rules, Score, Tally, Turn
from dvalid.routes.problem import Problem
from dvalid.trees.votes import Ballot

Voters: TypeAlias = Callable[[Sequence[int]], list[Handle]]
"""Starts the jobs of some trees. Each handle is a list of ballots; in all, one per tree."""

_WAVE_BYTES = 2**28
_MOST_SPANS = 16  # Counting is a small part of the work, and each span needs every ballot.


def score_trees(
    problem: Problem, voters: Voters, trees: Sequence[int], turns: list[Turn], rules: Rules
) -> tuple[Floats, float]:
    """Return, for each score that the turns ask for, the metrics and then the covered weight.

    The second value bounds the error of the ranking metrics.
    """
    engine, starts = problem.engine, problem.census.starts
    engine.progress.start(len(trees), "tree")
    shared = engine.share(rules)
    tallies = engine.keep(
        [
            Job("tally", partial(_open, span, starts[span.start]), (shared, problem.data.handle))
            for span in problem.source.spans(min(engine.threads, _MOST_SPANS))
        ]
    )
    size = _wave_size(problem, rules)
    pending: list[Job] = []
    finished: list[tuple[Floats, float]] = []
    for first in range(0, len(trees), size):
        ballots = voters(trees[first : first + size])
        count = partial(_count, turns[first : first + size])
        tallies = engine.keep([Job("count", count, (shared, tally, ballots)) for tally in tallies])
        scores = engine.keep([Job("scores", attrgetter("scores"), (tally,)) for tally in tallies])
        del ballots
        # Waiting for the wave before this one bounds memory and leaves no worker idle.
        finished += engine.gather(pending)
        pending = [Job("finish", _finish, (shared, engine.reduce(_merge, scores)))]
    values, bounds = zip(*finished, *engine.gather(pending), strict=True)
    return np.concatenate(values), max(bounds)


def _wave_size(problem: Problem, rules: Rules) -> int:
    per_row = 8 * (1 if rules.scoring.target.n_classes else len(rules.default))
    per_tree = problem.census.n_rows * (per_row + 2 * rules.scoring.bytes_per_row)
    return problem.engine.threads * max(1, _WAVE_BYTES // per_tree // problem.engine.threads)


def _open(span: range, start: int, rules: Rules, source: Source) -> Tally:
    return Tally.open(rules, start, Block.join(list(source.labelled(span, LABELS))))


def _count(turns: list[Turn], rules: Rules, tally: Tally, ballots: list[list[Ballot]]) -> Tally:
    return tally.after(rules, turns, list(chain(*ballots)))


def _merge(spans: list[tuple[Score, ...]]) -> tuple[Score, ...]:
    return tuple(map(Score.merge, zip(*spans, strict=True)))


def _finish(rules: Rules, scores: tuple[Score, ...]) -> tuple[Floats, float]:
    scoring = rules.scoring
    values = np.empty((len(scores), len(scoring.metrics) + 1))
    for row, score in zip(values, scores, strict=True):
        row[:-1] = scoring.finish(score.states, whole=not rules.skips_uncovered)
        row[-1] = score.covered
    return values, max((scoring.error_bound(score.states) for score in scores), default=0.0)
