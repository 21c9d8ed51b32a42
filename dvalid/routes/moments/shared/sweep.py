"""Cross-validate linear regressors on many sets of targets, all on the same folds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dvalid.arrays import Floats, Ints
from dvalid.results.outcome import Request
from dvalid.routes.moments import route
from dvalid.routes.moments.divisions import Division
from dvalid.routes.moments.factors import Doubt
from dvalid.routes.moments.folds import solve
from dvalid.routes.moments.gathering import NotNumbers, add_up
from dvalid.routes.moments.recipes import Recipe, read
from dvalid.routes.moments.shared.footprint import Layout
from dvalid.routes.moments.shared.reading import Sets, sum_lot
from dvalid.routes.moments.shared.scoring import Lines, Stacks, add, score
from dvalid.routes.moments.solving import Fits
from dvalid.routes.problem import Problem


@dataclass(frozen=True)
class Scores:
    """Of each set of targets. A candidate that fails on some fold has NaN."""

    pooled: Floats  # (sets, candidates, repeats, sides, metrics)
    by_fold: Floats  # (sets, candidates, folds, metrics), on the test rows; no folds unless asked.


def serves(problem: Problem, models: Sequence[Any], request: Request) -> bool:
    """Return whether all the models can be fitted to many sets of targets at once."""
    if not problem.shortcuts or problem.target.n_classes or request.split.out_of_bag:
        return False
    return all(metric.pooled for metric in request.scoring.metrics) and all(
        isinstance(recipe := read(model), Recipe)
        and not route.unsuited(recipe, model, problem, request)
        for model in models
    )


@dataclass(frozen=True)
class Sweep:
    """Candidates that `serves` accepts, and what is to be measured."""

    problem: Problem
    models: Sequence[Any]
    request: Request
    by_fold: bool = False

    def run(self, sets: Sets, picks: Ints | None = None) -> Scores:
        """Return the scores, or raise `Doubt` if the sets must be taken one at a time.

        With `picks` of shape (sets, folds), only the picked candidates are scored, as one.
        """
        used = range(len(self.models)) if picks is None else np.unique(picks).tolist()
        # The longest path of components serves the shorter ones.
        solver = route.solver_for(self.problem, {n: self.models[n] for n in used})
        solver = solver.only(sorted(used, key=lambda n: -_n_components(solver.recipes[n])))
        route.check_weights(self.problem, dict(enumerate(self.models)))
        if layout := Layout.of(self.problem, solver, self.request, len(sets)):
            with suppress(NotNumbers):
                return self._together(layout, sets, picks)
        if layout or len(sets) == 1:
            raise Doubt
        halves = slice(len(sets) // 2), slice(len(sets) // 2, None)
        parts = [self.run(sets[half], None if picks is None else picks[half]) for half in halves]
        return Scores(
            *map(np.concatenate, zip(*(vars(own).values() for own in parts), strict=True))
        )

    def _together(self, layout: Layout, sets: Sets, picks: Ints | None) -> Scores:
        request, folds, scoring = self.request, self.request.split.folds, self.request.scoring
        totals: Stacks = {}
        by_fold, failed = [], np.zeros(len(self.models) if picks is None else 1, bool)
        for wave in layout.waves:
            stacks, has_failed = self._try(layout, sets, picks, wave)
            failed |= has_failed
            for (fold, side), stack in sorted(stacks.items()):
                add(totals, (folds[fold].repeat, side), stack)
                by_fold += [stack.finish(scoring, False)] if self.by_fold and not side else []
        flat = np.array([totals[key].finish(scoring, True) for key in sorted(totals)])
        pooled = flat.reshape(-1, request.n_sides, *flat.shape[1:]).transpose(3, 2, 0, 1, 4)
        pooled[:, failed] = np.nan
        return Scores(pooled, np.reshape(by_fold, (-1, *flat.shape[1:])).transpose(2, 1, 0, 3))

    def _try(
        self, layout: Layout, sets: Sets, picks: Ints | None, wave: list[Division]
    ) -> tuple[Stacks, Any]:
        """Return the states of a wave, and which candidates failed on it."""
        passes, handle = layout.passes, layout.passes.engine.share(wave)
        first_pass = partial(add_up, partial(sum_lot, sets))
        solved = solve(passes, layout.solver, wave, handle, first_pass)
        fits, failed = solved.fits, np.zeros(len(self.models), bool)
        failed[[number for own in fits.values() for number in own.errors]] = True
        # Errors are left for the ordinary route to word, unless other candidates outlast them.
        is_lost = failed.all() if picks is None else failed.any()
        # A warning that was made an error may concern only some of the sets.
        is_lost |= any(isinstance(e, Warning) for own in fits.values() for e in own.errors.values())
        if is_lost or len(solved.solver.recipes) < len(layout.solver.recipes):
            raise Doubt
        lines = [_lines(division, fits, len(self.models), picks) for division in wave]
        stacks = score(passes, sets, self.request, lines, handle, solved.cells)
        return stacks, failed if picks is None else False


def _n_components(recipe: Recipe) -> int:
    return int(recipe.final.params.get("n_components", 0))


def _lines(division: Division, fits: dict[int, Fits], n_models: int, picks: Ints | None) -> Lines:
    first: Any = fits[division.numbers[0]]
    origin, (p, n_columns) = first.origin, next(iter(first.rules.values())).coef.shape
    shape = len(division.numbers), n_models if picks is None else 1
    coefs, intercepts = np.zeros((shape[0], p, shape[1], n_columns)), np.zeros((*shape, n_columns))
    for place, fold in enumerate(division.numbers):
        own: Any = fits[fold]
        gap = origin - own.origin
        for number, rule in own.rules.items():
            columns: Any
            row, columns = number, np.s_[:]
            if picks is not None:
                row, columns = 0, np.repeat(picks[:, fold] == number, n_columns // len(picks))
            coefs[place, :, row][:, columns] = rule.coef[:, columns]
            intercepts[place, row, columns] = (rule.scores(gap[:p]) - gap[p:])[columns]
    return Lines(origin, coefs.reshape(shape[0], p, -1), intercepts)
