"""Train several `partial_fit` estimators, or pipelines of them, on the same batches."""

import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import cloudpickle
import sklearn
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from dvalid.arrays import Array
from dvalid.block import Block
from dvalid.errors import InputError
from dvalid.routes.refit.loading import own_copy
from dvalid.routes.steps import estimators, is_skipped
from dvalid.routes.stream.mixing import Batches
from dvalid.signatures import keywords


@dataclass
class Step:
    """One estimator of a pipeline."""

    estimator: Any
    has_begun: bool = False

    @property
    def name(self) -> str:
        """What messages call it."""
        return type(self.estimator).__name__

    @cached_property
    def learns(self) -> bool:
        """Whether it can be fitted batch by batch."""
        frozen = isinstance(self.estimator, FrozenEstimator)
        return hasattr(self.estimator, "partial_fit") and not frozen

    @property
    def is_stateless(self) -> bool:
        """Whether its fit learns nothing from the rows."""
        if isinstance(self.estimator, FrozenEstimator):
            return True
        has_tags = hasattr(self.estimator, "__sklearn_tags__")
        return has_tags and not get_tags(self.estimator).requires_fit

    @cached_property
    def keywords(self) -> frozenset[str]:
        """The arguments of its `partial_fit`."""
        return keywords(self.estimator.partial_fit)

    def learn(self, rows: Block, classes: Array | None) -> None:
        """Fit one batch, which it may overwrite."""
        # Checking the classes and parameters again would take a good part of a linear model's time.
        offered = {"sample_weight": rows.weights, "classes": None if self.has_begun else classes}
        taken = {k: v for k, v in offered.items() if k in self.keywords and v is not None}
        with sklearn.config_context(skip_parameter_validation=self.has_begun or None):
            self.estimator.partial_fit(rows.X, rows.y, **taken)
        self.has_begun = True

    def transform(self, rows: Block) -> Block:
        """Pass one batch on."""
        if not self.has_begun:  # A stateless step still notes the features' number and names.
            self.estimator.fit(own_copy(rows.X), rows.y)
            self.has_begun = True
        return replace(rows, X=self.estimator.transform(rows.X))


def steps_of(model: Any) -> list[Step]:
    """Return the estimators that rows pass through, in order."""
    return [Step(own) for own in estimators(model) if not is_skipped(own)]


@dataclass
class Learner:
    """A model in training."""

    model: Any
    steps: list[Step]
    epochs: int
    seconds: float = 0.0
    error: Exception | None = None


@dataclass
class _Crew:
    """Learners whose transformers are equal, and so are fitted and applied once."""

    head: list[Step]
    learners: list[Learner] = field(default_factory=list)

    def prepare(self, depth: int, rows: Block, classes: Array | None) -> None:
        """Fit one transformer on a batch."""
        if going := [learner for learner in self.learners if learner.error is None]:
            with _charged_to(going):
                self.head[depth].learn(_through(self.head[:depth], rows), classes)

    def teach(self, epoch: int, rows: Block, classes: Array | None) -> None:
        """Fit the last steps on a batch."""
        going = [each for each in self.learners if each.error is None and epoch < each.epochs]
        with _charged_to(going):
            rows = _through(self.head, rows) if going and self.head else rows
        for learner in going:
            if learner.error is None:
                with _charged_to([learner]):
                    learner.steps[-1].learn(_copy(rows), classes)

    def finish(self) -> None:
        """Give every learner the fitted transformers."""
        for learner in self.learners[1:]:
            for own, fitted in zip(learner.steps, self.head, strict=False):
                vars(own.estimator).update(vars(fitted.estimator))


def train(lessons: Sequence[tuple[Any, int]], batches: Batches) -> list[Learner]:
    """Return a fitted clone of each (model, epochs).

    Each transformer gets one whole pass and is then left alone, so that the steps after it do not
    learn from features that drift.
    """
    learners = [Learner(own := clone(model), steps_of(own), epochs) for model, epochs in lessons]
    crews = _crews(learners)
    for depth in range(max(len(crew.head) for crew in crews)):
        due = [c for c in crews if depth < len(c.head) and not c.head[depth].is_stateless]
        for rows in batches.epoch(0) if due else ():
            for crew in due:
                crew.prepare(depth, rows, batches.classes)
    epoch = 0
    while any(each.error is None and epoch < each.epochs for each in learners):
        for rows in batches.epoch(epoch):
            for crew in crews:
                crew.teach(epoch, rows, batches.classes)
        epoch += 1
    for crew in crews:
        crew.finish()
    for learner in learners:
        if learner.error is None and not learner.steps[-1].has_begun:
            learner.error = InputError("All weights are zero. Give some training rows a weight.")
    return learners


def _crews(learners: Sequence[Learner]) -> list[_Crew]:
    crews: dict[Hashable, _Crew] = {}
    for learner in learners:
        head = learner.steps[:-1]
        key = _likeness(head) if len(learners) > 1 else None
        crews.setdefault(key, _Crew(head)).learners.append(learner)
    return list(crews.values())


def _likeness(head: Sequence[Step]) -> Hashable:
    try:
        return bytes(cloudpickle.dumps([step.estimator for step in head]))
    except Exception:
        return object()


def _through(steps: Sequence[Step], rows: Block) -> Block:
    rows = _copy(rows)
    for step in steps:
        rows = step.transform(rows)
    return rows


def _copy(rows: Block) -> Block:
    """Return rows for a step that may overwrite them."""
    weights = None if rows.weights is None else rows.weights.copy()
    return replace(rows, X=own_copy(rows.X), y=rows.y.copy(), weights=weights)


@contextmanager
def _charged_to(learners: Sequence[Learner]) -> Iterator[None]:
    """Book the time of some work, and its error, to the learners that it is for."""
    started = time.perf_counter()
    try:
        yield
    except Exception as error:
        for learner in learners:
            learner.error = error
    for learner in learners:
        learner.seconds += time.perf_counter() - started
