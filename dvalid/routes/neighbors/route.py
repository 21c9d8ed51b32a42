"""The jobs of the neighbors route."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

from dvalid.engine.base import Handle, Job
from dvalid.metrics.classes import table_bytes
from dvalid.metrics.scoring import States, merge
from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Outcome, Request
from dvalid.routes.footprint import Pooling, confusion_refusal, peak
from dvalid.routes.models import own_params
from dvalid.routes.neighbors.searches import repeats, runs, search_for
from dvalid.routes.neighbors.sizes import Sizes
from dvalid.routes.neighbors.task import Found, Task, look_up
from dvalid.routes.neighbors.votes import Voter
from dvalid.routes.problem import Problem
from dvalid.routes.protocol import Cost
from dvalid.routes.runs import even_runs

NAME = "neighbors"
HOW = "one exact search finds the neighbours for every k, and folds are masks"
IS_SHORTCUT = True

_KINDS = ("KNeighborsClassifier", "KNeighborsRegressor")
_REMEDY = "Give the workers more memory, or ask for fewer neighbours."


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 1


def _among(*allowed: Any) -> Any:
    return lambda value: isinstance(value, str | int | float | None) and value in allowed


_UNDERSTOOD = {
    "n_neighbors": _is_count,
    "weights": _among("uniform", "distance", None),
    "metric": _among("minkowski", "euclidean", "l2"),
    "p": lambda p: isinstance(p, Integral | float) and p == 2,
    "metric_params": _among(None),
    # These change only how scikit-learn would find the same neighbours.
    "algorithm": _among("auto", "brute", "kd_tree", "ball_tree"),
    "leaf_size": _is_count,
    "n_jobs": lambda n_jobs: n_jobs is None or (isinstance(n_jobs, Integral) and n_jobs != 0),
}


def declines(model: Any, problem: Problem, request: Request | None) -> str | None:
    """Serve scikit-learn's two k-nearest-neighbour models with the Euclidean distance."""
    kinds: list[Any] = [
        k for k in type(model).__mro__ if k.__module__.startswith("sklearn.neighbors.")
    ]
    if request is None or not kinds or kinds[0].__name__ not in _KINDS:
        return ""
    if type(model) not in kinds:
        return f"{type(model).__name__} is a subclass of {kinds[0].__name__}"
    for name, value in own_params(model).items():
        if name not in _UNDERSTOOD or not _UNDERSTOOD[name](value):
            return f"the neighbors route does not serve {name}={value!r}"
    if problem.weighted:
        return "the rows have weights"
    if problem.is_sparse:
        return "the features are sparse"
    if model.n_neighbors > request.fewest_trained:
        return f"n_neighbors={model.n_neighbors} is more than a fold's training rows"
    return None


@dataclass(frozen=True)
class _Schedule:
    request: Request
    models: Mapping[int, Any]
    voters: list[Voter]
    sizes: Sizes

    @classmethod
    def of(cls, problem: Problem, models: Mapping[int, Any], request: Request) -> _Schedule:
        voters = [
            Voter(int(model.n_neighbors), model.weights == "distance", request.methods(model))
            for model in models.values()
        ]
        sizes = Sizes.of(problem, request, len(voters), max(voter.k for voter in voters))
        return cls(request, models, voters, sizes)

    def tasks(self, repeat: range) -> Iterator[tuple[Task, int]]:
        """Yield each task of a repeat, with its memory."""
        model, sizes = next(iter(self.models.values())), self.sizes
        for folds, side in runs(self.request, repeat):
            n_searched, n_queries = search_for(self.request.split, folds, side).sizes
            for own in even_runs(n_queries, sizes.n_jobs(n_searched, n_queries)):
                rows = sizes.slab_rows, sizes.scored_rows
                task = Task(model, self.voters, folds, side, own, *rows)
                yield task, sizes.memory(n_searched, len(own))


