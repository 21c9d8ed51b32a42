"""Permutations that share their folds, and so their passes over the features."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dvalid.arrays import Ints
from dvalid.results.choice import as_losses
from dvalid.results.outcome import Request
from dvalid.results.randomization import Verdict
from dvalid.routes.moments.factors import Doubt
from dvalid.routes.moments.shared.reading import Sets
from dvalid.routes.moments.shared.sweep import Sweep, serves
from dvalid.routes.permuted.column import drawn
from dvalid.routes.permuted.procedure import Procedure, is_blind
from dvalid.routes.problem import Problem
from dvalid.routes.search import route as search
from dvalid.routes.search.tuning import Tuning


def tuning_of(procedure: Procedure, problem: Problem) -> Tuning | None:
    """Return how the model tunes itself, if it takes the search route."""
    model: Any = procedure.model
    return model.tuning() if search.declines(model, problem, procedure.request) is None else None


def together(procedure: Procedure, problem: Problem, numbers: Sequence[int]) -> list[Verdict]:
    """Return the verdicts, or raise `Doubt` if the permutations cannot share their passes."""
    tuning, request = tuning_of(procedure, problem), procedure.request
    models = tuning.models if tuning else [procedure.model]
    is_alike = procedure.splitter is None and (not tuning or is_blind(tuning.splitter, problem))
    if not (is_alike and serves(problem, models, request)):
        raise Doubt
    sets, picks = Sets(numbers, drawn), None
    if tuning:
        folds = range(len(request.split.folds))
        picks = np.array([_choices(problem, request, fold, tuning, sets) for fold in folds]).T
    scores = Sweep(problem, models, request).run(sets, picks)
    return list(map(Verdict, scores.pooled[:, 0].mean(axis=1)))


def _choices(problem: Problem, outer: Request, fold: int, tuning: Tuning, sets: Sets) -> Ints:
    """The candidate that each permutation chooses within an outer fold's training rows."""
    inner = search.inner_journey(problem, outer, fold, tuning)
    request, (metric,) = inner.request, inner.request.scoring.metrics
    if not serves(inner.problem, tuning.models, request):
        raise Doubt
    scores = Sweep(inner.problem, tuning.models, request, bool(tuning.rule.simpler)).run(sets)
    by_repeat = scores.pooled[..., 0, 0]
    losses = np.array([as_losses(own, metric.greater_is_better) for own in by_repeat.mean(axis=2)])
    if np.isnan(losses).all(axis=1).any():
        raise Doubt  # The search route words the failure.
    pairs, n_repeats = zip(losses, scores.by_fold[..., 0], strict=True), by_repeat.shape[2]
    return np.array([tuning.rule.choose(*pair, n_repeats, tuning.columns) for pair in pairs])
