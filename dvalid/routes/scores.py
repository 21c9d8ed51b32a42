"""Score a model that is already fitted, a block at a time."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from dvalid.data.source import Source
from dvalid.engine.base import Job
from dvalid.engine.sharing import native_threads
from dvalid.metrics.footprint import STREAMING, StateBytes, gathering
from dvalid.metrics.scoring import Scoring, States, merge
from dvalid.routes.problem import Problem
from dvalid.routes.refit.outputs import predictions


def score_fitted(problem: Problem, model: Any, scoring: Scoring) -> States:
    """Return the metric states of a fitted model on all labelled rows."""
    engine = problem.engine
    spans, n_rows = problem.source.spans(4 * engine.threads), problem.census.n_rows
    if (states := StateBytes.of(scoring, problem.n_targets)).gathered:
        engine.budget.require(gathering(n_rows), 3 * states.on(n_rows), STREAMING)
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
