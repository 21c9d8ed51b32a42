"""Any bagged model, dvalid's or scikit-learn's, fitted or not, as an ensemble on its own rows."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

from sklearn.base import is_classifier

from dvalid.errors import InputError, whole_number
from dvalid.metrics.scoring import Scoring
from dvalid.routes.bagging.checks import check_bags
from dvalid.routes.bagging.election import Ensemble
from dvalid.routes.bagging.footprint import Footprint, Load
from dvalid.routes.bagging.forests import Binned, ForestModel, Nursery
from dvalid.routes.bagging.members import KINDS, Members, members_footprint
from dvalid.routes.models import configured
from dvalid.routes.problem import Problem
from dvalid.trees.recipe import Recipe


def is_forest(model: Any) -> bool:
    """Return whether a model is one of dvalid's forests, and no subclass that may act otherwise."""
    return type(model).__module__.startswith("dvalid.") and isinstance(model, ForestModel)


def require_bags(model: Any) -> None:
    """Refuse a model that has no out-of-bag rows."""
    if not (is_forest(model) or type(model) in KINDS):
        raise InputError(
            f"{type(model).__name__} has no bags that dvalid knows. Pass dv.ForestClassifier(), "
            "dv.ForestRegressor(), or a scikit-learn random forest, extra-trees or bagging model; "
            "or use cross-validation."
        )


@dataclass(frozen=True)
class Bagged:
    """A bagged model with a definite seed."""

    model: Any
    recipe: Recipe | None  # For dvalid's forests.
    n_trees: int

    @classmethod
    def of(cls, model: Any, seed: int) -> Self:
        """Take a fitted model as it is, and copy and seed an unfitted one."""
        require_bags(model)
        if is_forest(model):
            grown = model.grown()
            recipe = grown.recipe if grown else configured(model, {}, seed).recipe()
            return cls(model, recipe, len(grown.trees) if grown else recipe.n_estimators)
        if hasattr(model, "estimators_"):
            return cls(model, None, len(model.estimators_))
        n_trees = whole_number("n_estimators", model.n_estimators, least=1)
        return cls(configured(model, {}, seed), None, n_trees)

    @property
    def classifies(self) -> bool:
        """Whether it is a classifier."""
        return bool(is_classifier(self.model))

    @property
    def is_fitted(self) -> bool:
        """Whether its trees are already grown."""
        return bool(self.model.grown()) if self.recipe else hasattr(self.model, "estimators_")

    @property
    def attrs(self) -> dict[str, int]:
        """Its seed, for a result, if it is known."""
        seed = self.recipe.seed if self.recipe else self.model.random_state
        return {"seed": int(seed)} if isinstance(seed, Integral) else {}

    def footprint(self, problem: Problem, load: Load) -> Footprint:
        """Project its memory."""
        if self.recipe is None:
            return members_footprint(problem, load)
        return Footprint.of(problem, self.recipe, load, problem.engine.budget)

    def load(self, problem: Problem, scoring: Scoring | None, train_score: bool = False) -> Load:
        """Return the work of voting out of bag, and perhaps on all rows too."""
        n_rows = problem.census.n_rows
        drawn = self.recipe.share_drawn(problem.n_units) if self.recipe else 0.5
        n_voting = int(n_rows * (1 - drawn + train_score))
        load = Load(self.n_trees, n_rows, n_rows * (1 + train_score), n_voting, scoring)
        return load if scoring else replace(load, n_scored=0)

    def ensemble(
        self, problem: Problem, scoring: Scoring | None, train_score: bool = False
    ) -> Ensemble:
        """Put the rows on the workers, for votes out of bag."""
        load = self.load(problem, scoring, train_score)
        self.check_leaves_out(problem)
        footprint = self.footprint(problem, load)
        if self.recipe is None:
            return Members.of(problem, self.model, footprint, train_score)
        grown = self.model.grown()
        binned = Binned.of(problem, self.recipe.seed, footprint, grown)
        return Nursery(binned, self.recipe, footprint, grown)

    def check_leaves_out(self, problem: Problem) -> None:
        """Refuse a model that leaves no rows, or no whole groups, out of its bags."""
        if self.recipe is None:
            check_bags(self.model, problem)
        elif (
            not (bag := self.recipe.bag(0, problem.n_units)).replace and bag.n_draws == bag.n_units
        ):
            raise InputError(
                "With bootstrap=False and all rows drawn, no row is out of bag. Pass "
                "bootstrap=True, or a max_samples below 1.0."
            )
