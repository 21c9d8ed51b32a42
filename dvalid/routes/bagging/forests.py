"""dvalid's own forests: one job per tree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from dvalid.engine.base import Handle, Job
from dvalid.errors import InputError
from dvalid.routes.bagging.binning import Binner, bin_rows, choose_bins
from dvalid.routes.problem import Problem
from dvalid.trees.forest import Forest
from dvalid.trees.grow import Growth, grow
from dvalid.trees.recipe import Recipe
from dvalid.trees.table import Table
from dvalid.trees.tree import Tree
from dvalid.trees.votes import Ballot

_BATCH_ROWS = 50_000  # Smaller trees share a job, since a task costs about as much as they do.


@runtime_checkable
class ForestModel(Protocol):
    """How a forest estimator and this route know each other."""

    def get_params(self) -> dict[str, Any]:
        """Return the parameters."""

    def recipe(self) -> Recipe:
        """Return the settings."""

    def grown(self) -> Forest | None:
        """Return the fitted forest, if there is one."""

    def adopt(self, forest: Forest) -> Self:
        """Become the fitted estimator of a forest."""


@dataclass(frozen=True)
class Nursery:
    """A problem's binned rows on the workers, ready for trees."""

    problem: Problem
    recipe: Recipe
    growth: Growth
    inputs: tuple[Handle, Handle]  # The table and the growth.

    @classmethod
    def of(cls, problem: Problem, recipe: Recipe, grown: Forest | None = None) -> Self:
        """Bin the rows, as for a forest that was grown before if there is one."""
        recipe.bag(0, problem.n_units)
        if grown and len(grown.growth.bins.categorical) != problem.n_features:
            raise _other_data("features")
        bins = grown.growth.bins if grown else choose_bins(problem, recipe.seed)
        table = bin_rows(problem, Binner.of(problem, recipe, bins))
        growth = recipe.growth(bins, problem.default)
        nursery = cls(problem, recipe, growth, (table, problem.engine.share(growth)))
        if grown and not np.array_equal(grown.target.classes, problem.target.classes):  # type: ignore[arg-type]
            raise _other_data("classes")
        if grown and nursery._identity()[0] != grown.fingerprint:
            raise _other_data("rows, targets or groups")
        return nursery

    def forest(self, grown: Sequence[Tree] = ()) -> Forest:
        """Grow the trees that follow those already grown, and return them all."""
        engine, numbers = self.problem.engine, range(len(grown), self.recipe.n_estimators)
        engine.progress.start(len(numbers), "tree")
        work = partial(_trees, self.recipe, self.problem.n_units)
        jobs = [Job("tree", partial(work, b), self.inputs, len(b)) for b in self._batches(numbers)]
        trees = (*grown, *chain(*engine.gather(jobs)))
        digest, units = self._identity()
        target = replace(self.problem.target, positive=-1)
        return Forest(self.recipe, self.growth, target, trees, self.problem.n_units, units, digest)

    def voters(self, grown: Sequence[Tree], numbers: Sequence[int]) -> list[Handle]:
        """Start the jobs that cast the trees' out-of-bag ballots; see `Voters`."""
        engine, work = self.problem.engine, partial(_ballots, self.recipe, self.problem.n_units)
        jobs = []
        for batch in self._batches(numbers):
            own = [engine.share([grown[number] for number in batch])] if grown else []
            jobs.append(Job("tree", partial(work, batch), (*self.inputs, *own), len(batch)))
        return engine.keep(jobs)

    def _identity(self) -> Any:
        return self.problem.engine.gather([Job("fingerprint", _identity, self.inputs[:1])])[0]

    def _batches(self, numbers: Sequence[int]) -> list[Sequence[int]]:
        shared_out = len(numbers) // (2 * self.problem.engine.threads)
        size = max(1, min(_BATCH_ROWS // self.problem.census.n_rows, shared_out))
        return [numbers[first : first + size] for first in range(0, len(numbers), size)]


def fit_forest(problem: Problem, recipe: Recipe, start: Forest | None = None) -> Forest:
    """Return a fitted forest, keeping the trees of a warm start."""
    if start and recipe.n_estimators < len(start.trees):
        raise InputError(
            f"n_estimators={recipe.n_estimators} is below the {len(start.trees)} trees that are "
            "already grown. Raise it, or set warm_start=False."
        )
    if start and replace(start.recipe, n_estimators=recipe.n_estimators) != recipe:
        raise InputError(
            "A parameter other than n_estimators changed since the last fit, and one forest cannot "
            "mix settings. Change it back, or set warm_start=False."
        )
    return Nursery.of(problem, recipe, start).forest(start.trees if start else ())


def _other_data(what: str) -> InputError:
    return InputError(
        f"The forest was fitted on other {what}, so its bags say nothing about these rows. Pass "
        "the data that it was fitted on, in the same order, or an unfitted forest."
    )


def _identity(table: Table) -> Any:
    return table.fingerprint(), table.units


def _trees(
    recipe: Recipe, n_units: int, numbers: Sequence[int], table: Table, growth: Growth
) -> list[Tree]:
    return [
        grow(table, table.counts(recipe.bag(number, n_units)), growth, recipe.key(number))
        for number in numbers
    ]


def _ballots(
    recipe: Recipe,
    n_units: int,
    numbers: Sequence[int],
    table: Table,
    growth: Growth,
    grown: Sequence[Tree] = (),
) -> list[Ballot]:
    ballots = []
    for i, number in enumerate(numbers):
        counts = table.counts(recipe.bag(number, n_units))
        tree = grown[i] if grown else grow(table, counts, growth, recipe.key(number))
        ballots.append(tree.vote(table.codes, np.flatnonzero(counts == 0)))
    return ballots
