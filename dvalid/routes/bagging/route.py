"""Bagged models in a sweep."""

from typing import Any

from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Request
from dvalid.routes.bagging.forests import ForestModel, fit_forest
from dvalid.routes.problem import Problem
from dvalid.routes.protocol import Cost

NAME = "bagging"
HOW = "one task per tree"
IS_SHORTCUT = False


def declines(model: Any, problem: Problem, request: Request | None) -> str | None:
    return None if request is None and isinstance(model, ForestModel) else ""


def cost(problem: Problem, models: dict[int, Any], request: Request) -> Cost:
    raise NotImplementedError


def run(problem: Problem, models: dict[int, Any], ledger: Ledger) -> list[int]:
    raise NotImplementedError


def fit(problem: Problem, model: Any) -> Any:
    return model.adopt(fit_forest(problem, model.recipe(), model.grown()))
