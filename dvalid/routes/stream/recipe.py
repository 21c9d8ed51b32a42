"""How dvalid's wrapping estimators and their routes know each other."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, runtime_checkable

from dvalid.block import Block
from dvalid.routes.problem import Problem
from dvalid.routes.stream.reading import Reader
from dvalid.routes.stream.scoring import Fit
from dvalid.splits.folds import Fold


@dataclass(frozen=True)
class Needs:
    """What a job takes to fit some kindred recipes."""

    memory: int
    what: str  # What a refusal says is too large, and then what to do about it.
    remedy: str
    held_rows: int  # How many training rows, or labels, it may hold at a time.
    n_folds: int = 1  # How many folds it is worth giving one job.
    scratch: int = 0
    copies: bool = False  # Whether each worker keeps the source's blocks on disk.


class Recipe(Protocol):
    """The checked settings of a wrapping estimator."""

    @property
    def kin(self) -> Hashable:
        """Equal for recipes that are fitted on the same rows in the same order."""

    def check(self, fields: Any) -> None:
        """Refuse a dataset with fields, such as weights, that the inner model cannot take."""

    def fit(self, rows: Block) -> Any:
        """Return the inner model, fitted on rows in memory: what `learn` must equal."""

    def needs(
        self, problem: Problem, n_train: int, scored: int, n_folds: int, n_recipes: int
    ) -> Needs:
        """Return what a job takes for this many of its kin, on at most `n_folds` folds.

        Each fit will keep `scored` bytes besides, for which room must be left.
        """

    @classmethod
    def learn(
        cls, recipes: Mapping[int, Self], folds: Mapping[int, Fold], reader: Reader, needs: Needs
    ) -> Iterator[Fit]:
        """Fit numbered, kindred recipes on each numbered fold in turn."""


@runtime_checkable
class Wrapper(Protocol):
    """An estimator that says how its inner model is to be fitted."""

    def wrapped(self) -> Recipe:
        """Return the recipe."""

    def adopt(self, fitted: Any) -> Self:
        """Become the fitted estimator of a fitted inner model."""


def kindred(recipes: Mapping[int, Recipe]) -> Sequence[dict[int, Recipe]]:
    """Sort numbered recipes into those that can share their rows."""
    families: dict[Hashable, dict[int, Recipe]] = {}
    for number, recipe in recipes.items():
        families.setdefault(recipe.kin, {})[number] = recipe
    return list(families.values())
