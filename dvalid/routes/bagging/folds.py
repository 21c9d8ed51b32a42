"""Bagged candidates on one fold of a sweep."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from dvalid.arrays import Ints
from dvalid.block import Block
from dvalid.engine.attached import Attached
from dvalid.errors import CrashError, InputError
from dvalid.metrics.protocol import Predictions
from dvalid.results.outcome import Outcome, Request
from dvalid.routes.bagging.bagged import Bagged
from dvalid.routes.bagging.counting import count
from dvalid.routes.bagging.election import Election, Ensemble
from dvalid.routes.bagging.footprint import Footprint, Load
from dvalid.routes.bagging.forests import Binned, Nursery
from dvalid.routes.bagging.kept import kept
from dvalid.routes.bagging.stock import Stock
from dvalid.routes.bagging.tally import Moment, Report, Rules, Score, Turn
from dvalid.routes.problem import Problem


@dataclass(frozen=True)
class Family:
    """Candidates that differ only in their number of trees, and so are parts of the largest."""

    largest: Bagged
    sizes: dict[int, int]  # By candidate.
    stock: Stock | None = None  # Its trees on one fold.

    def footprint(self, problem: Problem, request: Request, sizes: tuple[int, int]) -> Footprint:
        """Project its memory on a fold with so many training and test rows."""
        load = self.largest.load(problem, request.scoring, request.train_score)
        if not request.split.out_of_bag:
            n_scored = sizes[1] + sizes[0] * request.train_score
            load = Load(load.n_trees, sizes[0], n_scored, n_scored, request.scoring)
        return self.largest.footprint(problem, load)


class Trial:
    """One fold. Forests of one seed that follow each other share its binned rows."""

    def __init__(
        self,
        problem: Problem,
        request: Request,
        fold: int,
        keep: Callable[[int, Predictions], None],
    ) -> None:
        """`keep` takes a candidate and some of its held-out predictions."""
        self._problem, self._request, self._fold, self._keep = problem, request, fold, keep
        self._binned: dict[tuple[int, bool], Binned] = {}

    def outcomes(self, families: Sequence[Family]) -> Iterator[Outcome]:
        """Yield each candidate's outcome. A forest that refuses its rows fails, as a fit would."""
        request, fold = self._request, self._fold
        for family in families:
            started = time.perf_counter()
            try:
                scores = self._scores(family)
            except (InputError, CrashError) as error:
                yield from (Outcome.failed(request, own, fold, 0.0, error) for own in family.sizes)
                continue
            per_tree = (time.perf_counter() - started) / family.largest.n_trees
            for candidate, size in family.sizes.items():
                states = [scores[Moment(size - 1, False, s)].states for s in range(request.n_sides)]
                yield Outcome.of(request, candidate, fold, size * per_tree, states)

    def _scores(self, family: Family) -> dict[Moment, Score]:
        request, largest, train = self._request, family.largest, self._train
        ends = {size - 1 for size in family.sizes.values()}
        turns = [Turn(tree, cumulative=tree in ends) for tree in range(largest.n_trees)]
        needs_shares = "predict_proba" in request.methods(largest.model)
        rules = Rules(
            request.scoring, self._problem.default, needs_shares, False, request.predictions
        )
        trained = train.data, train.census.starts
        sides = [trained if request.split.out_of_bag else self._test, trained][: request.n_sides]

        def keep(tree: int, predictions: Predictions) -> None:
            for candidate in (own for own, size in family.sizes.items() if size - 1 == tree):
                self._keep(candidate, predictions)

        ensemble = kept(self._ensemble(family), family.stock)
        election = Election(ensemble, sides, turns, rules, keep if request.predictions else None)
        return dict(chain(*count(election, _scores)))

    def _ensemble(self, family: Family) -> Ensemble:
        problem, request, recipe = self._problem, self._request, family.largest.recipe
        if recipe is None:
            return family.largest.ensemble(problem, request.scoring, request.train_score)
        tested = None if request.split.out_of_bag else self._test[0]
        footprint = family.footprint(problem, request, request.split.folds[self._fold].sizes)
        if (key := (recipe.seed, footprint.spills)) not in self._binned:
            self._binned.clear()
            self._binned[key] = Binned.of(self._train, recipe.seed, footprint, tested=tested)
        nursery = Nursery(self._binned[key], recipe, footprint, target=problem.target)
        return replace(nursery, train_score=request.train_score)

    @cached_property
    def _train(self) -> Problem:
        split = self._request.split
        return (
            self._problem if split.out_of_bag else self._problem.within(split.side(self._fold, 0))
        )

    @cached_property
    def _test(self) -> tuple[Attached, Ints]:
        data = self._problem.data.select(self._request.split.side(self._fold, 1))
        return data, np.cumsum([0, *data.scan(_size, np.concatenate)])


def _size(block: Block) -> Ints:
    return np.array([len(block)])


def _scores(rules: Rules, report: Report) -> list[tuple[Moment, Score]]:
    return list(report.scores.items())
