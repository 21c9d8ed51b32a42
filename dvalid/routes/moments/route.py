"""What the moments route serves, and what that costs."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from numbers import Integral
from typing import Any

import pandas as pd
import sklearn

from dvalid.data.columns import MemoryColumn, dense_row_bytes
from dvalid.data.source import BLOCK_BYTES, Source
from dvalid.engine.base import Job
from dvalid.metrics.footprint import STREAMING, gathering
from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Request
from dvalid.routes.footprint import gathered_bytes, peak
from dvalid.routes.moments.fitted import build
from dvalid.routes.moments.folds import try_waves
from dvalid.routes.moments.gathering import NotNumbers, is_numbers
from dvalid.routes.moments.recipes import Recipe, is_randomized, read
from dvalid.routes.moments.rowwise import leave_each_out, solve_whole
from dvalid.routes.moments.schedule import Schedule, batches, is_by_folds, summary_size, width_of
from dvalid.routes.moments.solving import Solver
from dvalid.routes.moments.sums import Form
from dvalid.routes.moments.tally import Judge
from dvalid.routes.problem import Problem
from dvalid.routes.protocol import Cost
from dvalid.routes.refit.fitting import Fitter

NAME = "moments"
HOW = "one pass sums each fold's cross-products, each fit is a small solve, and one pass scores"
IS_SHORTCUT = True

SMALL_FIT_BYTES = BLOCK_BYTES
"""Up to this size `fit` is left to scikit-learn, whose model may also keep values for each row."""

_SMALL_MOMENTS = 2**14  # Numbers. So few are quick to solve, however few the rows.
_POOLED_FROM = 8  # Classes. Fewer are summed faster one by one.
_CUBIC_FROM = 400  # Features. Below this, factoring their cross-products is never the main cost.
_REPAID_FROM = 4  # Rows for each feature, over all candidates. Fewer also refit in less memory.
_REMEDY = "Give the workers more memory, or use fewer features or classes."


def declines(model: Any, problem: Problem, request: Request | None) -> str | None:
    """Serve the models of `recipes` on dense data, unless their moments outweigh the rows."""
    if isinstance(recipe := read(model), str):
        return recipe
    if reason := unsuited(recipe, model, problem, request):
        return reason
    n_train = request.split.largest[0] if request else problem.census.n_rows
    size = summary_size(problem, _form(problem, [recipe], None))
    if size > max(_SMALL_MOMENTS, n_train * width_of(problem)):
        return f"the cross-products of {problem.n_features:,} features would outweigh the rows"
    return None


def unsuited(recipe: Recipe, model: Any, problem: Problem, request: Request | None) -> str | None:
    """Return why moments would not give a model's results on a problem, if there is a reason."""
    features, n_rows = problem.source.columns["X"], problem.census.n_rows
    if len(features.row_shape) != 1 or features.row_bytes != dense_row_bytes(features.row_shape):
        return "moments need a dense table of features"
    if isinstance(features, MemoryColumn) and not is_numbers(features.values):
        return "moments need numeric features, with distinct names of one kind"
    if request is None and n_rows * features.row_bytes <= SMALL_FIT_BYTES:
        return "the rows are few"
    if problem.weighted and sklearn.get_config()["enable_metadata_routing"]:
        return "metadata routing may keep the weights from a step"
    if recipe.has_pca and _is_randomized(recipe, problem, request):
        return "PCA would pick its randomized solver here; svd_solver='full' is exact"
    final = recipe.final
    is_uncentred = final.name == "LinearDiscriminantAnalysis" and final["solver"] != "svd"
    if request and is_uncentred and "decision_function" in request.methods(model):
        return "only the 'svd' solver's decision_function is computed from moments"
    return None


def _is_randomized(recipe: Recipe, problem: Problem, request: Request | None) -> bool:
    sizes = {problem.census.n_rows}
    if request:
        split = request.split
        sizes = {split.largest[0]} if split.rowwise else {fold.sizes[0] for fold in split.folds}
    widths = [problem.n_features]
    for step in recipe.steps:
        if any(is_randomized(step, n_rows, width) for n_rows in sizes for width in widths):
            return True
        if step.name == "PCA" and step is not recipe.steps[-1]:
            kept = step["n_components"]
            widths = [int(kept)] if isinstance(kept, Integral) else [*range(1, widths[-1] + 1)]
    return False


def _form(problem: Problem, recipes: Collection[Recipe], request: Request | None) -> Form:
    diagonal = all(recipe.is_diagonal for recipe in recipes)
    plain = problem.weighted and any(recipe.ignores_weights for recipe in recipes)
    may_pool = problem.target.n_classes >= _POOLED_FROM and is_by_folds(request)
    return Form(diagonal, plain, may_pool and all(recipe.pools_classes for recipe in recipes))


def solver_for(problem: Problem, models: Mapping[int, Any]) -> Solver:
    """Return the solver of numbered models that the route serves."""
    return _solver(problem, _recipes(models), None)


