"""The out-of-bag cube, read plainly from its definition."""

import numpy as np
from sklearn import metrics as sk

CLASS_METRICS = {
    "error": lambda y, p, w: np.average(p.argmax(axis=1) != y, weights=w),
    "brier": lambda y, p, w: np.average(((p - np.eye(3)[y]) ** 2).sum(axis=1), weights=w),
    "margin": lambda y, p, w: np.average(
        p[np.arange(len(y)), y] - np.where(np.eye(3)[y], 0, p).max(axis=1), weights=w
    ),
    "kappa": lambda y, p, w: sk.cohen_kappa_score(y, p.argmax(axis=1), sample_weight=w),
}
REGRESSION_METRICS = {
    "mse": lambda y, p, w: np.average(((y - p) ** 2).mean(axis=1), weights=w),
    "mae": lambda y, p, w: np.average(abs(y - p).mean(axis=1), weights=w),
    "r2": lambda y, p, w: sk.r2_score(y, p, sample_weight=w),
}


def plain_cube(outputs, samples, y, weights=None, trees=None, tree_weights=None, in_bag="fill"):
    """Return the values and the coverage, given each tree's output for all rows and its bag.

    y holds the classes 0, 1 and 2, or is (rows, targets).
    """
    metrics = CLASS_METRICS if y.ndim == 1 else REGRESSION_METRICS
    weights = np.ones(len(y)) if weights is None else weights
    trees = range(len(outputs)) if trees is None else trees
    tree_weights = np.ones(len(trees)) if tree_weights is None else tree_weights
    default = np.average(np.eye(3)[y] if y.ndim == 1 else y, axis=0, weights=weights)

    def score(voters):
        total, mass = np.zeros((len(y), len(default))), np.zeros(len(y))
        for tree, weight in voters:
            left_out = np.setdiff1d(np.arange(len(y)), samples[tree])
            total[left_out] += weight * outputs[tree].reshape(total.shape)[left_out]
            mass[left_out] += weight
        covered = mass > 0
        mean = np.tile(default, (len(y), 1))
        mean[covered] = total[covered] / mass[covered, None]
        rows = covered | (in_bag == "fill")
        values = [
            metric(y[rows], mean[rows], weights[rows]) if rows.any() else np.nan
            for metric in metrics.values()
        ]
        return [*values, np.average(covered, weights=weights)]

    voters = list(zip(trees, tree_weights, strict=True))
    cumulative = [score(voters[: t + 1]) for t in range(len(voters))]
    individual = [score([(tree, 1)]) for tree in trees]
    table = np.array([cumulative, individual, [score(voters)] * len(voters)])
    return table[..., :-1], table[..., -1]
