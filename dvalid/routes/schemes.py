"""Turn a `cv=` argument into folds, and those into a request."""

from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import model_selection

from dvalid.arrays import Ints
from dvalid.block import Block, Scan
from dvalid.engine.budget import Budget, machine_memory
from dvalid.errors import InputError, whole_number
from dvalid.fingerprint import fingerprint
from dvalid.metrics.scoring import Scoring
from dvalid.results.outcome import Request
from dvalid.routes.problem import Problem
from dvalid.splits.folds import InsideFold, Split
from dvalid.splits.foreign import check_splits, foreign_split
from dvalid.splits.protocol import Splitter
from dvalid.splits.splitters import KFold, LeaveOneOut
from dvalid.target import Census

_LISTED_BYTES = 96  # A row's labels, and its number in the arrays that cut and keep the folds.


@dataclass(frozen=True)
class OutOfBag(Splitter):
    """What `cv="oob"` stands for."""

    stratify = False

    def cut(self, census: Census, scan: Scan) -> Split:
        """Return the one fold."""
        return Split([InsideFold(census.n_rows)], fingerprint(self, census.n_rows), out_of_bag=True)


def as_splitter(cv: Any, seed: int) -> Any:
    """Check a `cv=` argument, before any data is read."""
    if isinstance(cv, Integral):
        return KFold(whole_number("cv", cv, least=2), random_state=seed)
    if isinstance(cv, str) and cv == "oob":
        return OutOfBag()
    check_splits(cv)
    return cv


def split_attrs(splitter: Any, request: Request) -> dict[str, str]:
    """Return what a result records of its folds."""
    name = repr(splitter) if hasattr(splitter, "split") else "listed folds"
    return {"split_fingerprint": request.split.fingerprint, "cv": name}


def request_for(
    problem: Problem,
    splitter: Any,
    metrics: Any,
    train_score: bool = False,
    predictions: bool = False,
    *,
    intervals: bool = True,
) -> Request:
    """Cut a problem's folds, and check the metrics against them."""
    scoring = Scoring.of(metrics, problem.target, problem.weighted, confusion=True)
    split = cut(splitter, problem)
    for metric in scoring.metrics if split.rowwise else ():
        if not metric.pooled:
            raise InputError(
                f"The metric {metric.name!r} ranks the rows within a fold, and here a fold has one "
                "row; ranking across the folds' models would be biased. Use cv=dv.KFold()."
            )
    request = Request(split, scoring, train_score, predictions)
    return request.with_intervals(problem.census) if intervals else request


def cut(cv: Any, problem: Problem) -> Split:
    """Return the folds of a problem's labelled rows."""
    if type(cv) is model_selection.LeaveOneOut and not problem.census.is_grouped:
        cv = LeaveOneOut()
    if isinstance(cv, Splitter):
        return cv.cut_with(problem.census, problem.data.scan, partial(pick_units, problem))
    # scikit-learn's splitters only count the rows of X, but another might look at them.
    reads_features = hasattr(cv, "split") and not type(cv).__module__.startswith("sklearn.")
    n_rows = problem.source.n_rows
    Budget(machine_memory(), 1).require(
        f"A splitter that lists {n_rows:,} rows",
        n_rows * (_LISTED_BYTES + 2 * problem.row_bytes * reads_features),
        "Use dv.KFold or dv.Holdout, which list none.",
    )
    labels = problem.data.scan(_itself, Block.join, labelled=False)
    if reads_features:
        blocks: list[Block] = []
        problem.data.visit(blocks.append)
        return foreign_split(cv, labels, Block.join(sorted(blocks, key=lambda b: b.number)).X)
    return foreign_split(cv, labels, np.empty((problem.census.n_rows, 0)))


def pick_units(problem: Problem, n: int, scale: bool) -> Ints:
    """Return the numbers of the first `n` units in Kennard-Stone's order."""
    from dvalid.routes.kennard_stone import pick  # Numba is slow to load.

    return pick(problem, n, scale)[1]


def _itself(block: Block) -> Block:
    return block
