"""dvalid's own forests: one job per tree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from dvalid.engine.attached import Attached
from dvalid.engine.base import Handle, Job
from dvalid.errors import InputError
from dvalid.routes.bagging.binning import Binner, bin_rows, choose_bins
from dvalid.routes.bagging.footprint import Footprint, Load
from dvalid.routes.bagging.grower import Grower
from dvalid.routes.problem import Problem
from dvalid.splits.units import group_numbers
from dvalid.target import Target
from dvalid.trees.bins import Bins
from dvalid.trees.forest import Forest
from dvalid.trees.recipe import Recipe
from dvalid.trees.table import identity

BATCH_ROWS = 50_000  # Smaller trees share a job, since a task costs about as much as they do.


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
class Binned:
    """Rows on the workers, for any forests of one seed."""

    problem: Problem
    bins: Bins
    rows: Handle
    tested: Handle | None  # Other rows to vote on. Without them, each tree's out-of-bag rows.

    @classmethod
    def of(
        cls,
        problem: Problem,
        seed: int,
        footprint: Footprint,
        grown: Forest | None = None,
        tested: Attached | None = None,
    ) -> Self:
        """Bin the rows; as for a forest that was grown before, if there is one."""
        if footprint.refusal:
            raise footprint.refusal
        if grown and len(grown.growth.bins.categorical) != problem.n_features:
            raise other_data("features")
        if grown and not np.array_equal(grown.target.classes, problem.target.classes):  # type: ignore[arg-type]
            raise other_data("classes")
        bins = grown.growth.bins if grown else choose_bins(problem, seed)
        rows = bin_rows(problem.data, Binner.of(problem, bins), footprint)
        binned = cls(problem, bins, rows, tested and bin_rows(tested, Binner(bins), footprint))
        if grown and binned.identity != grown.fingerprint:
            raise other_data("rows, targets or groups")
        return binned

    @cached_property
    def identity(self) -> str:
        """The digest of the rows."""
        return str(self.problem.engine.gather([Job("fingerprint", identity, (self.rows,))])[0])


@dataclass(frozen=True)
class Nursery:
    """The jobs of one forest; an `Ensemble`."""

    binned: Binned
    recipe: Recipe
    footprint: Footprint
    grown: Forest | None = None
    target: Target | None = None  # The study's, if the rows are only a part of it.
    train_score: bool = False

    @cached_property
    def grower(self) -> Grower:
        """What the jobs need to know."""
        problem, columns = self.binned.problem, None
        own, census = problem.target.classes, problem.census
        self.recipe.bag(0, problem.n_units)
        if own is not None and self.target and len(own) < self.target.n_classes:
            columns = self.target.encode(own).astype(np.int32)
        growth = self.recipe.growth(self.binned.bins, problem.default, own, census.totals)
        scratch = problem.engine.scratch if self.footprint.spills else None
        first = self.grown.first if self.grown else 0
        return Grower(self.recipe, growth, problem.n_units, self.footprint, scratch, columns, first)

    def casting(self, trees: Sequence[int]) -> list[Job]:
        """Return jobs whose functions give the `Cast` of some trees."""
        return self._jobs(trees, partial(_call, "cast", self.binned.tested is None), self._sides)

    def growing(self, trees: Sequence[int]) -> list[Job]:
        """Return jobs that give some trees, by number."""
        return self._jobs(trees, partial(_call, "numbered", None))

    def stowing(self, trees: Sequence[int]) -> list[Job]:
        """Return, for each tree, a job that leaves it `Stowed` on its worker."""
        work = partial(_call, "stow", self.binned.problem.engine.scratch)
        inputs = (self._shared, self.binned.rows)
        return [Job("tree", partial(work, n), inputs, 1, self.footprint.claim) for n in trees]

    def voting(self, trees: Sequence[int], given: Handle) -> Job:
        """Return a job whose function gives the `Cast` of trees that are already grown."""
        work = partial(_call, "cast", self.binned.tested is None, trees)
        inputs = (self._shared, self.binned.rows, self._sides, given)
        return Job("votes", work, inputs, memory=self.footprint.claim)

    def permuting(self, trees: Sequence[int], seed: int) -> list[Job]:
        """Return jobs that list, tree by tree, how permuting each feature raises the error."""
        return self._jobs(trees, partial(_call, "rises", seed))

    def forest(self) -> Forest:
        """Grow the trees that follow those already grown, and return them all."""
        problem, grower, kept = (
            self.binned.problem,
            self.grower,
            self.grown.trees if self.grown else (),
        )
        engine, numbers = problem.engine, range(len(kept), self.recipe.n_estimators)
        engine.progress.start(len(numbers), "tree")
        jobs = self._jobs(numbers, partial(_call, "whole", engine.budget))
        return Forest(
            self.recipe,
            grower.growth,
            replace(problem.target, positive=-1),
            (*kept, *chain(*engine.gather(jobs))),
            problem.n_units,
            _units(problem),
            self.binned.identity,
            grower.first,
        )

    @property
    def _sides(self) -> list[Handle]:
        rows, tested = self.binned.rows, self.binned.tested
        return [rows if tested is None else tested, rows][: 1 + self.train_score]

    @cached_property
    def _shared(self) -> Handle:
        return self.binned.problem.engine.share(self.grower)

    def _jobs(self, trees: Sequence[int], work: Callable[..., Any], *inputs: Any) -> list[Job]:
        problem, kept, jobs = self.binned.problem, self.grown.trees if self.grown else (), []
        for batch in batches(problem, trees):
            given = [problem.engine.share([kept[n] for n in batch])] if batch[0] < len(kept) else []
            own = (self._shared, self.binned.rows, *inputs, *given)
            jobs.append(Job("tree", partial(work, batch), own, len(batch), self.footprint.claim))
        return jobs


def _call(method: str, argument: Any, trees: Any, grower: Grower, *inputs: Any) -> Any:
    return getattr(grower, method)(trees, argument, *inputs)


def batches(problem: Problem, trees: Sequence[int]) -> list[Sequence[int]]:
    """Return the trees of each job."""
    shared_out = len(trees) // (2 * problem.engine.threads)
    size = max(1, min(BATCH_ROWS // problem.census.n_rows, shared_out))
    return [trees[first : first + size] for first in range(0, len(trees), size)]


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
    budget, n_rows = problem.engine.budget, problem.census.n_rows
    recipe.bag(0, problem.n_units)
    if problem.census.group_sizes is not None:
        remedy = "Use oob_error or cross_validate, which never hold the forest."
        budget.require("A fitted forest that lists each row's group", 16 * n_rows, remedy)
    footprint = Footprint.of(problem, recipe, Load(recipe.n_estimators, n_rows), budget)
    binned = Binned.of(problem, recipe.seed, footprint, start)
    return Nursery(binned, recipe, footprint, start).forest()


def other_data(what: str) -> InputError:
    """Return the refusal of data that a model was not fitted on."""
    return InputError(
        f"The model was fitted on other {what}, so its bags say nothing about these rows. Pass "
        "the data that it was fitted on, in the same order, or an unfitted model."
    )


def _units(problem: Problem) -> Any:
    groups = problem.census.group_sizes
    return (
        None
        if groups is None
        else problem.data.scan(partial(group_numbers, groups.index), np.concatenate)
    )
