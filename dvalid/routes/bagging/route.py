"""The route of dvalid's forests, and of any bagged model under `cv="oob"`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import cloudpickle

from dvalid.data.source import Source
from dvalid.engine.attached import Attached
from dvalid.engine.base import Job
from dvalid.engine.start import start_here
from dvalid.errors import DvalidError, InputError
from dvalid.metrics.protocol import Predictions
from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Outcome, Request
from dvalid.routes.bagging.bagged import Bagged, is_forest, require_bags
from dvalid.routes.bagging.folds import Family, Trial
from dvalid.routes.bagging.footprint import Footprint, tree_bytes
from dvalid.routes.bagging.forests import batches, fit_forest
from dvalid.routes.bagging.stock import Stock
from dvalid.routes.models import is_untrusted
from dvalid.routes.problem import Problem
from dvalid.routes.protocol import Cost
from dvalid.target import Census, Target

NAME = "bagging"
HOW = "each tree is a task; candidates share a fold's bins, and small forests the largest's trees"
IS_SHORTCUT = False

_SMALL_ROWS = 10_000  # Up to here a whole fold is one task, since its steps are too short to send.
_CRATE_BYTES = 2**25  # Of the trees that such a task may take from a checkpoint, or bring to it.


def declines(model: Any, problem: Problem, request: Request | None) -> str | None:
    """Serve dvalid's forests, and whatever has bags under `cv="oob"`."""
    if request and request.split.out_of_bag:
        require_bags(model)
        return None
    if not is_forest(model):
        return ""
    if request and not request.split.in_row_order:
        return "the folds list their training rows out of order"
    return None


def cost(problem: Problem, models: Mapping[int, Any], request: Request) -> Cost:
    """Return what `run` would spend."""
    (families, _), n_folds = _families(models), len(request.split.folds)
    footprints = _footprints(problem, families, request)
    if not families:
        return Cost(0, 0, 0)
    memory, engine = max(own.memory for own in footprints), problem.engine
    refusal: DvalidError | None = next(filter(None, (own.refusal for own in footprints)), None)
    try:
        for family in families if request.split.out_of_bag else ():
            family.largest.check_leaves_out(problem)
    except InputError as error:
        refusal = error
    if _is_small(problem, request, families, footprints):
        n_jobs = len(families) * n_folds
        return Cost(n_jobs, 3 * n_jobs, memory * engine.budget.threads, refusal=refusal)
    n_trees = sum(len(batches(problem, range(family.largest.n_trees))) for family in families)
    scratch = max(own.scratch for own in footprints)
    # Each worker bins its own copy for its disk.
    binnings = (len(set(engine.places)) if scratch else 1) * (2 - request.split.out_of_bag)
    n_seeds = len(list(groupby(families, _seed)))
    return Cost(n_folds * n_trees, n_folds * n_seeds * (1 + binnings), memory, scratch, refusal)


def run(problem: Problem, models: Mapping[int, Any], ledger: Ledger) -> list[int]:
    """Book each candidate on each fold."""
    (families, errors), request = _families(models), ledger.request
    folds, engine = request.split.folds, problem.engine
    for candidate, model in models.items():
        request.methods(model)
        for fold in range(len(folds)) if candidate in errors else ():
            ledger.add(Outcome.failed(request, candidate, fold, 0.0, errors[candidate]))
    engine.progress.start(len(folds) * sum(own.largest.n_trees for own in families), "tree")
    footprints = _footprints(problem, families, request)
    if _is_small(problem, request, families, footprints):
        _run_folds_whole(problem, families, ledger, max(own.memory for own in footprints))
        return []

    def keep(repeat: int, candidate: int, predictions: Predictions) -> None:
        ledger.held_out.add(candidate, repeat, predictions)  # type: ignore[union-attr]

    for number, own in enumerate(folds):
        trial = Trial(problem, request, number, partial(keep, own.repeat))
        for outcome in trial.outcomes(_due(problem, families, ledger, number)):
            ledger.add(outcome)
    return []


def fit(problem: Problem, model: Any) -> Any:
    """Return a forest fitted on all labelled rows."""
    return model.adopt(fit_forest(problem, model.recipe(), model.grown()))


