"""Predict from sorted neighbours. Each k adds one neighbour to the sums of the k before."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dvalid.arrays import Array, Floats
from dvalid.routes.neighbors.nearest import Nearest


@dataclass(frozen=True)
class Voter:
    """A candidate, as far as it matters to the predictions."""

    k: int
    by_distance: bool
    methods: tuple[str, ...]


def outputs(
    voters: Sequence[Voter], nearest: Nearest, n_classes: int
) -> Iterator[tuple[int, dict[str, Array]]]:
    """Yield each voter's position and its outputs."""
    targets = nearest.targets
    for by_distance in {voter.by_distance for voter in voters}:
        own = {i: voter for i, voter in enumerate(voters) if voter.by_distance == by_distance}
        depth = max(voter.k for voter in own.values())
        weights = _weights(nearest.squares[:, :depth].T, by_distance)
        for k, (sums, totals) in enumerate(_running(targets, weights, n_classes), 1):
            for i in (i for i, voter in own.items() if voter.k == k):
                made = {"predict": sums.argmax(axis=1) if n_classes else sums / totals}
                if "predict_proba" in own[i].methods:
                    made["predict_proba"] = sums / totals
                yield i, made


def _weights(squares: Floats, by_distance: bool) -> Floats:
    """As in scikit-learn, neighbours at distance zero share all the weight."""
    if not by_distance:
        return np.ones(squares.shape)
    with np.errstate(divide="ignore"):
        return np.where(squares[0] == 0, squares == 0, 1 / np.sqrt(squares))


def _running(targets: Array, weights: Floats, n_classes: int) -> Iterator[tuple[Floats, Floats]]:
    """After each neighbour, the weighted votes or targets, and the total weight."""
    n_queries = weights.shape[1]
    sums, totals = np.zeros((n_queries, n_classes or targets.shape[2])), np.zeros((n_queries, 1))
    starts = np.arange(n_queries) * n_classes
    for target, weight in zip(targets, weights, strict=False):
        if n_classes:
            sums.reshape(-1)[starts + target] += weight
        else:
            sums += weight[:, None] * target
        totals += weight[:, None]
        yield sums, totals
