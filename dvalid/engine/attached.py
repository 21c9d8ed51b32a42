"""A dataset that an engine's jobs can read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from operator import methodcaller
from typing import Self

from dvalid.block import FIELDS, LABELS, Block
from dvalid.data.columns import MemoryColumn
from dvalid.data.graphs import GraphColumn, StagedColumn
from dvalid.data.source import Source
from dvalid.engine.base import Engine, Handle, Job
from dvalid.fingerprint import fingerprint
from dvalid.splits.folds import Selection


@dataclass(frozen=True)
class View:
    """Small steps that turn a source into another, such as a fold's training rows."""

    steps: tuple[Callable[[Source], Source], ...] = ()

    def __call__(self, source: Source) -> Source:
        for step in self.steps:
            source = step(source)
        return source


@dataclass(frozen=True)
class Attached:
    """A source on an engine. Data that is in memory is sent once, not with each job."""

    engine: Engine
    source: Source
    root: Attached | None = None  # What it is a view of,
    view: View = field(default_factory=View)  # and how it comes from that.

    @classmethod
    def of(cls, engine: Engine, source: Source) -> Self:
        """Attach a source. Dask input is computed now, once, since a study reads it many times."""
        engine.vet(source)
        source = source.caching(engine.budget.slack // engine.n_processes)
        graphs = {n: c for n, c in source.columns.items() if isinstance(c, GraphColumn)}
        if not graphs:
            return cls(engine, source)
        ranges = list(pairwise(source.bounds.tolist()))
        stashed = iter(engine.stash([c.defer(*rows) for c in graphs.values() for rows in ranges]))
        columns = dict(source.columns)
        for name, column in graphs.items():
            blocks = {start: next(stashed) for start, _ in ranges}
            fetchers = {start: fetch for start, (fetch, _) in blocks.items()}
            digest = fingerprint([digest for _, digest in blocks.values()])
            columns[name] = StagedColumn(
                fetchers, column.row_shape, column.row_bytes, column.n_rows, digest
            )
        return cls(engine, replace(source, columns=columns))

    @cached_property
    def handle(self) -> Handle:
        """The source, as an input for jobs."""
        if self.root is None:
            return self.engine.share(self.source)
        return self.engine.keep([Job("view", self.view, (self.root.handle,))])[0]

    def derive(self, step: Callable[[Source], Source]) -> Self:
        """Return what a step makes of the source. Only the step is sent, and no data."""
        view = View((*self.view.steps, step))
        return type(self)(self.engine, step(self.source), self.root or self, view)

    def select(self, selection: Selection) -> Self:
        """Return a view of some rows."""
        return self.derive(methodcaller("select", selection))

    def scan[T](
        self,
        summarise: Callable[[Block], T],
        combine: Callable[[list[T]], T],
        *,
        labelled: bool = True,
    ) -> T:
        """Make one pass over the labels; see `Scan`."""
        work = partial(_scan, summarise, combine, labelled)
        if all(isinstance(c, MemoryColumn) for n, c in self.source.columns.items() if n != "X"):
            return work(range(self.source.n_blocks), self.source)
        spans = self.source.spans(2 * self.engine.threads)
        return combine(
            self.engine.gather(
                [Job("labels", partial(work, span), (self.handle,)) for span in spans]
            )
        )

    def visit(self, receive: Callable[[Block], None], fields: Sequence[str] = FIELDS) -> None:
        """Pass each block's labelled rows to this process, in any order."""
        numbers = range(self.source.n_blocks)
        jobs = (Job("rows", partial(_read, number, fields), (self.handle,)) for number in numbers)
        self.engine.run(jobs, lambda _, block: receive(block))


def _read(number: int, fields: Sequence[str], source: Source) -> Block:
    return source.read(number, fields).labelled()


def _scan[T](
    summarise: Callable[[Block], T],
    combine: Callable[[list[T]], T],
    labelled: bool,
    span: range,
    source: Source,
) -> T:
    parts: list[T] = []
    for number in span:
        block = source.read(number, LABELS)
        parts.append(summarise(block.labelled() if labelled else block))
        if len(parts) == 64:
            parts = [combine(parts)]
    return parts[0] if len(parts) == 1 else combine(parts)
