"""Two passes over a dataset: one to choose the bins, and one to bin the rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from dvalid.arrays import Floats, Ints
from dvalid.block import Block
from dvalid.data.source import Source
from dvalid.engine.base import Handle, Job
from dvalid.randomness import random_key
from dvalid.routes.problem import Problem
from dvalid.splits.units import group_numbers
from dvalid.target import Target
from dvalid.trees.bins import Bins, Survey, sample_share
from dvalid.trees.recipe import Recipe
from dvalid.trees.table import Table


def choose_bins(problem: Problem, seed: int) -> Bins:
    """Return the bins of a dataset's labelled rows."""
    engine, starts = problem.engine, problem.census.starts
    share = sample_share(problem.census.n_rows, problem.n_features)
    survey = partial(_survey, share, random_key(seed, "bins"))
    jobs = [
        Job("survey", partial(survey, span, starts[span.start : span.stop]), (problem.data.handle,))
        for span in problem.source.spans(4 * engine.threads)
    ]
    merged = engine.reduce(Survey.merge, engine.keep(jobs))
    return engine.gather([Job("bins", Bins.of, (merged,))])[0]  # type: ignore[no-any-return]


def _survey(share: float, key: int, span: range, starts: Ints, source: Source) -> Survey:
    surveys: list[Survey] = []
    for block, start in zip(source.labelled(span, ("X", "y")), starts, strict=True):
        surveys = [Survey.merge([*surveys, Survey.of(block.X, start, share, key)])]
    return surveys[0]


@dataclass(frozen=True)
class Binner:
    """Turns blocks of a dataset into rows for trees."""

    bins: Bins
    target: Target
    class_weights: Floats | None
    exponent: int  # Scaling weights by a power of two changes no tree.
    groups: Any

    @classmethod
    def of(cls, problem: Problem, recipe: Recipe, bins: Bins) -> Self:
        """Prepare to bin a problem's rows."""
        census, by_class = problem.census, None
        if census.labels is not None:
            by_class = recipe.class_weights(census.labels, census.totals)
        return cls(
            bins,
            problem.target,
            None if by_class is None else np.ldexp(by_class, -np.frexp(by_class.max())[1]),
            int(np.frexp(census.heaviest)[1]),
            None if census.group_sizes is None else census.group_sizes.index,
        )

    def table(self, block: Block) -> Table:
        """Return a block's rows."""
        observed = self.target.encode(block.y)
        weights = None if block.weights is None else np.ldexp(block.weights, -self.exponent)
        if self.class_weights is not None:
            weights = self.class_weights[observed] * (1.0 if weights is None else weights)
        return Table(
            self.bins.encode(block.X),
            np.ascontiguousarray(observed[:, None] if observed.ndim == 1 else observed, float),
            weights,
            None if self.groups is None else group_numbers(self.groups, block),
        )


def bin_rows(problem: Problem, binner: Binner) -> Handle:
    """Return the `Table` of all labelled rows, which stays on the workers."""
    engine = problem.engine
    inputs = (problem.data.handle, engine.share(binner))
    spans = problem.source.spans(4 * engine.threads)
    parts = engine.keep([Job("bin", partial(_bin, span), inputs) for span in spans])
    return engine.keep([Job("table", Table.join, (parts,))])[0]


def _bin(span: range, source: Source, binner: Binner) -> Table:
    return Table.join([binner.table(block) for block in source.labelled(span)])
