"""A slow, plain CART in exact arithmetic."""

from fractions import Fraction
from itertools import pairwise

import numpy as np


def cart(X, Y, counts, weights, min_leaf, depth):
    """Return a function from a row to the mean of Y in its leaf. Y and weights are integers."""
    drawn = counts * weights > 0
    X, Y, counts, weights = X[drawn], Y[drawn], counts[drawn], weights[drawn]
    mass = counts * weights

    def explained(side):
        return Fraction(int(((mass[side] @ Y[side]) ** 2).sum()), int(mass[side].sum()))

    best = None
    for feature in range(X.shape[1]) if depth and (Y[0] != Y).any() else ():
        for low, high in pairwise(np.unique(X[:, feature])):
            left = X[:, feature] <= low
            if min(counts[left].sum(), counts[~left].sum()) >= min_leaf:
                gain = explained(left) + explained(~left)
                if best is None or gain > best[0]:
                    best = gain, feature, (low + high) / 2, left
    if best is None:
        return lambda row: mass @ Y / mass.sum()
    _, feature, threshold, left = best
    below, above = (
        cart(X[side], Y[side], counts[side], weights[side], min_leaf, depth - 1)
        for side in (left, ~left)
    )
    return lambda row: (below if row[feature] <= threshold else above)(row)