def _recipes(models: Mapping[int, Any]) -> dict[int, Recipe]:
    return {n: recipe for n, model in models.items() if isinstance(recipe := read(model), Recipe)}


def _solver(problem: Problem, recipes: Mapping[int, Recipe], request: Request | None) -> Solver:
    form = _form(problem, recipes.values(), request)
    return Solver(recipes, problem.n_features, problem.target.classes, form)


def _scheduled(
    problem: Problem, models: Mapping[int, Any], request: Request
) -> list[tuple[Solver, Schedule]]:
    # Those that pool go apart, or they too would keep a scatter for each class.
    kinds: dict[bool, dict[int, Recipe]] = {}
    for number, recipe in _recipes(models).items():
        kinds.setdefault(_form(problem, [recipe], request).pooled, {})[number] = recipe
    wholes = [_solver(problem, recipes, request) for recipes in kinds.values()]
    solvers = [batch for whole in wholes for batch in batches(problem, whole, request)]
    return [(solver, Schedule.of(problem, solver, request)) for solver in solvers]


def cost(problem: Problem, models: Mapping[int, Any], request: Request) -> Cost:
    """Return what `run` would spend."""
    budget, n_jobs, n_reads, most, needed = problem.engine.budget, 0, 0, 0, 0
    for _, schedule in _scheduled(problem, models, request):
        passes = schedule.passes
        n_jobs += schedule.n_reads * len(passes.spans) + (len(schedule.waves) or 1) * passes.n_jobs
        n_reads += schedule.n_reads
        most = max(most, peak(budget, passes.memory, budget.threads))
        needed = max(needed, passes.memory)
    what, remedy = _work(problem), _REMEDY
    if gathered_bytes(problem, request) > needed // 8:
        what, remedy = gathering(problem.census.n_rows), STREAMING
    return Cost(n_jobs, n_reads, most, refusal=budget.refusal(what, needed, remedy))


def _work(problem: Problem) -> str:
    classes = f" and {problem.target.n_classes:,} classes" * bool(problem.target.n_classes)
    return f"Fitting from the moments of {problem.n_features:,} features{classes}"


def run(problem: Problem, models: Mapping[int, Any], ledger: Ledger) -> list[int]:
    """Book the candidates whose fits rounding cannot sway, and return the others."""
    check_weights(problem, models)
    if _are_refitted_sooner(problem, models, ledger.request):
        return list(models)
    scheduled, booked = _scheduled(problem, models, ledger.request), set()
    n_reads = sum(schedule.n_reads for _, schedule in scheduled)
    problem.engine.progress.start(n_reads * problem.source.n_blocks, "block")
    with suppress(NotNumbers):
        for solver, schedule in scheduled:
            booked |= _book(solver, schedule, models, ledger)
    return [number for number in models if number not in booked]


def _are_refitted_sooner(problem: Problem, models: Mapping[int, Any], request: Request) -> bool:
    """`declines` cannot say so, or a checkpoint's keys would depend on the other candidates."""
    p = problem.n_features
    return (
        p >= _CUBIC_FROM
        and len(models) * request.split.largest[0] < _REPAID_FROM * p
        and is_by_folds(request)
        and not _form(problem, _recipes(models).values(), request).diagonal
    )


def _book(
    solver: Solver, schedule: Schedule, models: Mapping[int, Any], ledger: Ledger
) -> set[int]:
    request = ledger.request
    names = {number: recipe.final.name for number, recipe in solver.recipes.items()}
    methods = {number: request.methods(models[number]) for number in names}
    judge = Judge(request.scoring, names, methods, request.predictions)
    if schedule.waves:
        outcomes = try_waves(schedule.passes, solver, judge, schedule.waves, ledger)
    else:
        outcomes = leave_each_out(schedule.passes, solver, judge, schedule.most_cells, ledger)
    for own in outcomes.values():
        for outcome in own:
            ledger.add(outcome)
    return set(outcomes)


def check_weights(problem: Problem, models: Mapping[int, Any]) -> None:
    """Refuse, in the words of a refit, a model that cannot take the data's weights."""
    for model in models.values() if problem.weighted else ():
        Fitter.of(model, problem.source.columns)


def fit(problem: Problem, model: Any) -> Any:
    """Return a model fitted on all labelled rows, or None if rounding could sway it."""
    engine, solver = problem.engine, solver_for(problem, {0: model})
    check_weights(problem, {0: model})
    passes = Schedule.of(problem, solver, None).passes
    engine.budget.require(_work(problem), passes.memory, _REMEDY)
    engine.progress.start(problem.source.n_blocks, "block")
    try:
        solved = solve_whole(passes, solver)
    except NotNumbers:
        return None
    if error := solved.fits[0].errors.get(0):
        raise error
    if not solved.solver.recipes:
        return None
    (names,) = engine.gather([Job("names", _column_names, (problem.data.handle,))])
    job = passes.job("fit", partial(build, model, names, solved.solver), solved.cells)
    return engine.gather([job])[0]


def _column_names(source: Source) -> Any:
    X = source.read(0, ("X",)).X
    return X.columns if isinstance(X, pd.DataFrame) else None
