"""The task of the neighbors route: some queries of one search, scored for every candidate."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import validate_data

from dvalid.arrays import Ints
from dvalid.block import LABELS, Block
from dvalid.data.source import Source
from dvalid.engine.sharing import native_threads
from dvalid.metrics.protocol import Predictions
from dvalid.metrics.scoring import States, merge
from dvalid.results.outcome import Request, portable
from dvalid.routes.neighbors.nearest import Nearest
from dvalid.routes.neighbors.searches import Search, search_for
from dvalid.routes.neighbors.votes import Voter, outputs

_LARGEST = 1e140  # Squared distances must not overflow.


@dataclass(frozen=True)
class Task:
    """What a job is to do."""

    model: Any  # Any of the candidates, to check the features as they would.
    voters: Sequence[Voter]
    folds: range
    side: int
    queries: range  # Counted among those of the search.
    slab_rows: int
    scored_rows: int


@dataclass
class Found:
    """What a job sends back."""

    states: defaultdict[tuple[int, int], States] = field(
        default_factory=lambda: defaultdict(tuple)
    )  # By voter and fold.
    predictions: list[tuple[int, Predictions]] = field(default_factory=list)  # By voter.
    neighbors: tuple[Ints, Ints] | None = None  # The queries' rows, and their neighbours'.
    seconds: float = 0.0
    error: BaseException | None = None  # What the estimator would raise.
    unsuited: bool = False  # Only the estimator itself can deal with these features.


class _Rejected(Exception):
    """The features cannot be searched. The cause, if any, is the estimator's own error."""


def look_up(task: Task, source: Source, request: Request) -> Found:
    """Find the neighbours of a task's queries, in one pass over the features, and score them."""
    started, search = time.perf_counter(), search_for(request.split, task.folds, task.side)

    def numeric(block: Block) -> Block:
        y = request.scoring.target.encode(block.y)
        return replace(block, X=_features(task.model, block.X), y=y)

    try:
        own_groups: list[Block] = []
        queries = Block.join(list(map(numeric, _queries(search, source, task.queries, own_groups))))
        searched = map(numeric, filter(len, map(search.searched, source.labelled())))
        depth = search.depth(max(voter.k for voter in task.voters))
        with native_threads(1):
            nearest = Nearest.of(queries, _slabs(searched, task.slab_rows), depth)
    except _Rejected as rejected:
        cause = rejected.__cause__
        return Found(error=cause and portable(cause), unsuited=cause is None)
    found = Found(seconds=time.perf_counter() - started)
    if request.predictions and not task.side:
        found.neighbors = queries.rows, nearest.rows
    queries, by_group = replace(queries, X=None), np.argsort(queries.groups, kind="stable")
    grouped = Block.join(own_groups)
    for own in map(by_group.take, _runs(len(queries), task.scored_rows)):
        for fold, rows, theirs in search.scored(queries.take(own), nearest.take(own)):
            groups = None
            if grouped.groups is not None and request.scoring.parted:
                groups = grouped.groups[np.searchsorted(grouped.rows, rows.rows)]
            _score(found, task, request, fold, replace(rows, groups=groups), theirs)
    return found


def _score(
    found: Found, task: Task, request: Request, fold: int, queries: Block, nearest: Nearest
) -> None:
    scoring = request.scoring
    for voter, made in outputs(task.voters, nearest, scoring.target.n_classes):
        truth = scoring.target, queries.rows, queries.y
        predictions = Predictions(*truth, made, queries.weights, queries.groups)
        key = voter, 0 if request.split.rowwise else fold
        found.states[key] = merge([found.states[key], scoring.summarise(predictions)])
        if request.predictions and not task.side:
            found.predictions.append((voter, predictions))


def _features(model: Any, X: Any) -> Any:
    try:
        with sklearn.config_context(assume_finite=False):
            X = validate_data(clone(model), X, accept_sparse="csr")
    except (TypeError, ValueError) as error:
        raise _Rejected from error
    if sparse.issparse(X) or X.dtype.kind not in "biuf":
        raise _Rejected
    X = np.ascontiguousarray(X, np.float64)
    if max(X.max(), -X.min()) > _LARGEST:
        raise _Rejected
    return X


def _queries(search: Search, source: Source, wanted: range, groups: list[Block]) -> Iterator[Block]:
    """The labels tell which blocks hold the wanted queries, and only those have X read.

    A search puts rows in groups of its own, so the dataset's are added to `groups`.
    """
    before = 0
    for labels in filter(len, source.labelled(fields=LABELS)):
        count = len(search.queries(labels))
        own = np.arange(max(wanted.start - before, 0), min(wanted.stop - before, count))
        if len(own):
            groups.append(Block(labels.number, labels.rows, groups=labels.groups))
            yield search.queries(source.read(labels.number).labelled()).take(own)
        if (before := before + count) >= wanted.stop:
            return


def _slabs(blocks: Iterable[Block], n_rows: int) -> Iterator[Block]:
    """Join small blocks and cut large ones, to at most `n_rows` each."""
    held: list[Block] = []
    n_held = 0
    for block in blocks:
        for part in [block] if len(block) <= n_rows else map(block.take, _runs(len(block), n_rows)):
            if n_held + len(part) > n_rows:
                slab, held, n_held = Block.join(held), [], 0
                yield slab
            held.append(part)
            n_held += len(part)
    slab, held = Block.join(held), []
    yield slab


def _runs(n_items: int, size: int) -> Iterator[Ints]:
    return (np.arange(start, min(start + size, n_items)) for start in range(0, n_items, size))
