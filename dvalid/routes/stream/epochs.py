"""The recipe of `Incremental`: some passes over mixed batches."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import is_classifier

from dvalid.block import Block
from dvalid.data.columns import MemoryColumn
from dvalid.errors import InputError
from dvalid.routes.problem import Problem
from dvalid.routes.refit.loading import stack
from dvalid.routes.stream.learning import steps_of, train
from dvalid.routes.stream.mixing import Batches, Mixture, Sorter, in_memory, spilled
from dvalid.routes.stream.reading import Reader
from dvalid.routes.stream.recipe import Needs
from dvalid.routes.stream.scoring import Fit
from dvalid.splits.folds import Fold

_BATCH_COPIES = 5  # As stored, reordered, transformed, a candidate's own, and its working copy.
_PILE_COPIES = 3  # The pieces, their join, and what is cut from it.
_PILE_BYTES = 2**25  # Larger piles sort no faster.


@dataclass(frozen=True)
class Epochs:
    """A model with `partial_fit`, or a pipeline that ends in one, and how to batch its rows."""

    model: Any
    epochs: int
    batch_size: int
    seed: int

    def __post_init__(self) -> None:
        *transformers, last = steps_of(self.model)
        if not last.learns:
            raise InputError(
                f"Incremental needs a model with partial_fit, and {last.name} has none. Pass one "
                "such as SGDClassifier or MLPRegressor, or use dv.Subsample, which takes any."
            )
        for step in transformers:
            if not (step.learns or step.is_stateless):
                raise InputError(
                    f"The step {step.name} has no partial_fit and is not stateless, so it cannot "
                    "learn from batches. Fit it beforehand and wrap it in FrozenEstimator, or use "
                    "dv.Subsample."
                )

    @property
    def kin(self) -> Hashable:
        """Equal for recipes that see the same batches."""
        return self.batch_size, self.seed

    def check(self, fields: Any) -> None:
        """Refuse weights that the model cannot take."""
        last = steps_of(self.model)[-1]
        if "weights" in fields and "sample_weight" not in last.keywords:
            raise InputError(
                f"The data has weights, and the partial_fit of {last.name} takes no sample_weight. "
                "Choose another model, or leave the weights out of the dataset."
            )

    def needs(
        self, problem: Problem, n_train: int, scored: int, n_folds: int, n_recipes: int
    ) -> Needs:
        """Hold the training rows if they fit, and else sort them on disk."""
        row_bytes, batch = problem.row_bytes, min(self.batch_size, n_train)
        fixed = _BATCH_COPIES * batch * row_bytes + problem.reading_bytes
        spare = problem.engine.budget.share - fixed - n_recipes * scored
        # Tables, sparse rows and reordered folds are briefly held twice; each row has a place.
        whole = n_train * (2 * row_bytes + 16)
        pile = max(batch, min(spare // _PILE_COPIES, _PILE_BYTES) // row_bytes)
        spills = whole > max(spare, _PILE_COPIES * pile * row_bytes)
        return Needs(
            memory=fixed + (_PILE_COPIES * pile * row_bytes if spills else whole),
            what=f"Training on batches of {batch:,} rows",
            remedy="Give the workers more memory, or give Incremental a smaller batch_size.",
            held_rows=pile if spills else n_train,
            scratch=spills * n_train * row_bytes,
            copies=not isinstance(problem.source.columns["X"], MemoryColumn),
        )

    @classmethod
    def learn(
        cls, recipes: Mapping[int, Self], folds: Mapping[int, Fold], reader: Reader, needs: Needs
    ) -> Iterator[Fit]:
        """Fit the recipes side by side, so that they share each batch."""
        first = next(iter(recipes.values()))
        for number, fold in folds.items():
            with first._batches(fold, reader, needs.held_rows) as batches:
                learners = train([(r.model, r.epochs) for r in recipes.values()], batches)
            del batches  # Or two folds' rows would be held at once.
            for candidate, learner in zip(recipes, learners, strict=True):
                result = learner.model if learner.error is None else learner.error
                yield Fit(candidate, number, result, learner.seconds)

    def fit(self, rows: Block) -> Any:
        """Return the inner model, fitted on rows in memory."""
        mixture = Mixture(len(rows), self.batch_size, self.seed)
        batches = in_memory(rows, mixture, is_classifier(self.model))
        (learner,) = train([(self.model, self.epochs)], batches)
        if learner.error is not None:
            raise learner.error
        return learner.model

    def _batches(
        self, fold: Fold, reader: Reader, held_rows: int
    ) -> AbstractContextManager[Batches]:
        n_rows, classifies = fold.sizes[0], is_classifier(self.model)
        mixture = Mixture(n_rows, self.batch_size, self.seed)
        blocks = (block.take(fold.divide(block)[0]) for block in reader.blocks())
        if n_rows > held_rows:
            sorter = Sorter(mixture, reader.folder(), held_rows // self.batch_size)
            return spilled(blocks, fold.order, sorter, classifies)
        rows = stack(blocks, n_rows)
        rows = rows if fold.order is None else rows.take(fold.order)
        return nullcontext(in_memory(rows, mixture, classifies))
