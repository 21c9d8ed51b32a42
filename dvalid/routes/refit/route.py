"""The jobs of the refit route."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product, starmap
from typing import Any, Self

from sklearn.base import clone

from dvalid.data.source import Source
from dvalid.engine.base import Job
from dvalid.engine.budget import Budget
from dvalid.engine.sharing import native_threads
from dvalid.metrics.scoring import Scoring, States, merge
from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Outcome, Request
from dvalid.routes.models import cap_jobs
from dvalid.routes.problem import Problem
from dvalid.routes.protocol import Cost
from dvalid.routes.refit.fitting import Fitter
from dvalid.routes.refit.footprint import REMEDY, fit_bytes
from dvalid.routes.refit.loading import copy_of, stack
from dvalid.routes.refit.outputs import predictions
from dvalid.routes.refit.trial import Entrant, try_folds

NAME = "refit"
HOW = "each task loads one fold's training rows and fits the model on them"
IS_SHORTCUT = False

_JOBS_PER_THREAD = 24  # Enough to even out the load; past that, fits share a job and its read.
_MOST_FITS = 1024


def declines(model: Any, problem: Problem, request: Request | None) -> None:
    """Serve every model."""


@dataclass(frozen=True)
class _Schedule:
    """A job is one batch of candidates on one run of folds."""

    batches: list[range]
    runs: list[range]
    memory: int

    @classmethod
    def of(cls, problem: Problem, n_models: int, request: Request) -> Self:
        engine, split = problem.engine, request.split
        size = partial(fit_bytes, problem, *split.largest)
        per_job = n_models * len(split.folds) // (_JOBS_PER_THREAD * engine.threads)
        if size(2) > engine.budget.share:  # Sharing a read takes more copies.
            per_job = 1
        per_job = min(max(per_job, 1), _MOST_FITS)
        batches = _runs(n_models, per_job)
        runs = _runs(len(split.folds), per_job // len(batches[-1]) if split.leaves_one_out else 1)
        copies = (len(batches[-1]) > 1 or request.train_score) + (len(runs[-1]) > 1)
        scored = problem.census.n_rows * (request.scoring.bytes_per_row + 24 * request.predictions)
        return cls(batches, runs, size(copies) + scored)


def cost(problem: Problem, models: dict[int, Any], request: Request) -> Cost:
    """Return what `run` would spend."""
    schedule, budget = _Schedule.of(problem, len(models), request), problem.engine.budget
    n_jobs, memory = len(schedule.batches) * len(schedule.runs), schedule.memory
    n_train, n_test = request.split.largest
    what = f"Fitting {type(next(iter(models.values()))).__name__} on {n_train:,} rows"
    passes = n_jobs * (1 + (n_test > n_train))
    refusal = budget.refusal(what, memory, REMEDY)
    return Cost(n_jobs, passes, peak(budget, memory, n_jobs), refusal=refusal)


def peak(budget: Budget, memory: int, n_jobs: int) -> int:
    """Return what a worker holds when it runs as many of these jobs as it can."""
    return memory * max(1, min(budget.room // memory, budget.threads, n_jobs))


def run(problem: Problem, models: dict[int, Any], ledger: Ledger) -> list[int]:
    """Fit each numbered candidate on each fold."""
    engine, request = problem.engine, ledger.request
    n_fits = len(models) * len(request.split.folds)
    cores = engine.cores_per_job(n_fits)
    entrants = []
    for number, model in models.items():
        cap_jobs(model, cores)
        fitter = Fitter.of(model, problem.source.columns)
        entrants.append(Entrant(number, fitter, request.methods(model)))
    schedule = _Schedule.of(problem, len(models), request)
    name = "loo" if request.split.leaves_one_out else "fold"
    inputs = (problem.data.handle, engine.share(request))

    def job(batch: range, folds: range) -> Job:
        work = partial(try_folds, entrants[batch.start : batch.stop], folds, cores)
        return Job(name, work, inputs, len(batch) * len(folds), schedule.memory)

    def receive(_: int, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            ledger.add(outcome)

    engine.progress.start(n_fits, "fit")
    engine.run(starmap(job, product(schedule.batches, schedule.runs)), receive, foreign=True)
    return []


def _runs(n_items: int, size: int) -> list[range]:
    """Cut items into even runs of at most `size`."""
    return even_runs(n_items, -(-n_items // int(size)))


def even_runs(n_items: int, n_runs: int) -> list[range]:
    """Cut items into runs whose lengths differ by one at most."""
    return [range(*ends) for ends in pairwise(n_items * i // n_runs for i in range(n_runs + 1))]


def fit(problem: Problem, model: Any) -> Any:
    """Return a model fitted on all labelled rows."""
    n_rows = problem.census.n_rows
    memory = fit_bytes(problem, n_rows)
    problem.engine.budget.require(
        f"Fitting {type(model).__name__} on {n_rows:,} rows", memory, REMEDY
    )
    work = partial(_fit, Fitter.of(model, problem.source.columns), n_rows)
    problem.engine.progress.start(1, "fit")
    return problem.engine.gather([Job("fit", work, (problem.data.handle,), 1, memory)])[0]


def _fit(fitter: Fitter, n_rows: int, source: Source) -> Any:
    model = clone(fitter.model)
    fitter.fit(model, stack(map(copy_of, source.labelled()), n_rows))
    return model


def score_fitted(problem: Problem, model: Any, scoring: Scoring) -> States:
    """Return the metric states of a fitted model on all labelled rows."""
    engine = problem.engine
    spans = problem.source.spans(4 * engine.threads)
    work = partial(_score, scoring, scoring.methods(model), engine.cores_per_job(len(spans)))
    inputs = (problem.data.handle, engine.share(model))
    engine.progress.start(problem.source.n_blocks, "block")
    parts = engine.keep([Job("score", partial(work, span), inputs, len(span)) for span in spans])
    return engine.gather([Job("states", tuple, (engine.reduce(merge, parts),))])[0]  # type: ignore[no-any-return]


def _score(
    scoring: Scoring, methods: Sequence[str], cores: int, span: range, source: Source, model: Any
) -> States:
    with native_threads(cores):
        blocks = filter(len, source.labelled(span))
        return merge(
            scoring.summarise(predictions(model, methods, scoring.target, b)) for b in blocks
        )
