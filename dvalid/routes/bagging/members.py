"""scikit-learn's bagged models: one job per member, each a model of one."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone
from sklearn.utils import check_random_state

from dvalid.arrays import Array, Floats, Ints
from dvalid.block import Block, take
from dvalid.data.source import Source
from dvalid.engine.base import Handle, Job
from dvalid.engine.sharing import native_threads
from dvalid.errors import InputError
from dvalid.randomness import permute, random_key
from dvalid.routes.bagging.checks import OURS, check_coverage, refusing
from dvalid.routes.bagging.election import Cast
from dvalid.routes.bagging.footprint import Footprint, Load
from dvalid.routes.bagging.forests import batches, other_data
from dvalid.routes.bagging.provenance import check_member, check_model
from dvalid.routes.models import is_untrusted
from dvalid.routes.problem import Problem
from dvalid.routes.refit.fitting import Fitter
from dvalid.routes.refit.loading import copy_of, stack
from dvalid.target import Target
from dvalid.trees.votes import BLANK, Ballot

KINDS = (
    ensemble.BaggingClassifier,
    ensemble.BaggingRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
)
_ALONE = {"n_estimators": 1, "n_jobs": 1, "oob_score": False, "warm_start": False, "verbose": 0}


def members_footprint(problem: Problem, load: Load) -> Footprint:
    """Project a model that holds all rows in each worker, and two more copies in each job."""
    n_outputs, budget = len(problem.default), problem.engine.budget
    rows = load.n_train * problem.row_bytes
    job = 2 * rows + load.n_train * (200 + 16 * n_outputs)  # A full tree has a node for each row.
    own = Footprint.in_memory(problem, load, rows + problem.reading_bytes, job, n_outputs)
    alone = own.memory - (min(budget.threads, load.n_trees) - 1) * own.claim
    what = f"A scikit-learn model on {load.n_train:,} rows"
    remedy = f"{OURS}, which work at any size, or give the workers more memory."
    return Footprint(
        min(own.memory, max(alone, budget.room)),
        own.claim,
        own.wave,
        own.span_rows,
        budget.refusal(what, alone, remedy),
    )


@dataclass(frozen=True)
class Members:
    """The jobs of one model; an `Ensemble`."""

    problem: Problem
    model: Any
    footprint: Footprint
    train_score: bool

    @classmethod
    def of(cls, problem: Problem, model: Any, footprint: Footprint, train_score: bool) -> Self:
        """Refuse what does not fit, or was fitted on other data."""
        if hasattr(model, "estimators_"):
            check_model(model, problem)
        if footprint.refusal:
            raise footprint.refusal
        return cls(problem, model, footprint, train_score)

    def casting(self, trees: Sequence[int]) -> list[Job]:
        """Return jobs whose functions give the `Cast` of some members."""
        return self._jobs(trees, partial(_cast, self.train_score))

    def permuting(self, trees: Sequence[int], seed: int) -> list[Job]:
        """Return jobs that list, member by member, how permuting each feature raises the error."""
        return self._jobs(trees, partial(_rises, seed))

    def _jobs(self, trees: Sequence[int], work: Any) -> list[Job]:
        problem, jobs = self.problem, []
        claim, untrusted = self.footprint.claim, is_untrusted(self.model)
        for batch in batches(problem, trees):
            own = [
                _Member(
                    n,
                    self.model.n_estimators,
                    problem.target,
                    len(problem.default),
                    *self._start(n),
                )
                for n in batch
            ]
            inputs = (problem.engine.share(own), self._rows)
            jobs.append(Job("tree", work, inputs, len(batch), claim, untrusted=untrusted))
        return jobs

    @cached_property
    def _rows(self) -> Handle:
        load = partial(_load, self.problem.census.n_rows)
        return self.problem.engine.keep([Job("rows", load, (self.problem.data.handle,))])[0]

    @cached_property
    def _samples(self) -> list[Ints]:
        return list(self.model.estimators_samples_)

    @cached_property
    def _fitter(self) -> Fitter:
        return Fitter.of(clone(self.model).set_params(**_ALONE), self.problem.source.columns)

    def _start(self, number: int) -> tuple[Any, Ints | None]:
        """Return a fitted member with its bag; or the fitter of a model whose one member it is."""
        if hasattr(self.model, "estimators_"):
            one = copy.copy(self.model)
            vars(one).update(_ALONE, estimators_=[one.estimators_[number]])
            if hasattr(one, "estimators_features_"):
                one.estimators_features_ = [one.estimators_features_[number]]
            return one, self._samples[number]
        # Each member's seed is the next number of the model's own generator.
        seed = self.model.random_state
        with refusing(self.model):
            generator = copy.deepcopy(check_random_state(seed))
        generator.randint(np.iinfo(np.int32).max, size=number)
        one = copy.copy(self._fitter.model)
        one.random_state = generator
        return replace(self._fitter, model=one), None


def _load(n_rows: int, source: Source) -> Block:
    return stack(source.labelled(), n_rows)


@dataclass(frozen=True)
class _Member:
    number: int
    n_members: int
    target: Target
    n_outputs: int
    start: Any
    sample: Ints | None

    def fitted(self, rows: Block) -> tuple[Any, Ints]:
        """Return the model of this one member, and its out-of-bag rows."""
        model, sample = self.start, self.sample
        if sample is None:
            model = copy.deepcopy(self.start.model)
            with refusing(model):
                self.start.fit(model, copy_of(rows))
            (sample,) = model.estimators_samples_
        else:
            check_member(model, sample, rows, self.target)
        counts = np.bincount(sample, minlength=len(rows))
        check_coverage(counts, rows, self.target, self.n_members)
        return model, np.flatnonzero(counts == 0)

    def vote(self, model: Any, X: Any, rows: Ints) -> Ballot:
        """Return the votes on some rows, under the given numbers."""
        if not len(rows):
            return BLANK
        with refusing(model):
            outputs = model.predict_proba(X) if self.target.n_classes else model.predict(X)
        if outputs.size != len(rows) * self.n_outputs:
            raise other_data("targets")
        if np.isnan(outputs).any():
            raise InputError(f"Member {self.number} predicts NaN. Choose another base estimator.")
        return Ballot.of(rows, outputs.reshape(len(rows), -1), bool(self.target.n_classes))


def _cast(train_score: bool, members: list[_Member], rows: Block) -> Cast:
    for member in members:
        with native_threads(1):
            model, left_out = member.fitted(rows)
            sides = [left_out, np.arange(len(rows))][: 1 + train_score]
            ballots = [member.vote(model, take(rows.X, own), own) for own in sides]
        yield from ((member.number, side, ballot) for side, ballot in enumerate(ballots))


def _rises(seed: int, members: list[_Member], rows: Block) -> list[Floats]:
    with native_threads(1):
        return [_member_rises(member, seed, rows) for member in members]


def _member_rises(member: _Member, seed: int, rows: Block) -> Floats:
    model, left_out = member.fitted(rows)
    own, target = rows.take(left_out), member.target
    if not len(own) or (own.weights is not None and not own.weights.any()):
        return np.full(own.X.shape[1], np.nan)
    targets = target.encode(own.y).reshape(len(own), -1)
    ballots = (
        member.vote(model, X, np.arange(len(own)))
        for X in _variants(own.X, random_key(seed, "importance", member.number))
    )
    errors = [np.average(b.losses(targets, target.n_classes), weights=own.weights) for b in ballots]
    return np.subtract(errors[1:], errors[0])


def _variants(X: Any, key: int) -> Iterator[Any]:
    """Yield the rows as they are, and then with each feature in turn permuted."""
    yield X.copy()
    for feature in range(X.shape[1]):
        order: Array = permute(
            random_key(key, "feature", feature), np.arange(X.shape[0]), X.shape[0]
        )
        own = X.tocsc(copy=True) if sparse.issparse(X) else X.copy()
        if isinstance(X, pd.DataFrame):
            own.isetitem(feature, X.iloc[order, feature].array)
        elif sparse.issparse(X):
            entries = own.indices[own.indptr[feature] : own.indptr[feature + 1]]
            entries[:] = np.argsort(order)[entries]
            own = own.tocsr()
        else:
            own[:, feature] = X[order, feature]
        yield own
