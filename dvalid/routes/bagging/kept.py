"""Ensembles that save each tree as soon as it is grown, and grow none that is saved.

The client writes the checkpoint, so growing and voting become separate jobs, and each tree passes
through the client between them.
"""

import uuid
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

from dvalid.engine.base import Handle, Job
from dvalid.routes.bagging.election import Cast, Ensemble, wrapped
from dvalid.routes.bagging.footprint import WAVE_BYTES, Footprint, tree_bytes
from dvalid.routes.bagging.forests import BATCH_ROWS, Nursery, batches
from dvalid.routes.bagging.stock import SavedTree, Stock
from dvalid.routes.bagging.stowed import Stowed
from dvalid.routes.problem import Problem
from dvalid.trees.pieces import Piece, graft
from dvalid.trees.tree import Tree

_JOBS_PER_WAVE = 4  # For each thread. A partial result shows whole waves.


def kept(ensemble: Any, stock: Stock | None) -> Ensemble:
    """Return an ensemble that works with a stock, if there is one."""
    if stock is None:
        return ensemble  # type: ignore[no-any-return]
    if not isinstance(ensemble, Nursery):
        return _Members(ensemble, ensemble.problem, stock)
    way = _OnDisk if ensemble.footprint.spills else _InMemory
    return way(ensemble, ensemble.binned.problem, stock)


@dataclass(frozen=True)
class _Kept(ABC):
    inner: Any
    problem: Problem
    stock: Stock

    @cached_property
    def footprint(self) -> Footprint:
        own: Footprint = self.inner.footprint
        if own.spills:
            return own
        engine, recipe = self.problem.engine, getattr(self.inner, "recipe", None)
        each = _JOBS_PER_WAVE * max(1, BATCH_ROWS // self.problem.census.n_rows)
        size = engine.budget.threads * tree_bytes(self.problem, recipe) if recipe else 1
        each = min(each, max(1, min(WAVE_BYTES, engine.budget.room // 16) // size))
        return replace(own, wave=min(own.wave, each * engine.threads))

    @abstractmethod
    def casting(self, trees: Sequence[int]) -> list[Job]: ...

    def permuting(self, trees: Sequence[int], seed: int) -> list[Job]:
        return self.inner.permuting(trees, seed)  # type: ignore[no-any-return]


class _Whole(_Kept):
    """Each tree is one entry, and fits in memory."""

    def casting(self, trees: Sequence[int]) -> list[Job]:
        engine, jobs = self.problem.engine, []
        missing: list[int] = []

        def send(made: dict[int, Any]) -> None:
            jobs.append(self._voting(list(made), engine.share(list(made.values()))))

        def receive(_: int, made: dict[int, Any]) -> None:
            for tree, value in made.items():
                self._save(tree, value)
            send(made)

        for batch in batches(self.problem, trees):
            found = {tree: own for tree in batch if (own := self._load(tree)) is not None}
            missing += [tree for tree in batch if tree not in found]
            if found:
                send(found)
                engine.progress.advance(len(found))
        engine.run(self._making(missing), receive)
        return jobs

    @abstractmethod
    def _making(self, trees: Sequence[int]) -> list[Job]: ...

    @abstractmethod
    def _voting(self, trees: Sequence[int], given: Handle) -> Job: ...

    def _load(self, tree: int) -> Any:
        return self.stock.get(tree)

    def _save(self, tree: int, value: Any) -> None:
        self.stock.put(tree, value)


class _Members(_Whole):
    """scikit-learn's members could only be pickled, so their votes are kept instead."""

    def _making(self, trees: Sequence[int]) -> list[Job]:
        return wrapped(self.inner.casting(trees), _by_tree)

    def _voting(self, trees: Sequence[int], given: Handle) -> Job:
        return Job("votes", chain.from_iterable, (given,))


def _by_tree(cast: Cast) -> dict[int, Any]:
    ballots = defaultdict(list)
    for own in cast:
        ballots[own[0]].append(own)
    return dict(ballots)


class _InMemory(_Whole):
    def _making(self, trees: Sequence[int]) -> list[Job]:
        return self.inner.growing(trees)  # type: ignore[no-any-return]

    def _voting(self, trees: Sequence[int], given: Handle) -> Job:
        return self.inner.voting(trees, given)  # type: ignore[no-any-return]

    def _load(self, tree: int) -> Tree | None:
        for saved in self.stock.every(tree):
            if None not in (pages := list(_pages(self.stock, saved))):
                return graft(list(chain(*pages)))
        return None

    def _save(self, tree: int, value: Tree) -> None:
        self.stock.put(tree, SavedTree([Piece(value)], []))


def _pages(stock: Stock, saved: SavedTree) -> Iterator[Any]:
    """Yield a tree's pages, with None for any that is torn."""
    return map(stock.get, saved.pages) if saved.pages else iter([saved.pieces])


class _OnDisk(_Kept):
    """A tree stays on the disk of one worker, and travels only a page at a time."""

    def casting(self, trees: Sequence[int]) -> list[Job]:
        engine, places = self.problem.engine, self.problem.engine.places
        stowed = {tree: self._push(tree, places[i % len(places)]) for i, tree in enumerate(trees)}
        missing = [tree for tree in trees if stowed[tree] is None]
        engine.progress.advance(len(trees) - len(missing))
        for first in range(0, len(missing), engine.threads):
            some = missing[first : first + engine.threads]
            for tree, own in zip(some, engine.gather(self.inner.stowing(some)), strict=True):
                stowed[tree] = self._pull(tree, own)
        return [
            replace(self.inner.voting([tree], engine.share([own])), place=own.place)
            for tree, own in stowed.items()
            if own
        ]

    def _pull(self, tree: int, stowed: Stowed) -> Stowed:
        names = [f"{stowed.name}/{page}" for page in range(stowed.n_pages)]
        for page, name in enumerate(names):
            job = Job("page", partial(stowed.page, page), place=stowed.place)
            self.stock.put(name, self.problem.engine.gather([job])[0])
        self.stock.put(tree, SavedTree([], names))
        return stowed

    def _push(self, tree: int, place: str) -> Stowed | None:
        engine = self.problem.engine
        for saved in self.stock.every(tree):
            stowed = Stowed(engine.scratch, uuid.uuid4().hex, place)
            for page in _pages(self.stock, saved):
                # A piece that was grown under a larger budget may not fit in this one.
                if page is None or sum(p.tree.nbytes for p in page) > self.footprint.claim // 2:
                    break
                job = Job("page", stowed.extended, (engine.share(page),), place=place)
                (stowed,) = engine.gather([job])
            else:
                return stowed
        return None
