"""Turn scores into metric states, for all candidates at once where that is possible."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from dvalid.arrays import Floats, Ints
from dvalid.block import take
from dvalid.engine.base import Handle, Job
from dvalid.metrics.classes import Confusion
from dvalid.metrics.protocol import Predictions
from dvalid.metrics.scoring import Scoring, States, merge
from dvalid.results.ledger import Ledger
from dvalid.routes.moments.gathering import Rows
from dvalid.routes.moments.passes import Passes
from dvalid.routes.moments.rules import class_outputs

SCORES_AT_ONCE = 2**19
STACKED = -1
"""In a tally's key, all the models that were scored together."""


@dataclass
class Tally:
    """What the second pass has found on some blocks."""

    states: dict[tuple[int, int, int], States] = field(default_factory=dict)  # Fold, side, model.
    predictions: list[tuple[int, int, Predictions]] = field(default_factory=list)  # Model, fold.
    put_off: list[int] = field(default_factory=list)  # Folds that are yet to be fitted.

    def add(self, key: tuple[int, int, int], states: States) -> None:
        """Merge the states of more rows."""
        self.states[key] = merge([self.states.get(key, ()), states])

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Return the tally of all the parts' blocks, without their predictions."""
        whole = cls()
        for part in parts:
            whole.put_off += part.put_off
            for key, states in part.states.items():
                whole.add(key, states)
        return whole

    def by_candidate(
        self, scoring: Scoring, fold: int, side: int, numbers: Sequence[int]
    ) -> list[States]:
        """Return the states of the candidates that were scored together."""
        if stacked := self.states.get((fold, side, STACKED)):
            return scoring.unstack(stacked)
        return [self.states.get((fold, side, number), ()) for number in numbers]


@dataclass(frozen=True)
class Judge:
    """What is to be measured of each numbered candidate."""

    scoring: Scoring
    names: Mapping[int, str]
    methods: Mapping[int, tuple[str, ...]]
    keeps: bool

    def in_runs(self, positions: Ints, width: int) -> list[Ints]:
        """Cut positions so that a table of this many numbers for each stays small."""
        # Each run costs a confusion table, so its scores may as well be as large.
        n_pairs = self.scoring.target.n_classes**2 * (Confusion in self.scoring.kinds)
        most = max(1, max(SCORES_AT_ONCE, n_pairs) // width)
        return [positions[start : start + most] for start in range(0, len(positions), most)]

    def enter(
        self,
        tally: Tally,
        key: tuple[int, int],
        rows: Rows,
        positions: Ints,
        numbers: Sequence[int],
        scores: Floats,
        classes: Ints,
    ) -> None:
        """Enter scores of shape (candidates, scores, rows) under a fold and a side."""
        scoring, target, block = self.scoring, self.scoring.target, rows.block
        extras = take(block.weights, positions), take(block.groups, positions)
        truth = Predictions(target, block.rows[positions], rows.observed[positions], {}, *extras)
        keeps, is_stacked = self.keeps and not key[1], scoring.stacks
        if is_stacked:
            tally.add((*key, STACKED), scoring.stacked(truth, scores))
        for number, own in zip(numbers, scores, strict=True) if keeps or not is_stacked else ():
            outputs: dict[str, Any] = {"predict": own.T}
            if k := target.n_classes:
                outputs = class_outputs(self.names[number], own.T, classes, k, self.methods[number])
            made = replace(truth, outputs=outputs)
            if not is_stacked:
                tally.add((*key, number), scoring.summarise(made))
            if keeps:
                tally.predictions.append((number, key[0], replace(made, groups=None)))


def tally_blocks(
    passes: Passes, ledger: Ledger, name: str, work: Callable[..., Tally], *inputs: Handle
) -> Tally:
    """Run the second pass. Predictions go to the ledger block by block, as they arrive."""
    engine, source, held_out = passes.engine, passes.problem.source, ledger.held_out
    if held_out is None:
        jobs = passes.over_spans(name, work, *inputs)
        if len(jobs) <= 2:
            return Tally.merge(engine.gather(jobs))
        whole = engine.reduce(Tally.merge, engine.keep(jobs))
        return engine.gather([Job("states", Tally.merge, ([whole],))])[0]  # type: ignore[no-any-return]
    total = [Tally()]

    def receive(_: int, tally: Tally) -> None:
        for number, fold, made in tally.predictions:
            held_out.add(number, ledger.request.split.folds[fold].repeat, made)
        total[0] = Tally.merge([total[0], tally])

    by_block = replace(passes, spans=source.spans(source.n_blocks))
    engine.run(by_block.over_spans(name, work, *inputs), receive)
    return total[0]
