"""The confusion matrix."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.ticker import PercentFormatter

from dvalid.arrays import Floats, Ints
from dvalid.results.plots.reading import NothingToDrawError, loaded, one_candidate, table, unscored
from dvalid.results.plots.sheet import Sheet

_MOST_NUMBERED = 21


def confusion(
    sheet: Sheet,
    result: xr.Dataset,
    metric: str | None = None,
    candidate: Any = None,
    top: int = 20,
) -> None:
    """Draw the weight of each pair of classes, coloured by its share of the actual class."""
    own, which = one_candidate(result, candidate, metric)
    classes = table(own, "actual", "actual")
    if not np.array_equal(classes, table(own, "predicted", "predicted")) or len(classes) < 2:
        raise NothingToDrawError(
            "The confusion matrix has been cut unevenly. Select the same two or more classes "
            "along `actual` and `predicted`, or pass top= to draw fewer."
        )
    labels, note = classes.tolist(), ""
    if len(classes) > top + 1:
        kept, counts = _most_confused(own, top)
        labels = [*classes[kept].tolist(), "(all others)"]
        note = f"The {top} of {len(classes):,} classes with the most errors"
    else:
        counts = table(own, "confusion", "actual", "predicted")
    if np.isnan(counts).any() or not counts.any():
        raise unscored(own, "confusion matrix")
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / np.where(totals > 0, totals, 1)
    if note:  # That cell would add up right and wrong predictions.
        shares[-1, -1] = counts[-1, -1] = np.nan
    image = sheet.ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    sheet.key(image, "Share of the actual class", format=PercentFormatter(1))
    if len(labels) <= _MOST_NUMBERED:
        _number(sheet, counts, shares)
    side = min(3 + 0.2 * len(labels), 12)
    sheet.ax.spines[:].set_visible(True)
    sheet.resize(side + 1.6 + sheet.name_rows(labels), side + 0.7 + sheet.name_columns(labels))
    sheet.titles("Predicted", "Actual", which, note)


def _most_confused(result: xr.Dataset, top: int) -> tuple[Ints, Floats]:
    """Return the classes in the most errors, and their table with a last line for all others."""
    matrix = result["confusion"].variable.transpose("actual", "predicted", ...)
    n_classes = matrix.shape[0]
    actual, predicted, right = np.zeros((3, n_classes))
    step = max(1, 2**22 // n_classes)
    for start in range(0, n_classes, step):
        own = slice(start, start + step)
        block = table(result[["confusion"]].isel(actual=own), "confusion", "actual", "predicted")
        actual[own], right[own] = block.sum(axis=1), block.diagonal(start)
        predicted += block.sum(axis=0)
    kept = np.sort(np.argsort(2 * right - actual - predicted, kind="stable")[:top])
    counts = np.zeros((top + 1, top + 1))
    counts[:top, :top] = loaded(matrix[kept, kept])
    counts[:top, top] = actual[kept] - counts[:top].sum(axis=1)
    counts[top, :top] = predicted[kept] - counts[:, :top].sum(axis=0)
    counts[top, top] = actual.sum() - counts.sum()
    return kept, np.where(abs(counts) < 1e-12 * actual.max(), 0, counts)


def _number(sheet: Sheet, counts: Floats, shares: Floats) -> None:
    is_small = len(counts) <= 6
    for row, column in np.argwhere(counts >= 0 if is_small else counts > 0):
        sheet.ax.text(
            column,
            row,
            _count(counts[row, column], is_small),
            color="white" if shares[row, column] > 0.6 else "black",
            fontsize="medium" if len(counts) <= 4 else "small" if len(counts) <= 12 else "x-small",
            ha="center",
            va="center",
            in_layout=False,
        )


def _count(value: float, has_room: bool) -> str:
    """Weights and repeats make counts fractional."""
    if value < (100 if has_room else 10):
        return f"{value:.3g}" if has_room else f"{value:.2g}"
    if value < (1e7 if has_room else 1e3):
        return f"{value:,.0f}"
    power = min(int(np.log10(value)) // 3, 4)
    return f"{value / 1000**power:.3g}{' kMGT'[power]}"
