"""The jobs of the refit route."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, starmap
from typing import Any

from sklearn.base import clone

from dvalid.data.source import Source
from dvalid.engine.attached import View
from dvalid.engine.base import Fits, Handle, Job
from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Outcome, Request
from dvalid.routes.footprint import peak
from dvalid.routes.models import cap_jobs, in_portions, is_untrusted
from dvalid.routes.problem import Problem
from dvalid.routes.protocol import Cost
from dvalid.routes.refit.fitting import Fitter
from dvalid.routes.refit.footprint import fit_bytes, remedy
from dvalid.routes.refit.loading import copy_of, stack
from dvalid.routes.refit.prefixes import step_keys
from dvalid.routes.refit.schedule import Schedule
from dvalid.routes.refit.trial import Entrant, try_folds

NAME = "refit"
HOW = "each task loads one fold's training rows and fits the model on them"
IS_SHORTCUT = False


def declines(model: Any, problem: Problem, request: Request | None) -> None:
    """Serve every model."""


def _schedules(
    problem: Problem, models: Mapping[int, Any], request: Request, cores: int
) -> Iterator[Schedule]:
    """Yield a schedule for each portion of the candidates, so that a large grid is never held."""

    def entrant(number: int, model: Any) -> Entrant:
        cap_jobs(model, cores)
        fitter = Fitter.on(model, problem, request.split)
        keys = step_keys(fitter) if len(models) > 1 else ()
        return Entrant(number, fitter, request.methods(model), keys, is_untrusted(model))

    for portion in in_portions(models):
        yield Schedule.of(problem, list(starmap(entrant, portion.items())), len(models), request)


def cost(problem: Problem, models: Mapping[int, Any], request: Request) -> Cost:
    """Return what `run` would spend."""
    cores = problem.engine.cores_per_job(len(models) * len(request.split.folds))
    n_jobs, memory, budget = 0, 0, problem.engine.budget
    for schedule in _schedules(problem, models, request, cores):
        n_jobs, memory = n_jobs + len(schedule.batches), max(memory, schedule.memory)
    (n_train, n_test), some = request.split.largest, list(next(in_portions(models)).values())
    what = f"Fitting {type(some[0]).__name__} on {n_train:,} rows"
    passes = n_jobs * (1 + (n_test > n_train))
    refusal = budget.refusal(what, memory, remedy(some))
    return Cost(n_jobs, passes, peak(budget, memory, n_jobs), refusal=refusal)


@dataclass(frozen=True)
class Errand:
    """Numbered candidates that are to be refitted on a problem, and where to book them."""

    problem: Problem
    models: Mapping[int, Any]
    ledger: Ledger


def run(problem: Problem, models: Mapping[int, Any], ledger: Ledger) -> list[int]:
    """Fit each numbered candidate on each fold."""
    run_together([Errand(problem, models, ledger)])
    return []


def run_together(errands: Sequence[Errand]) -> None:
    """Run the fits of several errands, all on views of one dataset, as one stream of jobs."""
    data = errands[0].problem.data
    engine = data.engine
    orders = [(errand.problem.data.view, errand.ledger.request) for errand in errands]
    inputs = ((data.root or data).handle, engine.share(orders))
    n_fits = sum(errand.ledger.n_unbooked(errand.models) for errand in errands)
    cores = engine.cores_per_job(n_fits)

    def jobs(number: int, errand: Errand) -> Iterator[Job]:
        request = errand.ledger.request
        for schedule in _schedules(errand.problem, errand.models, request, cores):
            for entrants, folds in schedule.batches:
                own = {entrant.number: entrant for entrant in entrants}
                batch = _Batch(
                    number, request, own, inputs, cores, schedule.memory, schedule.spare_bytes
                )
                yield from starmap(batch.job, errand.ledger.unbooked(list(own), folds))

    def receive(position: int, result: tuple[int, list[Outcome]]) -> None:
        errands[result[0]].ledger.receive(position, result[1])

    engine.progress.start(n_fits, "fit")
    engine.run(chain.from_iterable(starmap(jobs, enumerate(errands))), receive, foreign=True)


@dataclass(frozen=True)
class _Batch:
    """Entrants of one errand that may share a job."""

    errand: int
    request: Request
    entrants: Mapping[int, Entrant]
    inputs: tuple[Handle, Handle]
    cores: int
    memory: int
    spare_bytes: int

    def job(self, numbers: Sequence[int], folds: range) -> Job:
        """Return the job of some of them."""
        entrants = [self.entrants[number] for number in numbers]
        work = partial(try_folds, entrants, folds, self.cores, self.spare_bytes)
        return Job(
            "loo" if self.request.split.leaves_one_out else "fold",
            partial(_on_view, self.errand, work),
            self.inputs,
            len(numbers) * len(folds),
            self.memory,
            untrusted=any(entrant.untrusted for entrant in entrants),
            fits=Fits([(self.errand, n) for n in numbers], folds, self._alone, self._failed),
        )

    def _alone(self, candidate: tuple[int, int], fold: int) -> Job:
        return self.job([candidate[1]], range(fold, fold + 1))

    def _failed(self, candidate: tuple[int, int], fold: int, error: Exception) -> Any:
        return self.errand, [Outcome.failed(self.request, candidate[1], fold, 0.0, error)]


def _on_view(
    number: int,
    work: Callable[[Source, Request], list[Outcome]],
    source: Source,
    orders: Sequence[tuple[View, Request]],
) -> tuple[int, list[Outcome]]:
    view, request = orders[number]
    return number, work(view(source), request)


def fit(problem: Problem, model: Any) -> Any:
    """Return a model fitted on all labelled rows."""
    n_rows = problem.census.n_rows
    memory = fit_bytes(problem, n_rows)
    problem.engine.budget.require(
        f"Fitting {type(model).__name__} on {n_rows:,} rows", memory, remedy(model)
    )
    work = partial(_fit, Fitter.on(model, problem), n_rows)
    problem.engine.progress.start(1, "fit")
    return problem.engine.gather([Job("fit", work, (problem.data.handle,), 1, memory)])[0]


def _fit(fitter: Fitter, n_rows: int, source: Source) -> Any:
    model = clone(fitter.model)
    fitter.fit(model, stack(map(copy_of, source.labelled()), n_rows))
    return model
