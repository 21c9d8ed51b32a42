"""What a sweep asks of a route, and what the route's tasks send back."""

import pickle
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import cloudpickle
import numpy as np

from dvalid.arrays import Floats
from dvalid.metrics.protocol import Predictions
from dvalid.metrics.scoring import Scoring, States, merge
from dvalid.splits.folds import Split
from dvalid.target import Census


@dataclass(frozen=True)
class Request:
    """What is to be measured."""

    split: Split
    scoring: Scoring
    train_score: bool
    predictions: bool

    def with_intervals(self, census: Census) -> Self:
        """Return the request whose scoring also keeps what the split's intervals need."""
        split, metrics = self.split, self.scoring.metrics
        if not split.has_interval:
            return self
        if len(split.folds) > 1:
            metrics = tuple(metric for metric in metrics if split.leaves_one_out and metric.pooled)
        scoring = self.scoring.with_intervals(census, metrics, leaves_one_out=split.leaves_one_out)
        return replace(self, scoring=scoring)

    @property
    def n_sides(self) -> int:
        """How many sets of rows are scored: the test rows, and perhaps the training rows."""
        return 1 + self.train_score

    def scored(self, sizes: tuple[int, int]) -> tuple[int, ...]:
        """Return how many rows each side has, given a fold's numbers of training and test rows."""
        return sizes[::-1][: self.n_sides]

    @cached_property
    def fewest_trained(self) -> int:
        """How many training rows the fold with the fewest has."""
        return min(fold.sizes[0] for fold in self.split.unlike)

    def methods(self, model: Any) -> tuple[str, ...]:
        """Return the methods of a model that must be called."""
        kept = ["predict_proba"] if self.predictions and hasattr(model, "predict_proba") else []
        methods = self.scoring.methods(model)
        return tuple(dict.fromkeys([*methods, *kept])) if self.scoring.target.n_classes else methods


@dataclass(frozen=True)
class Outcome:
    """One candidate on consecutive folds of one repeat."""

    candidate: int
    folds: range
    scores: Floats  # (folds, sides, metrics)
    states: tuple[States, ...]  # Per side, merged over the folds.
    fit_times: tuple[float, ...]
    failures: tuple[str, ...]
    error: BaseException | None = None  # The first failure's.
    error_bound: float = 0.0
    predictions: tuple[Predictions, ...] = ()

    @classmethod
    def of(
        cls,
        request: Request,
        candidate: int,
        fold: int,
        seconds: float,
        states: Sequence[States],
        predictions: Sequence[Predictions] = (),
    ) -> Self:
        """Return the outcome of one fold, from the states of each side."""
        scoring = request.scoring
        scores = [scoring.finish(() if request.split.rowwise else s, whole=False) for s in states]
        return cls(
            candidate,
            range(fold, fold + 1),
            np.array([scores]),
            tuple(map(scoring.for_pooling, states, range(len(states)), strict=True)),
            (seconds,),
            ("",),
            error_bound=max(map(scoring.error_bound, states)),
            predictions=tuple(replace(made, groups=None) for made in predictions),
        )

    @classmethod
    def failed(
        cls, request: Request, candidate: int, fold: int, seconds: float, error: BaseException
    ) -> Self:
        """Return the outcome of a fit that raised."""
        scores = np.full((1, request.n_sides, len(request.scoring.metrics)), np.nan)
        folds, states = range(fold, fold + 1), ((),) * request.n_sides
        return cls(candidate, folds, scores, states, (seconds,), (_text(error),), portable(error))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Return the outcome of neighbouring runs of folds."""
        if len(parts) == 1:
            return parts[0]
        predictions = [made for part in parts for made in part.predictions]
        errors = [part.error for part in parts if part.error is not None]
        return cls(
            parts[0].candidate,
            range(parts[0].folds.start, parts[-1].folds.stop),
            np.concatenate([part.scores for part in parts]),
            tuple(map(merge, zip(*[part.states for part in parts], strict=True))),
            tuple([seconds for part in parts for seconds in part.fit_times]),
            tuple([text for part in parts for text in part.failures]),
            errors[0] if errors else None,
            max([part.error_bound for part in parts]),
            (Predictions.join(predictions),) if predictions else (),
        )


@dataclass(frozen=True)
class TunedOutcome(Outcome):
    """One fold of a search that was fitted whole."""

    chosen: str = ""


def _text(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def portable(error: BaseException) -> BaseException:
    """Return an error that can be sent, and that does not keep the fit's rows alive."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    traceback.clear_frames(error.__traceback__)
    try:
        copy: BaseException = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        copy = RuntimeError(_text(error))
    if frames:
        copy.add_note(f"Raised while fitting or scoring a fold:\n{frames}")
    return copy
