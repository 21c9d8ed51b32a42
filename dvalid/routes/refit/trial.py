"""The task of the refit route: some candidates on some folds."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import Self

import numpy as np
from sklearn.base import clone

from dvalid.block import FIELDS, Block, joined
from dvalid.data.source import Source
from dvalid.engine.base import stop_if_abandoned
from dvalid.engine.sharing import native_threads
from dvalid.errors import StoreError
from dvalid.metrics.protocol import Predictions
from dvalid.metrics.scoring import States, merge
from dvalid.results.outcome import Outcome, Request
from dvalid.routes.refit.fitting import Fitter
from dvalid.routes.refit.loading import own_copy, training_rows
from dvalid.routes.refit.outputs import predictions
from dvalid.routes.refit.prefixes import Side, Transformed, bytes_of
from dvalid.routes.search.tuning import with_choice

_SCORED_TOGETHER = 2**16
_WORTH_A_CALL = 2**12  # Rows. However few they are, scikit-learn checks each column of a table.


@dataclass(frozen=True)
class Entrant:
    """A candidate, ready to be fitted."""

    number: int
    fitter: Fitter
    methods: tuple[str, ...]
    keys: tuple[str, ...]  # Of the steps that it could share.
    untrusted: bool

    def after(self, n_steps: int) -> Self:
        """Return what is left of it after its first steps."""
        return replace(self, fitter=self.fitter.tail(n_steps), keys=self.keys[n_steps:])


@dataclass(frozen=True)
class _Stage:
    """A fold's rows, after the steps that have been shared so far."""

    request: Request
    fold: int
    train: Block
    sides: list[Side]
    spare_bytes: int  # For the outputs of further shared steps.
    seconds: float = 0.0  # What the steps took to fit.

    def rows(self, is_last_use: bool) -> Block:
        """Return the training rows, for a fit that may overwrite them."""
        if is_last_use and not self.request.train_score:
            return self.train
        return replace(self.train, **{name: own_copy(getattr(self.train, name)) for name in FIELDS})


def try_folds(
    entrants: Sequence[Entrant],
    numbers: range,
    cores: int,
    spare_bytes: int,
    source: Source,
    request: Request,
) -> list[Outcome]:
    """Return each entrant's outcome on a run of folds."""
    read = source.labelled if len(numbers) == 1 else partial(iter, list(source.labelled()))
    least = min(source.block_rows, _WORTH_A_CALL)
    outcomes: dict[int, list[Outcome]] = {entrant.number: [] for entrant in entrants}
    with native_threads(cores):
        for number in numbers:
            for outcome in _try(entrants, _load(number, read, request, spare_bytes, least)):
                outcomes[outcome.candidate].append(outcome)
    return [Outcome.join(own) for own in outcomes.values()]


def _load(
    number: int, read: Callable[[], Iterator[Block]], request: Request, spare: int, least: int
) -> _Stage:
    fold = request.split.folds[number]
    n_train, n_test = fold.sizes
    # Test rows are kept from the same read, unless they would outweigh the training rows.
    held: list[Block] | None = [] if n_test <= n_train else None
    train = training_rows(fold, read(), held)
    if held is not None:
        held = list(joined(held, least))
    sides: list[Side] = [lambda: held or (block.take(fold.divide(block)[1]) for block in read())]
    sides += [partial(_in_parts, train)] if request.train_score else []
    return _Stage(request, number, train, sides, spare)


def _try(entrants: Sequence[Entrant], stage: _Stage) -> Iterator[Outcome]:
    families: dict[str | int, list[Entrant]] = {}
    for entrant in entrants:
        families.setdefault(entrant.keys[0] if entrant.keys else entrant.number, []).append(entrant)
    for i, family in enumerate(families.values(), 1):
        if len(family) == 1:
            yield _fit_and_score(family[0], stage.rows(i == len(families)), stage)
        else:
            yield from _try_together(family, stage)


def _try_together(family: list[Entrant], stage: _Stage) -> Iterator[Outcome]:
    """Fit the steps that all have in common once, unless their output is too large to keep."""
    by_step = map(set, zip(*(entrant.keys for entrant in family), strict=False))  # Lengths differ.
    n_steps = len(list(takewhile(lambda keys: len(keys) == 1, by_step)))
    started = time.perf_counter()
    try:
        later = _advance(stage, family[0].fitter.head(n_steps))
    except Exception as error:
        seconds = stage.seconds + time.perf_counter() - started
        failed = Outcome.failed(stage.request, 0, stage.fold, seconds, error)
        yield from (replace(failed, candidate=entrant.number) for entrant in family)
        return
    if later is None:
        yield from (_fit_and_score(entrant, stage.rows(False), stage) for entrant in family)
    else:
        yield from _try([entrant.after(n_steps) for entrant in family], later)


def _advance(stage: _Stage, fitter: Fitter) -> _Stage | None:
    head, train, started = clone(fitter.model), stage.rows(False), time.perf_counter()
    train = replace(train, X=fitter.fit(head, train, "fit_transform"))
    seconds = stage.seconds + time.perf_counter() - started
    n_train, n_test = stage.request.split.folds[stage.fold].sizes
    size = bytes_of(train.X)
    if (spare := stage.spare_bytes - size) < 0:
        return None
    sides: list[Side] = []
    for side, n_rows in zip(stage.sides, (n_test, n_train), strict=False):
        kept = (needed := size * n_rows // n_train) <= spare
        spare -= needed * kept
        sides.append(Transformed(head, side, kept))
    return replace(stage, train=train, sides=sides, spare_bytes=spare, seconds=seconds)


def _fit_and_score(entrant: Entrant, train: Block, stage: _Stage) -> Outcome:
    stop_if_abandoned()
    model, request, scoring = clone(entrant.fitter.model), stage.request, stage.request.scoring
    kept: list[Predictions] = []

    def summarise(block: Block, keep: bool) -> States:
        made = predictions(model, entrant.methods, scoring.target, block)
        kept.extend([made] if keep else [])
        return scoring.summarise(made)

    started = time.perf_counter() - stage.seconds
    try:
        entrant.fitter.fit(model, train)
        seconds = time.perf_counter() - started
        states = [
            merge(summarise(block, request.predictions and not i) for block in filter(len, side()))
            for i, side in enumerate(stage.sides)
        ]
    except StoreError:
        raise
    except Exception as error:
        seconds = time.perf_counter() - started
        return Outcome.failed(request, entrant.number, stage.fold, seconds, error)
    outcome = Outcome.of(request, entrant.number, stage.fold, seconds, states, kept)
    return with_choice(outcome, model, request)


def _in_parts(rows: Block) -> Iterator[Block]:
    for start in range(0, len(rows), _SCORED_TOGETHER):
        yield rows.take(np.arange(start, min(start + _SCORED_TOGETHER, len(rows))))
