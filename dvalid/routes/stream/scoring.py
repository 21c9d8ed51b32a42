"""Score many fitted models, of many folds, on one read of the rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Self

from dvalid.arrays import Ints
from dvalid.block import Block
from dvalid.metrics.protocol import Predictions
from dvalid.metrics.scoring import States, merge
from dvalid.results.outcome import Outcome, Request
from dvalid.routes.refit.outputs import predictions

SCORING_REMEDY = (
    "Give the workers more memory, or do without predictions=True and metrics that gather them."
)


@dataclass(frozen=True)
class Fit:
    """One candidate on one fold: the fitted model, or the error that its fit raised."""

    candidate: int
    fold: int
    model: Any
    seconds: float = 0.0


@dataclass
class Tally:
    """A fit's scores on the rows so far."""

    states: list[States]  # Per side.
    failure: Outcome | None = None
    kept: list[Predictions] = field(default_factory=list)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Return the tally of all the parts' rows."""
        return cls(
            list(map(merge, zip(*(part.states for part in parts), strict=True))),
            next((part.failure for part in parts if part.failure), None),
            [made for part in parts for made in part.kept],
        )

    def outcome(self, fit: Fit, request: Request) -> Outcome:
        """Return what the ledger books."""
        own = request, fit.candidate, fit.fold, fit.seconds
        return self.failure or Outcome.of(*own, self.states, self.kept)


def score(fits: Sequence[Fit], blocks: Iterable[Block], request: Request) -> list[Tally]:
    """Return each fit's tally. Neighbouring fits of one fold share its rows."""
    tallies = [Tally([()] * request.n_sides) for _ in fits]
    for fit, tally in zip(fits, tallies, strict=True):
        if isinstance(fit.model, Exception):
            tally.failure = Outcome.failed(request, fit.candidate, fit.fold, fit.seconds, fit.model)
    for block in filter(len, blocks):
        for fold, run in groupby(zip(fits, tallies, strict=True), lambda pair: pair[0].fold):
            pairs = list(run)
            for side, positions in _sides(fold, block, request):
                rows = block.take(positions)
                for fit, tally in pairs:
                    _add(fit, tally, side, rows, request)
    return tallies


def _sides(fold: int, block: Block, request: Request) -> Iterator[tuple[int, Ints]]:
    sides = request.split.folds[fold].divide(block)[::-1][: request.n_sides]
    return ((side, positions) for side, positions in enumerate(sides) if len(positions))


def _add(fit: Fit, tally: Tally, side: int, rows: Block, request: Request) -> None:
    if tally.failure:
        return
    try:
        made = predictions(fit.model, request.methods(fit.model), request.scoring.target, rows)
        tally.states[side] = merge([tally.states[side], request.scoring.summarise(made)])
    except Exception as error:
        tally.failure = Outcome.failed(request, fit.candidate, fit.fold, fit.seconds, error)
    else:
        tally.kept += [made] if request.predictions and not side else []
