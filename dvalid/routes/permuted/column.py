"""A source whose targets are permuted, and whose other columns stay with their rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dvalid.arrays import Array, Ints
from dvalid.block import Block
from dvalid.data.columns import MemoryColumn
from dvalid.data.source import Source
from dvalid.engine.attached import Attached
from dvalid.fingerprint import fingerprint
from dvalid.routes.permuted.shuffle import Keys, Shuffle, set_aside
from dvalid.routes.problem import Problem


@dataclass(frozen=True, eq=False)
class PermutedColumn(MemoryColumn):
    """y under one permutation. Its `values` are those of the shuffle."""

    shuffle: Shuffle
    digest: str  # Of the data that it was gathered from.
    seed: int
    number: int = 0

    @property
    def n_rows(self) -> int:
        return len(self.values if self.shuffle.slots is None else self.shuffle.slots)

    def read(self, start: int, stop: int) -> Any:
        return self.shuffle.targets(start, stop, Keys.of(self.seed, (self.number,)))

    def fingerprint(self) -> str:
        return fingerprint("permuted", self.digest, self.seed, self.number)


@dataclass(frozen=True)
class _Labelled:
    """Stands in for a view's selections, which may follow y. Other rows now have no target."""

    n_rows: int
    fingerprint: str

    def pick(self, block: Block) -> Ints:
        return np.arange(len(block))


def permutable(problem: Problem, digest: str) -> Problem:
    """Return the same problem with its targets in memory, which the budget then leaves room for."""
    shuffle, source, engine = Shuffle.of(problem), problem.source, problem.engine
    engine.budget = set_aside(engine.budget, shuffle)
    source = replace(
        source,
        columns={
            **source.columns,
            "y": PermutedColumn(shuffle.values, shuffle, digest, problem.seed),
        },
        selections=(_Labelled(source.n_rows, digest),) if source.selections else (),
    )
    return replace(problem, data=Attached(engine, source))


def targets_of(source: Source) -> PermutedColumn:
    """Return the y of a `permutable` problem's source."""
    column: Any = source.columns["y"]
    return column  # type: ignore[no-any-return]


def permuted(number: int, source: Source) -> Source:
    """Return a source under a numbered permutation."""
    y = replace(targets_of(source), number=number)
    return replace(source, columns={**source.columns, "y": y})


def drawn(numbers: Sequence[int], source: Source, rows: Ints) -> Array:
    """Return the targets of some rows under each of several permutations."""
    y = targets_of(source)
    return y.shuffle.drawn(rows, Keys.of(y.seed, tuple(numbers)))
