"""The jobs of the streamed logistic regression: a survey, Newton passes and the scoring."""

import time
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from dvalid.block import Block
from dvalid.data.columns import dtypes
from dvalid.data.source import Source
from dvalid.engine.base import Job
from dvalid.engine.sharing import native_threads
from dvalid.errors import BudgetError
from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Request
from dvalid.routes.footprint import Pooling, peak, scored_bytes
from dvalid.routes.problem import Problem
from dvalid.routes.protocol import Cost
from dvalid.routes.runs import runs
from dvalid.routes.stream.logistic.newton import Objective, Solution, Unsteady
from dvalid.routes.stream.logistic.passes import Key, Passes, reduced
from dvalid.routes.stream.logistic.rows import NotNumbers
from dvalid.routes.stream.logistic.settings import Settings, objection
from dvalid.routes.stream.logistic.survey import Survey, Surveys
from dvalid.routes.stream.scoring import SCORING_REMEDY, Fit, Tally, score
from dvalid.splits.folds import Fold, InsideFold

NAME = "stream"
HOW = "each Newton step is one read, which all folds and candidates share"
IS_SHORTCUT = True

_USUAL_STEPS = 7
_MOST_FITS = 1024
_TILE_BYTES = 2**24
_REMEDY = "Give the workers more memory, or use dv.Incremental(SGDClassifier(loss='log_loss'))."


def declines(model: Any, problem: Problem, request: Request | None) -> str | None:
    """Serve the solver whose steps are sums over the rows."""
    reason = objection(model, problem)
    if reason is None and request:
        request.methods(model)
    return reason


