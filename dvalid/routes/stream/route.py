"""The routes of `Incremental` and `Subsample`, whose recipes say how to fit them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, product
from typing import Any, Self

from sklearn.base import clone

from dvalid.data.source import Source
from dvalid.engine.base import Fits, Job
from dvalid.engine.sharing import native_threads
from dvalid.results.ledger import Ledger
from dvalid.results.outcome import Outcome, Request
from dvalid.routes.footprint import Pooling, peak, scored_bytes
from dvalid.routes.models import cap_jobs, in_portions, is_untrusted
from dvalid.routes.problem import Problem
from dvalid.routes.protocol import Cost
from dvalid.routes.runs import runs
from dvalid.routes.stream.epochs import Epochs
from dvalid.routes.stream.reading import Readers, readers
from dvalid.routes.stream.recipe import Needs, Recipe, Wrapper, kindred
from dvalid.routes.stream.sample import Sample
from dvalid.routes.stream.scoring import SCORING_REMEDY, score
from dvalid.splits.folds import InsideFold

_JOBS_PER_THREAD = 4  # Enough to even out the load; past that, fits share a job and its rows.
_MOST_RECIPES = 64
_MOST_FOLDS = 64


@dataclass
class WrapperRoute:
    """Serves the estimators whose recipes are of one kind."""

    NAME: str
    HOW: str
    kind: type
    IS_SHORTCUT: bool = False

    def declines(self, model: Any, problem: Problem, request: Request | None) -> str | None:
        """Serve dvalid's own class, and no subclass."""
        if not (isinstance(model, Wrapper) and isinstance(_recipe(model), self.kind)):
            return ""
        if "wrapped" not in vars(type(model)):
            return f"{type(model).__name__} is a subclass, and may fit in a way of its own"
        _recipe(model).check(problem.source.columns)
        if request:
            request.methods(model)
        return None

    def cost(self, problem: Problem, models: Mapping[int, Any], request: Request) -> Cost:
        """Return what `run` would spend."""
        cores = problem.engine.cores_per_job(len(models) * len(request.split.folds))
        planned = _Shift.plan(problem, models, request, cores)
        shifts = [replace(shift, recipes={}) for shift in planned]
        budget = problem.engine.budget
        heaviest = max(shifts, key=lambda shift: shift.memory)
        needs, memory = heaviest.needs, heaviest.memory
        at_once = peak(budget, memory, len(shifts)) // memory
        passes, scratch = 2 * len(shifts), at_once * max(shift.needs.scratch for shift in shifts)
        if needs.copies:
            passes = min(len(set(problem.engine.places)), len(shifts))
            scratch += problem.census.n_rows * problem.row_bytes
        refusal = budget.refusal(needs.what, needs.memory, needs.remedy) or budget.refusal(
            "Scoring a fold", memory, SCORING_REMEDY
        )
        return Cost(len(shifts), passes, at_once * memory, scratch, refusal)

    def run(self, problem: Problem, models: Mapping[int, Any], ledger: Ledger) -> list[int]:
        """Fit and score each numbered candidate on each fold."""
        engine, request = problem.engine, ledger.request
        n_fits = ledger.n_unbooked(models)
        cores = engine.cores_per_job(n_fits)
        name = "loo" if request.split.leaves_one_out else "fold"
        inputs, reader_of = (problem.data.handle, engine.share(request)), readers(engine)

        def job(whole: _Shift, numbers: Sequence[int], folds: Sequence[int]) -> Job:
            shift = replace(whole, recipes={n: whole.recipes[n] for n in numbers}, folds=folds)
            fits = Fits(
                numbers,
                folds,
                lambda number, fold: job(shift, [number], range(fold, fold + 1)),
                lambda number, fold, error: [Outcome.failed(request, number, fold, 0.0, error)],
            )
            work, steps = partial(shift.work, reader_of, cores), len(numbers) * len(folds)
            return Job(
                name, work, inputs, steps, shift.memory, untrusted=shift.untrusted, fits=fits
            )

        jobs = (
            job(shift, *left)
            for shift in _Shift.plan(problem, models, request, cores)
            for left in ledger.unbooked(list(shift.recipes), shift.folds)
        )
        engine.progress.start(n_fits, "fit")
        engine.run(jobs, ledger.receive, foreign=True)
        return []

    def fit(self, problem: Problem, model: Any) -> Any:
        """Return a model fitted on all labelled rows."""
        engine, recipe, n_rows = problem.engine, _recipe(model), problem.census.n_rows
        needs = recipe.needs(problem, n_rows, 0, 1, 1)
        engine.budget.require(needs.what, needs.memory, needs.remedy)
        work = partial(_fit, recipe, n_rows, needs, readers(engine))
        engine.progress.start(1, "fit")
        (fitted,) = engine.gather([Job("fit", work, (problem.data.handle,), 1, needs.memory)])
        return model.adopt(fitted)


