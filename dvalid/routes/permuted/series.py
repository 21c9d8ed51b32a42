"""Run many permutations, in the way that costs least."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from dvalid.data.source import BLOCK_BYTES, Source
from dvalid.engine.attached import Attached
from dvalid.engine.base import Job
from dvalid.engine.start import start_here
from dvalid.results.randomization import Provisional, Verdict
from dvalid.routes.choice import choose
from dvalid.routes.journeys import wave_size
from dvalid.routes.moments.factors import Doubt
from dvalid.routes.permuted.procedure import Procedure
from dvalid.routes.permuted.together import together, tuning_of
from dvalid.routes.problem import Problem
from dvalid.routes.refit import route as refit
from dvalid.routes.runs import runs
from dvalid.splits.protocol import Splitter

_MOST_COLUMNS = 256  # Targets in one pass. By then its arithmetic outweighs the read.
_MOST_IN_A_JOB = 4


@dataclass(frozen=True)
class Series:
    """A procedure on a `permutable` problem, and who receives each permutation's verdict."""

    procedure: Procedure
    problem: Problem
    receive: Callable[[int, Verdict], None]

    def run(self, numbers: Sequence[int]) -> None:
        """Run numbered permutations, in rising order."""
        left: list[int] = []
        for some in runs(numbers, max(1, _MOST_COLUMNS // self.problem.n_targets)):
            # What stops one batch would stop the next, after as many passes in vain.
            left += some if left or not self._share_passes(some) else []
        fits_are_kept = False
        if left and not left[0]:  # What is refused, or always fails, shows on the true targets.
            (verdict,) = self.procedure.verdicts(self.problem, [left.pop(0)])
            self.receive(0, verdict)
            # A job returns only verdicts. Where a checkpoint cannot keep those, it needs the fits.
            fits_are_kept = bool(self.problem.checkpoint) and isinstance(verdict, Provisional)
        if left and not fits_are_kept and (memory := self._memory_in_a_job(len(left))) is not None:
            self._in_jobs(left, memory)
        else:
            self._in_waves(left)

    def _deliver(self, numbers: Sequence[int], verdicts: Any) -> None:
        for number, verdict in zip(numbers, verdicts, strict=True):
            self.receive(number, verdict)

    def _share_passes(self, numbers: Sequence[int]) -> bool:
        with suppress(Doubt):
            self._deliver(numbers, together(self.procedure, self.problem, numbers))
            return True
        return False

    def _in_waves(self, numbers: Sequence[int]) -> None:
        """Let the routes spread each permutation's work over the workers."""
        is_foreign = not isinstance(self.procedure.splitter, Splitter | None)
        n_repeats = self.procedure.request.split.n_repeats
        for some in runs(numbers, wave_size(self.problem, is_foreign, n_repeats)):
            self._deliver(some, self.procedure.verdicts(self.problem, some))

    def _memory_in_a_job(self, n_permutations: int) -> int | None:
        """What a whole permutation takes, if it is too small to be worth spreading."""
        problem, procedure = self.problem, self.procedure
        is_small = int(problem.source.bounds[-1]) * problem.row_bytes <= BLOCK_BYTES
        if not is_small or n_permutations < problem.engine.threads:
            return None
        tuning = tuning_of(procedure, problem)
        legs = choose(tuning.models if tuning else [procedure.model], problem, procedure.request)
        if any(leg.route is refit for leg in legs):  # Their jobs already run as one stream.
            return None
        return max(cost.memory for cost in procedure.journey(problem, 0).costs())

    def _in_jobs(self, numbers: Sequence[int], memory: int) -> None:
        """Give each job whole permutations, which saves a round trip for each step of each."""
        problem, engine = self.problem, self.problem.engine
        size = max(1, min(_MOST_IN_A_JOB, len(numbers) // (4 * engine.threads)))
        batches = runs(numbers, size)
        settings = problem.census, problem.target, problem.seed, problem.shortcuts
        inputs = problem.data.handle, engine.share((self.procedure, settings))
        work = partial(_run_here, engine.budget.limit)
        jobs = (Job("permutation", partial(work, some), inputs, memory=memory) for some in batches)
        engine.run(jobs, lambda i, verdicts: self._deliver(batches[i], verdicts), foreign=True)


def _run_here(
    limit: int, numbers: Sequence[int], source: Source, order: tuple[Procedure, tuple[Any, ...]]
) -> list[Verdict]:
    procedure, settings = order
    with start_here(limit=limit) as engine:
        return list(procedure.verdicts(Problem(Attached(engine, source), *settings), numbers))
