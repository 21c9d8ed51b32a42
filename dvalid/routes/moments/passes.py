"""The jobs of a pass over the rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dvalid.engine.base import Engine, Handle, Job
from dvalid.engine.sharing import native_threads
from dvalid.routes.problem import Problem

_THREADED_FROM = 256  # Features. On smaller matrices, the threads of BLAS only contend.


@dataclass(frozen=True)
class Passes:
    """How a problem's work is dealt out."""

    problem: Problem
    spans: list[range]
    n_jobs: int  # How many there is room for at once.
    memory: int  # Of each.

    @property
    def engine(self) -> Engine:
        """Where the jobs run."""
        return self.problem.engine

    def job(self, name: str, work: Callable[..., Any], *inputs: Handle, among: int = 1) -> Job:
        """Return one of some jobs that run side by side."""
        is_wide = self.problem.n_features > _THREADED_FROM
        cores = self.engine.cores_per_job(min(among, self.n_jobs)) if is_wide else 1
        return Job(name, partial(quietly, cores, work), inputs, memory=self.memory)

    def over_spans(self, name: str, work: Callable[..., Any], *inputs: Handle) -> list[Job]:
        """Return a job for each run of blocks, which calls `work(span, source, *inputs)`."""
        given, n_spans = (self.problem.data.handle, *inputs), len(self.spans)
        return [
            replace(self.job(name, partial(work, span), *given, among=n_spans), steps=len(span))
            for span in self.spans
        ]


def jobs_at_once(engine: Engine, memory: int) -> int:
    """Return for how many jobs of some size the workers have room, but at least one each."""
    budget = engine.budget
    at_once = min(max(1, budget.room // memory), budget.threads)
    return max(1, engine.threads * at_once // budget.threads)


def quietly(cores: int, work: Callable[..., Any], *arguments: Any) -> Any:
    """Do a job's work. What is not finite is found and reported where it matters."""
    with native_threads(cores), np.errstate(all="ignore"):
        return work(*arguments)