def _families(models: Mapping[int, Any]) -> tuple[list[Family], dict[int, InputError]]:
    """Return the families, those of one seed together, and the errors of bad parameters."""
    kin: dict[Any, dict[int, Bagged]] = defaultdict(dict)
    errors = {}
    for candidate, model in models.items():
        try:
            bagged = Bagged.of(model, 0)
        except InputError as error:
            errors[candidate] = error
            continue
        others = model.get_params(deep=False) | {"n_estimators": 0}
        kin[type(model), cloudpickle.dumps(others)][candidate] = bagged
    families = [
        Family(max(own.values(), key=lambda b: b.n_trees), {c: b.n_trees for c, b in own.items()})
        for own in kin.values()
    ]
    return sorted(families, key=_seed), errors


def _due(problem: Problem, families: list[Family], ledger: Ledger, fold: int) -> list[Family]:
    """Return the families that a fold still lacks, each with the trees that are kept of it."""
    if problem.checkpoint is None:
        return families
    request, due = ledger.request, []
    split, source = request.split, problem.source
    rows = source if split.out_of_bag else source.select(split.side(fold, 0))
    for family in families:
        if not (left := next(ledger.unbooked(list(family.sizes), [fold]), None)):
            problem.engine.progress.advance(family.largest.n_trees)
            continue
        stock = Stock.for_votes(problem.checkpoint, family.largest, rows, request.train_score)
        due.append(Family(family.largest, {own: family.sizes[own] for own in left[0]}, stock))
    return due


def _seed(family: Family) -> int:
    return family.largest.recipe.seed if family.largest.recipe else -1


def _footprints(problem: Problem, families: list[Family], request: Request) -> list[Footprint]:
    return [family.footprint(problem, request, request.split.largest) for family in families]


def _is_small(
    problem: Problem, request: Request, families: list[Family], footprints: list[Footprint]
) -> bool:
    engine, forests = problem.engine, (own.largest for own in families if problem.checkpoint)
    return (
        problem.census.n_rows <= _SMALL_ROWS
        and not any(is_untrusted(own.largest.model) for own in families)
        and all(
            f.n_trees * tree_bytes(problem, f.recipe) <= _CRATE_BYTES for f in forests if f.recipe
        )
        and len(footprints) * len(request.split.folds) >= 2 * engine.threads
        and all(own.memory <= engine.budget.share and not own.spills for own in footprints)
    )


def _run_folds_whole(problem: Problem, families: list[Family], ledger: Ledger, memory: int) -> None:
    engine, request = problem.engine, ledger.request
    labels = engine.share((problem.census, problem.target, request))
    name = "loo" if request.split.leaves_one_out else "fold"
    n_folds = len(request.split.folds)
    is_together = n_folds >= 4 * engine.threads and problem.checkpoint is None
    together = [families] if is_together else [[own] for own in families]
    jobs = (
        Job(
            name,
            partial(_whole_fold, list(map(_packed, due)), fold, engine.budget.limit),
            (problem.data.handle, labels),
            sum(family.largest.n_trees for family in due),
            memory,
        )
        for own in together
        for fold in range(n_folds)
        if (due := _due(problem, own, ledger, fold))
    )

    def receive(position: int, result: tuple[list[Outcome], dict[str, Any]]) -> None:
        for key, entry in result[1].items():
            problem.checkpoint.put(key, entry)  # type: ignore[union-attr]
        ledger.receive(position, result[0])

    engine.run(jobs, receive, foreign=True)


def _packed(family: Family) -> Family:
    return replace(family, stock=family.stock and family.stock.packed(family.largest.n_trees))


def _whole_fold(
    families: Sequence[Family],
    fold: int,
    limit: int,
    source: Source,
    labels: tuple[Census, Target, Request],
) -> tuple[list[Outcome], dict[str, Any]]:
    """Return the outcomes, and any new entries for a checkpoint."""
    (census, target, request), kept = labels, defaultdict(list)
    with start_here(limit=limit) as engine:
        problem = Problem(Attached(engine, source), census, target)
        trial = Trial(problem, request, fold, lambda candidate, own: kept[candidate].append(own))
        outcomes = list(trial.outcomes(families))
    crates: list[Any] = [family.stock.entries for family in families if family.stock]
    entries = {key: entry for crate in crates for key, entry in crate.new.items()}
    return [replace(own, predictions=tuple(kept[own.candidate])) for own in outcomes], entries
