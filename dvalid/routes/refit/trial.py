"""The task of the refit route: some candidates on some folds."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.base import clone

from dvalid.block import Block
from dvalid.data.source import Source
from dvalid.engine.sharing import native_threads
from dvalid.errors import StoreError
from dvalid.metrics.protocol import Predictions
from dvalid.metrics.scoring import States, merge
from dvalid.results.outcome import Outcome, Request
from dvalid.routes.refit.fitting import Fitter
from dvalid.routes.refit.loading import copy_of, training_rows
from dvalid.routes.refit.outputs import predictions

_SCORED_TOGETHER = 2**16


@dataclass(frozen=True)
class Entrant:
    """A candidate, ready to be fitted."""

    number: int
    fitter: Fitter
    methods: tuple[str, ...]


def try_folds(
    entrants: Sequence[Entrant], numbers: range, cores: int, source: Source, request: Request
) -> list[Outcome]:
    """Return each entrant's outcome on a run of folds."""
    read = source.labelled if len(numbers) == 1 else partial(iter, list(source.labelled()))
    outcomes: list[list[Outcome]] = [[] for _ in entrants]
    with native_threads(cores):
        for number in numbers:
            for own, outcome in zip(outcomes, _try(entrants, number, read, request), strict=True):
                own.append(outcome)
    return [Outcome.join(own) for own in outcomes]


def _try(
    entrants: Sequence[Entrant], number: int, read: Callable[[], Iterator[Block]], request: Request
) -> Iterator[Outcome]:
    fold = request.split.folds[number]
    n_train, n_test = fold.sizes
    # Test rows are kept from the same read, unless they would outweigh the training rows.
    held: list[Block] | None = [] if n_test <= n_train else None
    train = training_rows(fold, read(), held)
    for entrant in entrants:
        sides: list[Iterable[Block]] = [
            held or (block.take(fold.divide(block)[1]) for block in read())
        ]
        sides += [_in_parts(train)] if request.train_score else []
        is_spare = entrant is entrants[-1] and not request.train_score
        yield _fit_and_score(entrant, number, train if is_spare else copy_of(train), sides, request)


def _fit_and_score(
    entrant: Entrant, fold: int, train: Block, sides: Sequence[Iterable[Block]], request: Request
) -> Outcome:
    model, scoring = clone(entrant.fitter.model), request.scoring
    kept: list[Predictions] = []

    def summarise(block: Block, keep: bool) -> States:
        made = predictions(model, entrant.methods, scoring.target, block)
        kept.extend([made] if keep else [])
        return scoring.summarise(made)

    started = time.perf_counter()
    try:
        entrant.fitter.fit(model, train)
        seconds = time.perf_counter() - started
        states = [
            merge(summarise(block, request.predictions and not i) for block in filter(len, side))
            for i, side in enumerate(sides)
        ]
    except StoreError:
        raise
    except Exception as error:
        return Outcome.failed(request, entrant.number, fold, time.perf_counter() - started, error)
    return Outcome.of(request, entrant.number, fold, seconds, states, kept)


def _in_parts(rows: Block) -> Iterator[Block]:
    for start in range(0, len(rows), _SCORED_TOGETHER):
        yield rows.take(np.arange(start, min(start + _SCORED_TOGETHER, len(rows))))
