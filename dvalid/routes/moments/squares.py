"""Squared errors follow from the moments of the scored rows, with no second pass."""

from collections.abc import Sequence

import numpy as np

from dvalid.metrics.regression import OF_SQUARES, Residuals
from dvalid.results.outcome import Request
from dvalid.routes.moments.divisions import Division
from dvalid.routes.moments.gathering import Cells
from dvalid.routes.moments.solving import Fits
from dvalid.routes.moments.sums import Form, Moments
from dvalid.routes.moments.tally import STACKED, Tally

_MOST_CANCELLED = 1e6  # This leaves a squared error nine digits.


def needs_rows(request: Request) -> bool:
    """Return whether anything is asked for but functions of each fold's squared errors."""
    scoring = request.scoring
    is_squared = scoring.stacks and all(metric.finish in OF_SQUARES for metric in scoring.metrics)
    return request.predictions or bool(scoring.parted) or not is_squared


def tally_sums(
    form: Form, n_sides: int, wave: Sequence[Division], cells: Cells, fits: dict[int, Fits]
) -> Tally | None:
    """Return what a second pass would, or None if some fit is too close for the sums to tell."""
    tally = Tally()
    for division, own in zip(wave, cells, strict=True):
        sides = [own[:-1], division.training_sets(own, range(len(own) - 1), form)]
        for side, summaries in enumerate(sides[:n_sides]):
            for fold, summary in zip(division.numbers, summaries, strict=True):
                if summary and fits[fold].rules:
                    if (residuals := _residuals(fits[fold], summary[0], form)) is None:
                        return None
                    tally.add((fold, side, STACKED), (residuals,))
    return tally


def _residuals(fits: Fits, moments: Moments, form: Form) -> Residuals | None:
    coef = np.hstack([rule.coef for rule in fits.rules.values()])  # type: ignore[union-attr]
    p, mean = len(coef), moments.mean_from(fits.origin)
    observed = fits.origin[p:] + mean[p:]
    bias = fits.scores(mean[None, :p])[..., 0] - observed
    # Each column of these turns a row, with its targets, into one residual.
    turns = np.vstack([coef, np.tile(-np.eye(len(observed)), len(fits.rules))])
    turns = form.frame.back @ turns if form.frame else turns
    squared = np.einsum("ij,ij->j", turns, moments.scatter @ turns).reshape(bias.shape)
    squared += moments.weight * bias**2
    sizes = np.sqrt(moments.scatter.diagonal()) @ np.abs(turns)
    if not (sizes**2 <= _MOST_CANCELLED * squared.ravel()).all():
        return None
    unknown = np.full(squared.shape, np.nan)
    return Residuals(moments.weight, squared, unknown, observed, moments.squares[p:])
