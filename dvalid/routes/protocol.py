"""What a route is. Each is a module with these names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

from dvalid.errors import DvalidError
from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Request
from dvalid.routes.problem import Problem


@dataclass(frozen=True)
class Cost:
    """What a route would spend on its candidates."""

    tasks: int
    passes: int  # Over the features.
    memory: int  # The peak in one worker, beyond the budget's reserve.
    scratch: int = 0  # Bytes on each worker's disk.
    refusal: DvalidError | None = None

    @classmethod
    def of_all(cls, costs: Sequence[Self]) -> Self:
        """Return what they spend one after another."""
        return cls(
            sum(cost.tasks for cost in costs),
            sum(cost.passes for cost in costs),
            max((cost.memory for cost in costs), default=0),
            max((cost.scratch for cost in costs), default=0),
            next((cost.refusal for cost in costs if cost.refusal), None),
        )


class Route(Protocol):
    """A way to fit models on folds, which gives what the plain loop would."""

    NAME: str
    HOW: str  # For a plan.
    IS_SHORTCUT: bool  # Whether `shortcuts=False` turns it off.

    def declines(self, model: Any, problem: Problem, request: Request | None) -> str | None:
        """Return None to serve a model; else why not, or "" if it is not of this route's kind.

        There is no request if the model is to be fitted on all rows. The answer must not depend on
        the chunks, the workers or the budget.
        """

    def cost(self, problem: Problem, models: Mapping[int, Any], request: Request) -> Cost:
        """Return what `run` would spend, by arithmetic alone."""

    def run(self, problem: Problem, models: Mapping[int, Any], ledger: Ledger) -> list[int]:
        """Book the outcomes of numbered candidates. Return any that must be refitted instead."""

    def fit(self, problem: Problem, model: Any) -> Any:
        """Return a model fitted on all labelled rows, or None if it must be refitted instead."""