INCREMENTAL = WrapperRoute(
    "stream", "each worker reads the rows once, and candidates share each mixed batch", Epochs
)
SUBSAMPLE = WrapperRoute(
    "subsample", "each task loads only its samples, and streams the scoring", Sample
)


def _recipe(model: Any) -> Recipe:
    # A seed that is a generator is drawn from in a clone, as each fold of the plain loop does.
    return clone(model).wrapped()  # type: ignore[no-any-return]


def _families(models: dict[int, Any], cores: int) -> Iterator[tuple[dict[int, Recipe], bool]]:
    """Yield the recipes that can share their rows, and whether any of them is untrusted."""
    for model in models.values():
        cap_jobs(model, cores)
    for family in kindred({number: _recipe(model) for number, model in models.items()}):
        yield family, any(is_untrusted(models[number]) for number in family)


@dataclass(frozen=True)
class _Shift:
    """One job: some kindred recipes on a run of folds."""

    recipes: Mapping[int, Recipe]
    folds: Sequence[int]
    needs: Needs
    memory: int
    untrusted: bool

    @classmethod
    def plan(
        cls, problem: Problem, models: Mapping[int, Any], request: Request, cores: int
    ) -> Iterator[Self]:
        """Cut the candidates and folds into jobs."""
        split, engine = request.split, problem.engine
        n_folds, n_jobs = len(split.folds), _JOBS_PER_THREAD * engine.threads
        per_fit = scored_bytes(problem, request)
        most = Pooling.of(problem, request).at_once(_MOST_RECIPES)
        portions = (_families(portion, cores) for portion in in_portions(models))
        for family, untrusted in chain.from_iterable(portions):
            needs_of = partial(
                next(iter(family.values())).needs, problem, split.largest[0], per_fit
            )
            share_of_folds = min(-(-n_folds // engine.threads), _MOST_FOLDS)
            size = min(max(1, len(models) * n_folds // n_jobs), len(family), most)
            while size > 1 and needs_of(1, size).memory + size * per_fit > engine.budget.share:
                size //= 2
            needs = needs_of(share_of_folds, size)
            run = needs.n_folds
            if split.rowwise and not request.train_score:  # Its folds are many and small.
                run = max(run, min(n_folds // n_jobs, _MOST_FOLDS // size))
            memory = needs.memory + size * run * per_fit
            for numbers, folds in product(runs(list(family), size), runs(range(n_folds), run)):
                recipes = {number: family[number] for number in numbers}
                yield cls(recipes, folds, needs, memory, untrusted)

    def work(
        self, reader_of: Readers, cores: int, source: Source, request: Request
    ) -> list[Outcome]:
        """Fit, and then score all the fits on one read."""
        reader = reader_of(source, self.needs.copies)
        folds = {number: request.split.folds[number] for number in self.folds}
        kind = type(next(iter(self.recipes.values())))
        with native_threads(cores):
            fits = list(kind.learn(self.recipes, folds, reader, self.needs))
            tallies = score(fits, reader.blocks(), request)
        return [tally.outcome(fit, request) for fit, tally in zip(fits, tallies, strict=True)]


def _fit(recipe: Recipe, n_rows: int, needs: Needs, reader_of: Readers, source: Source) -> Any:
    reader = reader_of(source, False)
    (fit,) = type(recipe).learn({0: recipe}, {0: InsideFold(n_rows)}, reader, needs)
    if isinstance(fit.model, Exception):
        raise fit.model
    return fit.model
