"""Refuse a scikit-learn model whose out-of-bag score would mislead."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import stats

from dvalid.arrays import Floats, Ints
from dvalid.block import Block
from dvalid.errors import DvalidError, InputError
from dvalid.routes.problem import Problem
from dvalid.target import Target

OURS = "Use dv.ForestClassifier or dv.ForestRegressor"


@contextmanager
def refusing(model: Any) -> Iterator[None]:
    """Turn a model's own error into a refusal, which a sweep books as that candidate's failure."""
    try:
        yield
    except DvalidError, MemoryError:
        raise
    except Exception as error:
        raise InputError(
            f"{type(model).__name__} failed with {type(error).__name__}: {error} Change the model "
            "or the data."
        ) from error


def check_bags(model: Any, problem: Problem) -> None:
    """Refuse bags that cut groups, or that hold every row."""
    if problem.census.is_grouped:
        raise InputError(
            f"The data has groups, and {type(model).__name__} draws single rows, so a group would "
            f"be in and out of the same bag. {OURS}, or cross_validate."
        )
    size = model.max_samples if hasattr(model, "bootstrap_features") else None
    draws_all = size is None or size == (1 if isinstance(size, float) else problem.census.n_rows)
    if draws_all and not model.bootstrap:
        raise InputError(
            f"This {type(model).__name__} gives every row to every member, so none is out of bag. "
            "Pass bootstrap=True."
        )


def check_coverage(counts: Ints, rows: Block, target: Target, n_members: int) -> None:
    """Refuse weights that keep a class, or most of the weight, in every bag.

    `counts` is how often one member drew each row.
    """
    usual = counts.mean()
    labels = target.encode(rows.y) if target.n_classes else np.zeros(len(rows), int)

    def covered(rates: Floats) -> Floats:
        """The chance of a vote for a row drawn at some rate, relative to that under even draws."""
        chances = 1 - (1 - np.exp(-np.append(rates, usual))) ** max(n_members, 25)
        return np.asarray(chances[:-1] / chances[-1])

    # A model's own weights show only in its bags, as a class that is drawn beyond chance.
    sizes, draws = np.bincount(labels), np.bincount(labels, counts)
    beyond_chance = stats.poisson.sf(draws - 1, sizes * usual) < 1e-12
    unscored = beyond_chance & (covered(draws / sizes) < 0.9)
    if (weights := rows.weights) is not None:
        voted = weights * covered(usual * weights / weights.mean())
        unscored |= np.bincount(labels, voted) < np.bincount(labels, weights) / 2
    if unscored.any():
        which = "the heaviest rows"
        if target.classes is not None:
            which = f"the rows of the class {target.classes[unscored].tolist()[0]!r}"
        raise InputError(
            f"scikit-learn draws rows by their weight, so {which} are hardly ever out of bag, and "
            f"would go unscored. {OURS}, which draw evenly and weigh the splits, or cross_validate."
        )
