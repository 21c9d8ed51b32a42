"""The jobs of the refit route."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import clone

from dvalid.data.source import Source
from dvalid.engine.base import Job
from dvalid.engine.sharing import native_threads
from dvalid.metrics.scoring import Scoring, States, merge
from dvalid.results.outcome import Outcome, Request
from dvalid.routes.models import cap_jobs
from dvalid.routes.problem import Problem
from dvalid.routes.refit.fitting import Fitter
from dvalid.routes.refit.loading import copy_of, stack
from dvalid.routes.refit.outputs import predictions
from dvalid.routes.refit.trial import Entrant, try_folds

_JOBS_PER_THREAD = 24  # Enough to even out the load; past that, fits share a job and its read.
_MOST_FITS = 1024


def refit(
    problem: Problem, models: dict[int, Any], request: Request, receive: Callable[[Outcome], None]
) -> None:
    """Fit each numbered candidate on each fold."""
    engine, split = problem.engine, request.split
    n_fits = len(models) * len(split.folds)
    cores = engine.cores_per_job(n_fits)
    entrants = []
    for number, model in models.items():
        cap_jobs(model, cores)
        fitter = Fitter.of(model, problem.source.columns)
        entrants.append(Entrant(number, fitter, request.methods(model)))
    per_job = np.clip(n_fits // (_JOBS_PER_THREAD * engine.threads), 1, _MOST_FITS)
    batches = [entrants[own.start : own.stop] for own in _runs(len(entrants), per_job)]
    runs = _runs(len(split.folds), per_job // len(batches[0]) if split.leaves_one_out else 1)
    name = "loo" if split.leaves_one_out else "fold"
    inputs = (problem.data.handle, engine.share(request))
    jobs = (
        Job(name, partial(try_folds, batch, run, cores), inputs, len(batch) * len(run))
        for batch in batches
        for run in runs
    )

    def receive_all(_: int, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            receive(outcome)

    engine.progress.start(n_fits, "fit")
    engine.run(jobs, receive_all, foreign=True)


def _runs(n_items: int, size: int) -> list[range]:
    """Cut items into even runs of at most `size`."""
    n_runs = -(-n_items // int(size))
    return [range(*ends) for ends in pairwise(n_items * i // n_runs for i in range(n_runs + 1))]


def fit_whole(problem: Problem, model: Any) -> Any:
    """Return a model fitted on all labelled rows."""
    work = partial(_fit, Fitter.of(model, problem.source.columns), problem.census.n_rows)
    problem.engine.progress.start(1, "fit")
    return problem.engine.gather([Job("fit", work, (problem.data.handle,), 1)])[0]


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
