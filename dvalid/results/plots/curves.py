"""ROC and precision-recall curves.

Each fold has its own model, whose probabilities need not rank with another's. So, like the ranking
metrics, a curve is drawn for each fold and then averaged.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dvalid.arrays import Bools, Floats, Ints
from dvalid.errors import InputError
from dvalid.results.plots.reading import (
    NothingToDrawError,
    one_candidate,
    row_blocks,
    table,
    unscored,
)
from dvalid.results.plots.sheet import GREY, Sheet

MOST_THRESHOLDS = 2**12
_MOST_CELLS, _MOST_FOLD_LINES = 2**22, 50
_GRID = np.unique(np.concatenate([np.linspace(0, 1, 1001), np.geomspace(1e-6, 1e-2, 41)]))


@dataclass(frozen=True)
class _Shape:
    """How one kind of curve comes from the weights of hits and false alarms above each score."""

    axes: tuple[str, str]
    area_name: str
    points: Callable[[Floats, Floats], tuple[Floats, Floats]]
    is_stepped: bool

    def area(self, x: Floats, y: Floats) -> float:
        return float(np.diff(x) @ y[1:] if self.is_stepped else np.trapezoid(y, x))

    def on_grid(self, x: Floats, y: Floats) -> Floats:
        if self.is_stepped:
            return y[np.searchsorted(x, _GRID)]
        return np.where(_GRID > 0, np.interp(_GRID, x, y), 0)


def _roc_points(hits: Floats, alarms: Floats) -> tuple[Floats, Floats]:
    return np.append(0, alarms / alarms[-1]), np.append(0, hits / hits[-1])


def _precision_points(hits: Floats, alarms: Floats) -> tuple[Floats, Floats]:
    return np.append(0, hits / hits[-1]), np.append(1, hits / (hits + alarms))


_ROC = _Shape(("False-positive rate", "True-positive rate"), "AUC", _roc_points, False)
_PRECISION = _Shape(("Recall", "Precision"), "AP", _precision_points, True)


def roc(
    sheet: Sheet,
    result: xr.Dataset,
    metric: str | None = None,
    candidate: Any = None,
    label: Any = None,
    top: int = 6,
) -> None:
    """Draw the ROC curve of the positive class, or of each class against the rest."""
    _draw(sheet, _ROC, *one_candidate(result, candidate, metric), label, top)
    sheet.ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)


def precision_recall(
    sheet: Sheet,
    result: xr.Dataset,
    metric: str | None = None,
    candidate: Any = None,
    label: Any = None,
    top: int = 6,
) -> None:
    """Draw precision against recall, for the same classes as `roc`."""
    _draw(sheet, _PRECISION, *one_candidate(result, candidate, metric), label, top)


def _draw(sheet: Sheet, shape: _Shape, own: xr.Dataset, which: str, label: Any, top: int) -> None:
    classes = table(own, "label", "label").tolist()
    chosen, entries = _chosen_classes(own, classes, label, top), []
    tallies = {column: _tally(own, column, classes[column]) for column in chosen}
    if not any(folds for folds, _ in tallies.values()):
        raise NothingToDrawError(
            f"No fold tested both {classes[chosen[0]]!r} and another class, so there is no curve. "
            "Pass another label=, or run the study with cv=dv.KFold()."
        )
    style: dict[str, Any] = {"drawstyle": "steps-pre" if shape.is_stepped else "default"}
    for column, (folds, is_exact) in tallies.items():
        curves, color = [shape.points(*fold) for fold in folds], sheet.color()
        if not curves:
            continue
        x, y = curves[0]
        if len(curves) > 1:
            x, y = _GRID, np.mean([shape.on_grid(*curve) for curve in curves], axis=0)
        for curve in curves if len(chosen) == 1 and 1 < len(curves) <= _MOST_FOLD_LINES else ():
            sheet.ax.plot(*curve, color=color, alpha=0.3, linewidth=0.7, **style)
        (line,) = sheet.ax.plot(x, y, color=color, linewidth=1.8, **style)
        area = np.mean([shape.area(*curve) for curve in curves])
        sign = "=" if is_exact else "≈"
        name = classes[column] if isinstance(classes[column], str) else f"Class {classes[column]}"
        entries.append((line, f"{name} ({shape.area_name} {sign} {area:.3f})"))
    sheet.ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    sheet.resize(5.2, 5.0)
    how = "Mean over the folds" if max(len(folds) for folds, _ in tallies.values()) > 1 else ""
    if "tested_in" not in own:
        how = "Rows pooled over the folds, and not weighted"
    is_cut = label is None and len(classes) > max(top, 2)
    some = f"The {top} commonest of {len(classes):,} classes" if is_cut else ""
    sheet.titles(*shape.axes, which, how, some)
    sheet.legend(entries, "best" if shape.is_stepped else "lower right")


def _chosen_classes(result: xr.Dataset, classes: list[Any], label: Any, top: int) -> list[int]:
    if label is not None:
        if not np.isscalar(label) or label not in classes:
            raise InputError(f"label={label!r} is not a class. Pass one of {classes[:10]}.")
        return [classes.index(label)]
    if len(classes) == 2:
        return [int(str(classes[0]) != result.attrs.get("pos_label"))]
    if len(classes) <= top:
        return list(range(len(classes)))
    counts, known = np.zeros(len(classes) + 1), pd.Index(classes)
    for block in row_blocks(result, "observed"):
        places = known.get_indexer(table(block, "observed", "row"))
        counts += np.bincount(places + 1, minlength=len(counts))
    return sorted(np.argsort(-counts[1:], kind="stable")[:top].tolist())


def _tally(result: xr.Dataset, column: int, label: Any) -> tuple[list[Floats], bool]:
    """Return the (hits, false alarms) of each fold that has both, from the highest score down.

    Past `MOST_THRESHOLDS` distinct scores only some serve as thresholds: every point is still on
    the true curve, but the second value returned, whether it has them all, is False.
    """
    own = result.isel(label=column, missing_dims="ignore")
    n_folds = own.sizes.get("fold" if "tested_in" in own else "repeat", 1)
    most = int(np.clip(_MOST_CELLS // n_folds, 64, MOST_THRESHOLDS))
    thresholds, is_exact = _thresholds(own, label, most)
    cells = np.zeros((n_folds, 2, len(thresholds)))
    for scores, is_positive, folds, weights in _scored(own, label):
        steps = len(thresholds) - np.searchsorted(thresholds, scores, "right")
        places = (2 * folds + ~is_positive) * len(thresholds) + steps
        cells += np.bincount(places, weights, cells.size).reshape(cells.shape)
    whole = (fold for fold in cells if fold.any(axis=1).all())
    return [fold[:, fold.any(axis=0)].cumsum(axis=1) for fold in whole], is_exact


def _thresholds(result: xr.Dataset, label: Any, most: int) -> tuple[Floats, bool]:
    """Positives and negatives each give their own, so that a rare class keeps its detail."""
    sides: list[list[Floats]] = [[], []]
    is_exact = True
    for scores, is_positive, _, _ in _scored(result, label):
        for side, own in zip(sides, (is_positive, ~is_positive), strict=True):
            distinct = np.unique(scores[own])
            is_exact &= len(distinct) <= most
            side.append(_thinned(distinct, most))
            if len(side) > 256:
                side[:] = [_thinned(np.unique(np.concatenate(side)), 8 * most)]
    merged = [np.unique(np.concatenate(side)) for side in sides]
    if not any(map(len, merged)):
        raise unscored(result, "probabilities: it needs a model with predict_proba")
    thresholds = np.union1d(*(_thinned(side, most) for side in merged))
    return thresholds, is_exact and max(map(len, merged)) <= most


def _thinned(values: Floats, most: int) -> Floats:
    """Return evenly spaced ones of sorted values, with both ends."""
    if len(values) <= most:
        return values
    places: Ints = np.linspace(0, len(values) - 1, most).round().astype(int)
    return values[places]


def _scored(result: xr.Dataset, label: Any) -> Iterator[tuple[Floats, Bools, Ints, Floats | None]]:
    """Yield the held-out scores of one class, with whether each row is of it, fold and weight."""
    known = pd.Index(table(result, "fold", "fold"))
    for block in row_blocks(result, "probability", "observed", "tested_in", "weight"):
        scores = table(block, "probability", "repeat", "row")
        if "tested_in" in block:
            folds = known.get_indexer(table(block, "tested_in", "repeat", "row").ravel())
        else:
            folds = np.arange(len(scores)).repeat(scores.shape[1])
        kept = np.flatnonzero((folds >= 0) & ~np.isnan(scores.ravel()))
        rows = kept % scores.shape[1]
        is_positive = (table(block, "observed", "row") == label)[rows]
        weights = table(block, "weight", "row")[rows] if "weight" in block else None
        yield scores.ravel()[kept], is_positive, folds[kept], weights
