"""Run many Newton iterations in step, so that they share each read."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from dvalid.arrays import Floats
from dvalid.data.source import Source
from dvalid.engine.base import Handle, Job
from dvalid.engine.sharing import native_threads
from dvalid.routes.problem import Problem
from dvalid.routes.stream.logistic.newton import Answer, Objective, Solution, Unsteady
from dvalid.routes.stream.logistic.sums import Points, Sums
from dvalid.splits.folds import Fold
from dvalid.target import Target

Key = tuple[int, int]
"""A fit's fold and candidate."""

_LEAST_WORK = 2**25  # Multiplications that repay a job.
_LARGE = 1000  # Threads only slow down the solve for fewer weights than this.


@dataclass(frozen=True)
class Passes:
    """Passes over a problem's rows, for fits that have the same classes and origin."""

    problem: Problem
    folds: Handle
    origin: Floats
    memory: int  # Of one job.
    tile_bytes: int

    def solve(self, objectives: Mapping[Key, Objective]) -> dict[Key, Solution | None]:
        """Return each fit's solution, or None if it or another of its candidate is unsteady."""
        searches = {key: objective.minimise() for key, objective in objectives.items()}
        asked = {key: next(search) for key, search in searches.items()}
        solutions: dict[Key, Solution | None] = dict.fromkeys(objectives)
        unsteady, is_large = set(), next(iter(asked.values()))[0].size > _LARGE
        cores = self.problem.engine.threads if is_large else 1
        while asked:
            answers, asked = self._answer(asked, objectives), {}
            with native_threads(cores):
                for key in list(answers):
                    try:
                        asked[key] = searches[key].send(answers.pop(key))
                    except StopIteration as end:
                        solutions[key] = end.value
                        self.problem.engine.progress.advance(1)
                    except Unsteady:
                        unsteady.add(key[1])
            asked = {key: point for key, point in asked.items() if key[1] not in unsteady}
        return solutions

    def _answer(
        self, asked: Mapping[Key, tuple[Floats, bool]], objectives: Mapping[Key, Objective]
    ) -> dict[Key, Answer]:
        # All of a fold's candidates start at the same point, and need its sums only once.
        askers: dict[Hashable, list[Key]] = {}
        for key in sorted(asked, key=lambda key: not asked[key][1]):
            point = key[0], asked[key][0].tobytes(), objectives[key].class_weights.tobytes()
            askers.setdefault(point, []).append(key)
        firsts = [keys[0] for keys in askers.values()]
        numbers, folds = np.unique([fold for fold, _ in firsts], return_inverse=True)
        points = Points(
            folds,
            np.array([asked[key][0] for key in firsts]),
            np.array([objectives[key].class_weights for key in firsts]),
            sum(asked[key][1] for key in firsts),
            objectives[firsts[0]].classes,
            self.origin,
            self.tile_bytes,
        )
        sums = self._sum(points, numbers.tolist())
        return {
            key: (
                sums.loss[i],
                sums.gradient[i],
                sums.curvature[i] if i < points.n_curved else None,
            )
            for i, keys in enumerate(askers.values())
            for key in keys
        }

    def _sum(self, points: Points, numbers: Sequence[int]) -> Sums:
        problem, engine = self.problem, self.problem.engine
        per_row = points.weights.size * (32 + points.weights[0].size // 4)
        worthwhile = 1 + problem.census.n_rows * per_row // _LEAST_WORK
        n_jobs = min(worthwhile, engine.threads)
        spans = problem.source.spans(n_jobs)
        # With few blocks, jobs take turns at the tiles of each, which evens out their load.
        if problem.source.n_blocks < 4 * n_jobs and problem.source.columns["X"].edges is None:
            spans = [range(problem.source.n_blocks)]
        n_shares = max(1, n_jobs // len(spans))
        work = partial(_sum, points, numbers, problem.target, engine.cores_per_job(n_jobs))
        inputs = (problem.data.handle, self.folds)
        jobs = [
            Job("newton", partial(work, span, slice(share, None, n_shares)), inputs, 0, self.memory)
            for span, share in product(spans, range(n_shares))
        ]
        return reduced(problem, jobs, Sums.merge)


def reduced[Value](
    problem: Problem, jobs: Sequence[Job], merge: Callable[[list[Value]], Value]
) -> Value:
    """Run jobs, merge their results on the workers, and fetch that."""
    engine = problem.engine
    if len(jobs) > 1:
        jobs = [Job("result", _itself, (engine.reduce(merge, engine.keep(jobs)),))]
    return engine.gather(jobs)[0]  # type: ignore[no-any-return]


def _itself[Value](value: Value) -> Value:
    return value


def _sum(
    points: Points,
    numbers: Sequence[int],
    target: Target,
    cores: int,
    span: range,
    share: slice,
    source: Source,
    folds: Sequence[Fold],
) -> Sums:
    sums, own = points.zero(), [folds[number] for number in numbers]
    with native_threads(cores):
        for block in filter(len, source.labelled(span)):
            points.add(sums, block, own, target, share)
    return sums
