"""Divide candidates and folds into jobs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

from dvalid.data.columns import MemoryColumn
from dvalid.results.outcome import Request
from dvalid.routes.footprint import Pooling, confusion_bytes, scored_bytes, state_bytes
from dvalid.routes.problem import Problem
from dvalid.routes.refit.footprint import fit_bytes
from dvalid.routes.refit.prefixes import costly_keys
from dvalid.routes.refit.trial import Entrant
from dvalid.routes.runs import ranges, runs

# Enough jobs per thread to even out the load; past that, fits share a job and its read.
_JOBS_IN_MEMORY = 24
_JOBS_ON_A_STORE = 6
_MOST_FITS = 1024
_MOST_ENTRANTS = 64  # Of those that share only a read. Each is some hundred bytes of the task.

type Batch = tuple[Sequence[Entrant], range]
"""Some candidates on a run of folds."""


@dataclass(frozen=True)
class Schedule:
    """The jobs, the longest first."""

    batches: list[Batch]
    memory: int  # Of one job.
    spare_bytes: int  # What a job may keep of the outputs of shared steps.

    @classmethod
    def of(
        cls, problem: Problem, entrants: Sequence[Entrant], n_candidates: int, request: Request
    ) -> Self:
        """Schedule a portion of `n_candidates`.

        Those with a costly first step in common are kept together, if memory allows.
        """
        budget, split, threads = problem.engine.budget, request.split, problem.engine.threads
        per_row = state_bytes(problem, request).per_row + 24 * request.predictions
        scored = problem.census.n_rows * per_row + 2 * confusion_bytes(request)
        size = partial(fit_bytes, problem, *split.largest)
        in_memory = isinstance(problem.source.columns["X"], MemoryColumn)
        n_jobs = threads * (_JOBS_IN_MEMORY if in_memory else _JOBS_ON_A_STORE)
        # A job keeps each fit's predictions until it ends.
        pooling = Pooling.of(problem, request)
        keeps = pooling.n_rows or request.predictions
        per_fit = scored_bytes(problem, request) if keeps else confusion_bytes(request)

        def most_fits(spare: int) -> int:
            return pooling.at_once(min(1 + max(spare, 0) // max(per_fit, 1), _MOST_FITS))

        per_job = max(n_candidates * len(split.folds) // n_jobs, 1)
        # Sharing a read takes more copies.
        per_job = min(per_job, most_fits(budget.share - size(2) - scored))
        families, others = _families(entrants, most_fits(budget.room - size(3) - scored))

        def on_folds(groups: Sequence[Sequence[Entrant]]) -> list[Batch]:
            lengths = (max(per_job // len(g), 1) if split.leaves_one_out else 1 for g in groups)
            pairs = zip(groups, lengths, strict=True)
            return [(group, run) for group, most in pairs for run in ranges(len(split.folds), most)]

        batches = _fill_last_round(on_folds(families), threads)
        batches += on_folds(runs(others, min(per_job, _MOST_ENTRANTS)))
        shares = any(len(group) > 1 for group, _ in batches)
        copies = (shares or request.train_score) + any(len(run) > 1 for _, run in batches)
        n_fits = max(len(group) * len(run) for group, run in batches)
        memory = size(copies) + scored + (n_fits - 1) * per_fit
        # A step's output is taken to be as large as its input. A job checks the real size.
        kept = sum(split.largest) + request.train_score * split.largest[0]
        n_steps = shares * max(len(entrant.keys) for entrant in entrants)
        most = budget.room if families else budget.share  # Only a costly step may idle a thread.
        claimed = max(memory, min(memory + n_steps * kept * problem.row_bytes, most))
        return cls(batches, claimed, max(claimed, budget.share) - memory)


def _families(
    entrants: Sequence[Entrant], most: int
) -> tuple[list[Sequence[Entrant]], Sequence[Entrant]]:
    """Return the groups that have a costly step in common, and the other entrants."""
    groups: dict[tuple[str, ...], list[Entrant]] = {}
    for entrant in entrants:
        groups.setdefault(costly_keys(entrant.fitter, entrant.keys), []).append(entrant)
    families = [group for keys, group in groups.items() if keys and min(len(group), most) > 1]
    taken = {entrant.number for family in families for entrant in family}
    cut = [run for family in families for run in runs(family, most)]
    return cut, [entrant for entrant in entrants if entrant.number not in taken]


def _fill_last_round(batches: list[Batch], threads: int) -> list[Batch]:
    """Deal out the candidates of the last few batches, which would leave threads idle."""
    if not (n_left := len(batches) % threads):
        return batches
    size = len(batches[-1][0])

    def duration(n_parts: int) -> int:  # The shared steps are taken to last as one other fit does.
        return -(-n_left * n_parts // threads) * (1 + -(-size // n_parts))

    n_parts = min(range(1, threads + 1), key=duration)
    return batches[:-n_left] + [
        (group[i::n_parts], run)
        for group, run in batches[-n_left:]
        for i in range(min(n_parts, len(group)))
    ]
