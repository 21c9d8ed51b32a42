"""The recipe of `Subsample`: a stratified sample, chosen from the labels alone."""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier

from dvalid.arrays import Ints
from dvalid.block import FIELDS, Block
from dvalid.randomness import random_key
from dvalid.routes.problem import Problem
from dvalid.routes.refit.fitting import Fitter
from dvalid.routes.refit.footprint import fit_bytes
from dvalid.routes.refit.loading import copy_of, grouping_copies
from dvalid.routes.stream.reading import Reader
from dvalid.routes.stream.recipe import Needs
from dvalid.routes.stream.scoring import Fit
from dvalid.splits.folds import Fold
from dvalid.splits.layouts import Cut
from dvalid.splits.units import Units
from dvalid.target import Census

_LABEL_BYTES = 32  # A row's number, target, group and weight.
_SPARSELY = 8  # Folds share a job if their samples take under one row in this many.

Labels = Callable[[], Iterable[Block]]


@dataclass(frozen=True)
class Sample:
    """Any model, and how many rows it gets."""

    model: Any
    max_rows: int
    seed: int

    @property
    def kin(self) -> Hashable:
        """Equal for recipes that draw the same rows."""
        return self.max_rows, self.seed

    def check(self, fields: Any) -> None:
        """Refuse weights that the model cannot take."""
        Fitter.of(clone(self.model), fields)

    def needs(
        self, problem: Problem, n_train: int, scored: int, n_folds: int, n_recipes: int
    ) -> Needs:
        """Hold one fit's rows, and for each other fold and fit as much as a sample takes."""
        n_rows, share = min(self.max_rows, n_train), problem.engine.budget.share
        per_fold, per_tally = (1 + n_recipes) * n_rows * problem.row_bytes, n_recipes * scored
        alone = fit_bytes(problem, n_rows, copies=n_recipes if n_recipes > 1 else 0)
        affordable = 1 + (share - alone - per_tally) // (per_fold + per_tally)
        n_folds = max(1, min(n_folds, n_train // (_SPARSELY * n_rows), affordable))
        memory, labels = alone + (n_folds - 1) * per_fold, problem.census.n_rows * _LABEL_BYTES
        keeps_labels = memory + n_folds * per_tally + labels <= share
        return Needs(
            memory=memory + keeps_labels * labels,
            what=f"Fitting {type(self.model).__name__} on a sample of {n_rows:,} rows",
            remedy="Give the workers more memory, or give Subsample a smaller max_rows.",
            held_rows=keeps_labels * problem.census.n_rows,
            n_folds=n_folds,
        )

    @classmethod
    def learn(
        cls, recipes: Mapping[int, Self], folds: Mapping[int, Fold], reader: Reader, needs: Needs
    ) -> Iterator[Fit]:
        """Load the folds' samples in one read, and fit the recipes on each."""
        first = next(iter(recipes.values()))
        labels: Labels = partial(iter, list(reader.labels())) if needs.held_rows else reader.labels
        wanted = [first._pick(_of_fold(fold, labels), fold.sizes[0]) for fold in folds.values()]
        for number, sample in zip(folds, _load(wanted, reader.blocks()), strict=True):
            rows = grouping_copies(folds[number], sample)
            for candidate, recipe in recipes.items():
                started = time.perf_counter()
                try:
                    model = recipe._fit(rows if len(recipes) == 1 else copy_of(rows))
                except Exception as error:
                    model = error
                yield Fit(candidate, number, model, time.perf_counter() - started)

    def fit(self, rows: Block) -> Any:
        """Return the inner model, fitted on a sample of rows in memory."""
        return self._fit(copy_of(rows, self._pick(lambda: [replace(rows, X=None)], len(rows))))

    def _fit(self, rows: Block) -> Any:
        fields = [name for name in FIELDS if getattr(rows, name) is not None]
        Fitter.of(model := clone(self.model), fields).fit(model, rows)
        return model

    def _pick(self, labels: Labels, n_rows: int) -> Ints:
        """Return the sample's row numbers, in the order of the rows."""
        if n_rows <= self.max_rows:
            return np.concatenate([block.rows for block in labels()])

        def blocks() -> Iterator[Block]:
            # Rows are drawn singly, whatever their groups and weights.
            return (Block(block.number, block.rows, y=block.y) for block in labels())

        def scan[T](summarise: Callable[[Block], T], combine: Callable[[list[T]], T]) -> T:
            return combine(list(map(summarise, blocks())))

        census, key = Census.take(scan, is_classifier(self.model)), random_key(self.seed, "sample")
        units = Units.of(census, scan, stratify=census.example.ndim == 1)
        partition = units.partition(partial(_quotas, self.max_rows, key), key)
        return np.concatenate([b.rows[partition.parts(b) == 1] for b in filter(len, blocks())])


def _quotas(total: int, key: int, sizes: Ints, order: Ints) -> Cut:
    """Share out rows by the strata's sizes, but so that a rare class is not lost."""
    taken = Cut.proportional(sizes, order, total, key=key).quotas[:, 1]
    for stratum in order[((taken == 0) & (sizes > 0))[order]]:
        if taken.max() > 1:
            taken[taken.argmax()] -= 1
            taken[stratum] = 1
    return Cut(np.stack([sizes - taken, taken], axis=1))


def _of_fold(fold: Fold, labels: Labels) -> Labels:
    """Return the labels of a fold's training rows, in the fold's order."""

    def trained() -> Iterator[Block]:
        return (block.take(fold.divide(block)[0]) for block in labels())

    if fold.order is None:
        return trained
    # Such a fold is a list of all its rows already.
    return partial(iter, [replace(Block.join(list(trained())).take(fold.order), number=0)])


def _load(wanted: Sequence[Ints], blocks: Iterable[Block]) -> Iterator[Block]:
    """Yield the rows with each list of row numbers, in the order listed."""
    rising = list(map(np.sort, wanted))
    pieces: list[list[Block]] = [[] for _ in wanted]
    for block in filter(len, blocks):
        for numbers, own in zip(rising, pieces, strict=True):
            first, stop = np.searchsorted(numbers, [block.rows[0], block.rows[-1] + 1])
            if first < stop:
                own.append(copy_of(block, np.searchsorted(block.rows, numbers[first:stop])))
    for numbers, ordered in zip(wanted, rising, strict=True):
        rows = Block.join(pieces.pop(0))
        if not np.array_equal(numbers, ordered):
            rows = rows.take(np.searchsorted(ordered, numbers))
        yield rows