def cost(problem: Problem, models: Mapping[int, Any], request: Request) -> Cost:
    """Return what `run` would spend."""
    schedule, budget = _Schedule.of(problem, models, request), problem.engine.budget
    tasks = [pair for repeat in repeats(request.split) for pair in schedule.tasks(repeat)]
    memory = max(memory for _, memory in tasks)
    # Besides each task's pass, the tasks of a search read their own queries.
    passes = len(tasks) + sum(not task.queries.start for task, _ in tasks)
    refusal = budget.refusal("The search for neighbours", memory, _REMEDY)
    n_held = len(models) * len(repeats(request.split))  # Nothing is booked before the last search.
    refusal = refusal or Pooling.of(problem, request).refusal(n_held)
    refusal = refusal or confusion_refusal(problem, len(models) * _tabulated_bytes(request, tasks))
    return Cost(len(tasks), passes, peak(budget, memory, len(tasks)), refusal=refusal)


def _tabulated_bytes(request: Request, tasks: list[tuple[Task, int]]) -> int:
    """What the tasks send back of one candidate's confusion tables."""
    k, total = request.scoring.target.n_classes, 0
    for task, _ in tasks:
        n_tables = 1 if request.split.rowwise else len(task.folds)
        total += n_tables * table_bytes(k, -(-len(task.queries) // n_tables))
    return total


def run(problem: Problem, models: Mapping[int, Any], ledger: Ledger) -> list[int]:
    """Search once for all numbered candidates."""
    engine, schedule = problem.engine, _Schedule.of(problem, models, ledger.request)
    inputs = (problem.data.handle, engine.share(ledger.request))
    by_repeat = {own: list(schedule.tasks(own)) for own in repeats(ledger.request.split)}
    engine.progress.start(sum(len(t.queries) for own in by_repeat.values() for t, _ in own), "row")
    outcomes: list[Outcome] = []
    for repeat, tasks in by_repeat.items():
        found = _search(problem, inputs, tasks, list(models), ledger)
        if any(part.unsuited for part in found):
            if ledger.held_out:
                ledger.held_out.forget_neighbors()
            return list(models)
        outcomes += _outcomes(ledger.request, list(models), repeat, [t for t, _ in tasks], found)
    for outcome in outcomes:
        ledger.add(outcome)
    return []


def _search(
    problem: Problem,
    inputs: tuple[Handle, ...],
    tasks: list[tuple[Task, int]],
    numbers: list[int],
    ledger: Ledger,
) -> list[Found]:
    """Run the tasks of one repeat, and put their predictions away as they come."""
    split, held_out = ledger.request.split, ledger.held_out
    repeat, found = split.folds[tasks[0][0].folds.start].repeat, [Found()] * len(tasks)

    def receive(position: int, part: Found) -> None:
        if held_out and part.neighbors:
            held_out.add_neighbors(repeat, *part.neighbors)
            for voter, predictions in part.predictions:
                held_out.add(numbers[voter], repeat, predictions)
        found[position] = replace(part, predictions=[], neighbors=None)

    jobs = (Job(NAME, partial(look_up, t), inputs, len(t.queries), memory) for t, memory in tasks)
    problem.engine.run(jobs, receive)
    return found


def _outcomes(
    request: Request, numbers: list[int], repeat: range, tasks: list[Task], found: list[Found]
) -> Iterator[Outcome]:
    """Merge in the order of the tasks, so that the rounding is the same in every run."""
    booked = repeat[:1] if request.split.rowwise else repeat
    seconds = sum(part.seconds for part in found) / (len(numbers) * len(booked))
    states: defaultdict[tuple[int, int, int], States] = defaultdict(tuple)
    errors: dict[int, BaseException] = {}
    for task, part in zip(tasks, found, strict=True):
        if part.error is not None:
            is_shared = len(task.folds) > 1 or request.split.rowwise
            errors = dict.fromkeys(booked if is_shared else task.folds, part.error) | errors
        for key, own in part.states.items():
            states[*key, task.side] = merge([states[*key, task.side], own])
    for voter, number in enumerate(numbers):
        for fold in booked:
            if fold in errors:
                outcome = Outcome.failed(request, number, fold, seconds, errors[fold])
            else:
                sides = [states[voter, fold, side] for side in range(request.n_sides)]
                outcome = Outcome.of(request, number, fold, seconds, sides)
            yield replace(outcome, folds=repeat) if request.split.rowwise else outcome


def fit(problem: Problem, model: Any) -> None:
    """Leave it to refit: the fitted model is its rows."""
