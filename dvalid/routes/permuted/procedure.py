"""Everything that is done anew for each permutation: counting, splitting, tuning and fitting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sklearn import model_selection

from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Request
from dvalid.results.randomization import Provisional, Verdict
from dvalid.routes.journeys import Journey, travel
from dvalid.routes.permuted.column import permuted, targets_of
from dvalid.routes.problem import Problem
from dvalid.routes.schemes import cut
from dvalid.splits.protocol import Splitter
from dvalid.target import Census

_BLIND = (
    *("KFold", "RepeatedKFold", "ShuffleSplit", "TimeSeriesSplit", "PredefinedSplit"),
    *("GroupKFold", "GroupShuffleSplit", "LeaveOneGroupOut", "LeavePGroupsOut"),
    *("LeaveOneOut", "LeavePOut"),
)


def is_blind(splitter: Any, problem: Problem) -> bool:
    """Return whether a splitter is known to cut the same folds whatever the targets."""
    kind = type(splitter)
    if isinstance(splitter, Splitter) and kind.__module__.startswith("dvalid."):
        if splitter.stratify != "auto":
            return not splitter.stratify
        return not problem.target.n_classes or getattr(splitter, "reads_features", False)
    is_known = kind.__name__ in _BLIND and kind is getattr(model_selection, kind.__name__)
    return is_known or not hasattr(splitter, "split")


@dataclass(frozen=True)
class Procedure:
    """How a model is validated."""

    model: Any
    splitter: Any  # None if every permutation has the request's folds.
    request: Request  # Of the true targets.

    def journey(self, problem: Problem, number: int) -> Journey:
        """Return the sweep of a `permutable` problem under one permutation."""
        if not number:
            return Journey(problem, [self.model], self.request)
        data, request = problem.data.derive(partial(permuted, number)), self.request
        problem = replace(problem, data=data)
        # Otherwise the same targets meet the same weights, and all counts stay as they are.
        if problem.weighted or targets_of(data.source).shuffle.moves == "groups":
            problem = replace(
                problem, census=Census.take(data.scan, bool(problem.target.n_classes))
            )
        if self.splitter is not None:
            request = replace(request, split=cut(self.splitter, problem))
        return Journey(problem, [self.model], request)

    def verdicts(self, problem: Problem, numbers: Sequence[int]) -> Iterator[Verdict]:
        """Run some permutations together. If no fit on the true targets works, raise the error."""
        ledgers = travel([self.journey(problem, number) for number in numbers])
        if not numbers[0]:
            ledgers[0].raise_if_all_failed()
        return map(_verdict, ledgers)


def _verdict(ledger: Ledger) -> Verdict:
    kind = Verdict if ledger.is_settled else Provisional
    return kind(ledger.repeat_scores[0].mean(axis=0), next(filter(None, ledger.failure[0]), ""))