@dataclass(frozen=True)
class _Wave:
    """As many fits as the budget lets share their passes."""

    n_fits: int
    memory: int  # Of one job.
    tile_bytes: int
    refusal: BudgetError | None

    @classmethod
    def of(cls, problem: Problem, n_fits: int, scored: int = 0) -> Self:
        budget, k, width = problem.engine.budget, problem.target.n_classes, problem.n_features + 1
        # A job's sums, as much again to merge them, and which rows of a block a fold trains on.
        per_fit = 2 * 8 * (k * (k - 1) // 2 * width * (width + 1) // 2 + k * width)
        per_fit += 2 * problem.block_rows + scored
        tiles = min(_TILE_BYTES, budget.share // 3)
        hessian = 3 * 8 * ((1 if k == 2 else k) * width) ** 2
        fixed = problem.reading_bytes + tiles + hessian
        size = max(1, min(n_fits, _MOST_FITS, (budget.share - fixed) // per_fit))
        memory = fixed + size * per_fit
        what = f"A Newton step for {problem.n_features:,} features and {k} classes"
        what, remedy = ("Scoring a fold", SCORING_REMEDY) if scored else (what, _REMEDY)
        return cls(size, memory, tiles, budget.refusal(what, memory, remedy))


def _waves(problem: Problem, n_models: int, request: Request) -> tuple[_Wave, _Wave]:
    """Return how many fits share their Newton passes, and how many their scoring."""
    n_fits = n_models * len(request.split.folds)
    scored = scored_bytes(problem, replace(request, predictions=False))
    return _Wave.of(problem, n_fits), _Wave.of(problem, n_fits, scored)


def cost(problem: Problem, models: Mapping[int, Any], request: Request) -> Cost:
    """Return what `run` would spend, if the fits take the usual number of steps."""
    n_fits, engine = len(models) * len(request.split.folds), problem.engine
    fitting, scoring = _waves(problem, len(models), request)
    passes = 1 + -(-n_fits // fitting.n_fits) * _USUAL_STEPS
    passes += -(-n_fits // scoring.n_fits) * (1 + request.predictions)
    memory = peak(engine.budget, max(fitting.memory, scoring.memory), engine.threads)
    refusal = (
        fitting.refusal or scoring.refusal or Pooling.of(problem, request).refusal(len(models))
    )
    return Cost(passes * engine.threads, passes, memory, refusal=refusal)


def run(problem: Problem, models: Mapping[int, Any], ledger: Ledger) -> list[int]:
    """Fit and score each numbered candidate on each fold, and return those that are unsteady."""
    request, quiet = ledger.request, replace(ledger.request, predictions=False)
    fitting, wave = _waves(problem, len(models), request)
    fits = _fit_all(problem, models, request.split.folds, fitting)
    for some in runs(fits, wave.n_fits) if fits else ():
        tallies = _score(problem, some, quiet, wave.memory)
        if request.predictions:
            _predict(
                problem, [f for f, t in zip(some, tallies, strict=True) if not t.failure], ledger
            )
        for fit, tally in zip(some, tallies, strict=True):
            ledger.add(tally.outcome(fit, request))
    return sorted(models.keys() - {fit.candidate for fit in fits})


def fit(problem: Problem, model: Any) -> Any:
    """Return a model fitted on all labelled rows, or None if it is unsteady."""
    wave = _Wave.of(problem, 1)
    if wave.refusal:
        raise wave.refusal
    fits = _fit_all(problem, {0: model}, [InsideFold(problem.census.n_rows)], wave)
    if fits and isinstance(fits[0].model, Exception):
        raise fits[0].model
    return fits[0].model if fits else None


def _fit_all(
    problem: Problem, models: Mapping[int, Any], folds: Sequence[Fold], wave: _Wave
) -> list[Fit]:
    """Return, fold by fold, the fits of the candidates that Newton passes serve on every fold."""
    started, engine, candidates = time.perf_counter(), problem.engine, {}
    for number, model in models.items():
        with suppress(Exception):  # A refit will meet the same error, and book it.
            candidates[number] = Settings.of(model)
    engine.progress.start(len(candidates) * len(folds), "fit")
    try:
        surveys = _survey(problem, candidates, folds, wave)
    except NotNumbers:
        return []
    if sparse.issparse(surveys.example):  # A scaler refuses to centre these.
        candidates = {number: own for number, own in candidates.items() if not own.centres}
    results = dict(_solve(problem, candidates, surveys.folds, engine.share(folds), wave))
    unsteady = {number for (_, number), result in results.items() if result is None}
    seconds = (time.perf_counter() - started) / max(1, len(results))
    return [
        Fit(n, fold, _model(problem, candidates[n], surveys, fold, results[fold, n]), seconds)
        for fold, n in sorted(results)
        if n not in unsteady
    ]


def _survey(
    problem: Problem, candidates: Mapping[int, Settings], folds: Sequence[Fold], wave: _Wave
) -> Surveys:
    moments = any(own.centres or own.scales for own in candidates.values())
    engine, parts = problem.engine, []
    for numbers in runs(range(len(folds)), wave.n_fits):
        inputs = (problem.data.handle, engine.share([folds[number] for number in numbers]))
        work = partial(Surveys.of, problem.target, moments)
        spans = problem.source.spans(2 * engine.threads)
        jobs = [Job("survey", partial(work, span), inputs, 0, wave.memory) for span in spans]
        parts.append(reduced(problem, jobs, Surveys.merge))
    return Surveys([survey for part in parts for survey in part.folds], parts[0].example)


def _solve(
    problem: Problem,
    candidates: Mapping[int, Settings],
    surveys: Sequence[Survey],
    folds: Any,
    wave: _Wave,
) -> Iterator[tuple[Key, Solution | Exception | None]]:
    """Yield each fit's solution, or its error, or None if it is unsteady."""
    # Features that will be centred are measured from near their mean, which saves digits.
    middle = np.median([survey.mean for survey in surveys], axis=0)
    teams: dict[tuple[bool, Hashable], dict[Key, Objective]] = {}
    for fold, survey in enumerate(surveys):
        for number, settings in candidates.items():
            try:
                own = Objective.of(settings, survey, _labels(problem), middle * settings.centres)
            except (Unsteady, ValueError) as error:
                yield (fold, number), None if isinstance(error, Unsteady) else error
            else:
                teams.setdefault((settings.centres, own.classes.tobytes()), {})[fold, number] = own
    for (centres, _), team in teams.items():
        passes = Passes(problem, folds, middle * centres, wave.memory, wave.tile_bytes)
        for keys in runs(list(team), wave.n_fits):
            yield from passes.solve({key: team[key] for key in keys}).items()


def _labels(problem: Problem) -> Any:
    return problem.target.classes


def _model(problem: Problem, settings: Settings, surveys: Surveys, fold: int, result: Any) -> Any:
    """Return the fitted model, or the error that takes its place."""
    if isinstance(result, Exception):
        return result
    survey = surveys.folds[fold]
    try:
        if not result.converged:
            message = f"Newton solver did not converge after {result.n_steps} iterations."
            warnings.warn(message, ConvergenceWarning, stacklevel=1)
        classes = _labels(problem)[survey.sizes > 0]
        return settings.fitted(survey, classes, result.weights, result.n_steps, surveys.example)
    except ConvergenceWarning as error:
        return error


def _score(problem: Problem, fits: Sequence[Fit], request: Request, memory: int) -> list[Tally]:
    engine = problem.engine
    spans = problem.source.spans(engine.threads)
    inputs = (problem.data.handle, engine.share(fits), engine.share(request))
    work = partial(_tally, engine.cores_per_job(len(spans)))
    jobs = [Job("score", partial(work, span), inputs, 0, memory) for span in spans]
    return reduced(problem, jobs, _merge)


def _predict(problem: Problem, fits: Sequence[Fit], ledger: Ledger) -> None:
    """Enter held-out predictions a block at a time, so that no worker gathers them."""
    engine, request = problem.engine, replace(ledger.request, train_score=False)
    inputs = (problem.data.handle, engine.share(fits), engine.share(request))

    def receive(_: int, tallies: list[Tally]) -> None:
        for fit, tally in zip(fits, tallies, strict=True):
            for made in tally.kept if ledger.held_out else ():
                repeat = request.split.folds[fit.fold].repeat
                ledger.held_out.add(fit.candidate, repeat, made)  # type: ignore[union-attr]

    blocks = problem.source.spans(problem.source.n_blocks)
    engine.run((Job("predict", partial(_tally, 1, one), inputs) for one in blocks), receive)


def _tally(
    cores: int, span: range, source: Source, fits: Sequence[Fit], request: Request
) -> list[Tally]:
    with native_threads(cores):
        return score(fits, map(_in_float64, source.labelled(span)), request)


def _in_float64(block: Block) -> Block:
    """A scaler would otherwise round single-precision rows that the fit saw exactly."""
    return replace(block, X=block.X.astype(float)) if np.float32 in dtypes(block.X) else block


def _merge(parts: Sequence[list[Tally]]) -> list[Tally]:
    return list(map(Tally.merge, zip(*parts, strict=True)))
