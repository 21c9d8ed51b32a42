"""The passes that Kennard-Stone makes, wherever they run."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from dvalid.arrays import Ints
from dvalid.block import Block
from dvalid.splits.kennard_stone.pools import Pool, Round, merge, outermost
from dvalid.splits.kennard_stone.space import Points, Space, column_sums, means, slabs

_POOL_NUMBERS = 500_000
_SMALLEST_POOL = 64
_CACHED_NUMBERS = 2**16  # A larger pool saves passes, and makes each pick dearer.
_ROWS_PER_PLACE = 64

type Step = Callable[[Iterable[Points], Any], tuple[Any, Any]]
"""Takes a run of the rows and what it last kept for them. Returns what to keep, and a summary."""


class Passes(Protocol):
    """One pass over the rows, in runs that are the same each time."""

    def __call__(
        self, step: Step, combine: Callable[[list[Any]], Any], finish: Callable[[Any], Any]
    ) -> Any:
        """Take a step on each run, combine neighbouring summaries, and finish the last one."""


def picks(passes: Passes, n_rows: int, n: int, scale: bool) -> Iterator[Pool]:
    """Yield the first `n` picks, a round at a time."""
    space = _space(passes, n_rows, scale)
    size = pool_size(n_rows, len(space.mean))
    made = passes(partial(_keeping_nothing, outermost, space), partial(merge, 1), Pool._make)
    reach = float(made.distances[0])
    yield made
    while n := n - len(made.rows):
        step = Round(space, made, reach, size)
        yield (made := passes(step, partial(merge, size), partial(step.pick, n)))


def pool_size(n_rows: int, n_features: int) -> int:
    """Return how many rows a round picks among. No pick depends on it."""
    wanted = max(min(_CACHED_NUMBERS // n_features, 1024), 320, n_rows // _ROWS_PER_PLACE)
    return max(_SMALLEST_POOL, min(wanted, _POOL_NUMBERS // (n_features + 3)))


def _space(passes: Passes, n_rows: int, scale: bool) -> Space:
    def mean_about(origin: Any) -> Any:
        step = partial(_keeping_nothing, column_sums, origin)
        return passes(step, sum, partial(means, n_rows=n_rows))

    mean = mean_about(None)
    deviations = np.sqrt(mean_about(mean)) if scale else np.ones(len(mean))
    return Space(mean, 1 / np.where(deviations > 0, deviations, 1))


def _keeping_nothing(
    summarise: Callable[..., Any], argument: Any, points: Iterable[Points], _: None
) -> tuple[None, Any]:
    return None, summarise(argument, points)


@dataclass
class _InMemory:
    block: Block
    units: Ints
    kept: Any = None

    def __call__(self, step: Step, combine: Any, finish: Callable[[Any], Any]) -> Any:
        self.kept, summary = step(slabs(self.block, self.units), self.kept)
        return finish(summary)


def pick_in_memory(block: Block, units: Ints, n: int, scale: bool) -> Ints:
    """Return the units of the first `n` picks among the rows of one block."""
    made = picks(_InMemory(block, units), len(block), n, scale)
    return np.concatenate([own.units for own in made])
