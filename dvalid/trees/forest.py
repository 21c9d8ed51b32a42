"""A grown forest."""

from dataclasses import dataclass

import numpy as np

from dvalid.arrays import Features, Floats, Ints
from dvalid.target import Target
from dvalid.trees.growth import Growth
from dvalid.trees.recipe import Recipe
from dvalid.trees.tree import Tree
from dvalid.trees.votes import Votes


@dataclass(frozen=True)
class Forest:
    """Trees, and what it takes to know their bags again."""

    recipe: Recipe
    growth: Growth
    target: Target
    trees: tuple[Tree, ...]
    n_units: int
    units: Ints | None  # Each training row's group.
    fingerprint: str  # Of the binned training rows.
    first: int = 0  # The number of the first tree.

    def mean(self, X: Features) -> Floats:
        """Return the mean over the trees of the class shares, or of the targets."""
        codes, rows = self.growth.bins.encode(X), np.arange(X.shape[0])
        votes = Votes(len(rows), self.growth.default, keeps_mean=True)
        for tree in self.trees:
            votes.add(tree.vote(codes, rows))
        return votes.mean

    def sample(self, tree: int) -> Ints:
        """Return the training rows that a tree drew, each as often as it was drawn."""
        counts = self.recipe.bag(self.first + tree, self.n_units).counts(0, self.n_units)
        counts = counts if self.units is None else counts[self.units]
        return np.repeat(np.arange(len(counts)), counts)

    def importances(self) -> Floats:
        """Return each feature's share of a tree's fall in impurity, averaged over the trees."""
        shares = [tree.gains / tree.gains.sum() for tree in self.trees if tree.gains.any()]
        return np.mean(shares or [self.trees[0].gains], axis=0)
