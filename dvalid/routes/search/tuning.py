"""How `Search` and its route know each other."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from dvalid.errors import InputError
from dvalid.metrics.scoring import default_metrics
from dvalid.results.candidates import Candidate, coordinates
from dvalid.results.choice import Rule, as_losses
from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Outcome, Request, TunedOutcome
from dvalid.routes.problem import Problem
from dvalid.routes.schemes import request_for


@dataclass(frozen=True)
class Tuning:
    """The checked settings of a search."""

    candidates: Sequence[Candidate]
    models: Sequence[Any]
    splitter: Any
    metric: Any
    rule: Rule
    pos_label: Any

    @cached_property
    def columns(self) -> dict[str, Any]:
        """The coordinates that a result would give the candidates."""
        described = coordinates(self.candidates, [""] * len(self.candidates))
        return {name: values for name, (_, values) in described.items()}

    def request(self, problem: Problem, *, is_shown: bool = True) -> Request:
        """Return the inner sweep's request, with folds cut from the problem's rows alone.

        Unless its result `is_shown`, it needs neither intervals nor any but the deciding metric.
        """
        if self.pos_label is not None and problem.target.n_classes > 1:
            problem = replace(problem, target=problem.census.target(self.pos_label))
        metric = self.metric
        if metric is None and not is_shown:
            metric = default_metrics(problem.target)[0]
        request = request_for(problem, self.splitter, metric, intervals=is_shown)
        if self.metric is not None and len(request.scoring.metrics) > 1:
            raise InputError(f"metric={self.metric!r} is several. Pass the one that is to decide.")
        self.rule.check(self.columns, 0 if request.split.rowwise else len(request.split.folds))
        return request

    def choose(self, ledger: Ledger) -> int:
        """Return the number of the candidate that an inner sweep favours."""
        ledger.raise_if_all_failed()
        metric, by_repeat = ledger.request.scoring.metrics[0], ledger.repeat_scores[:, :, 0, 0]
        loss = as_losses(by_repeat.mean(axis=1), metric.greater_is_better)
        if np.isnan(loss).all():
            failure = next(filter(None, ledger.failure.flat), "")
            raise InputError(
                f"No candidate of the search has a value for {metric.name!r}. "
                + (f"Each failed on some fold, the first with {failure}" if failure else "")
                + ("" if failure else "Pass another metric.")
            )
        by_fold = ledger.fold_scores[:, :, 0, 0]
        return self.rule.choose(loss, by_fold, by_repeat.shape[1], self.columns)

    def described(self, number: int) -> str:
        """Return a candidate's parameters as JSON, after its name if the models have names."""
        params, name = str(self.columns["params"][number]), self.candidates[number].name
        return params if name is None else json.dumps({"model": name} | json.loads(params))


@runtime_checkable
class Tuner(Protocol):
    """An estimator that chooses its own parameters."""

    pos_label: Any

    def tuning(self) -> Tuning:
        """Return how."""

    def fit_on(self, problem: Problem) -> Self:
        """Tune and refit on all of a problem's rows."""


def with_choice(outcome: Outcome, fitted: Any, request: Request) -> Outcome:
    """Add what a search chose, if it was refitted only because its training rows are shuffled."""
    if request.split.in_row_order or not isinstance(fitted, Tuner):
        return outcome
    return TunedOutcome(**vars(outcome), chosen=getattr(fitted, "chosen_", ""))
