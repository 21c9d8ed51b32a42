"""Scores by fold, by candidate and by training size, and against chance."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from dvalid.arrays import Array, Floats
from dvalid.results.choice import deciding
from dvalid.results.plots.lettering import digits
from dvalid.results.plots.reading import (
    metric_name,
    names,
    numbers,
    one_candidate,
    ranking,
    scored_rows,
    table,
)
from dvalid.results.plots.sheet import GREY, MOST_SHAPES, Sheet

TRAINING: dict[str, Any] = {"linestyle": "--", "marker": "s", "markerfacecolor": "white"}
_MOST_MARKERS = 60


def folds(
    sheet: Sheet, result: xr.Dataset, metric: str | None = None, candidate: Any = None
) -> None:
    """Draw each fold's score on its test rows and on its training rows, and the pooled scores."""
    own, which = one_candidate(deciding(result, metric), candidate, metric)
    x, entries = table(own, "fold", "fold"), []
    for name, side, style in (
        ("score", scored_rows(own), {}),
        ("train_score", "Training", TRAINING),
    ):
        if f"fold_{name}" not in own:
            continue
        line = curve(sheet, x, numbers(own, f"fold_{name}", "fold"), sheet.color(), **style)
        if np.isfinite(overall := numbers(own, name)):
            sheet.ax.axhline(float(overall), color=line.get_color(), linestyle=":", linewidth=1)
            side += f" (overall {digits(overall)}, dotted)"
        entries.append((line, side))
    sheet.ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    n_blank = np.isnan(numbers(own, "fold_score", "fold")).sum()
    blank = f"No value in {n_blank:,} of {len(x):,} folds" if n_blank else ""
    sheet.titles("Fold", metric_name(own), which, blank)
    sheet.legend(entries, "below")


def candidates(sheet: Sheet, result: xr.Dataset, metric: str | None = None, top: int = 20) -> None:
    """Draw the best candidates' scores and intervals, the best on top."""
    result, ax = deciding(result, metric), sheet.ax
    order = ranking(result, metric)
    shown, color = order[:top], sheet.color()
    score, low, high, train = (
        numbers(result, name, "candidate")[shown]
        for name in ("score", "ci_low", "ci_high", "train_score")
    )
    places = np.arange(len(shown))
    (dots,) = ax.plot(score, places, "o", color=color, zorder=3)
    ax.hlines(places, low, high, color=color)
    if np.isfinite(score[0]) and len(shown) > 1:
        ax.axvline(score[0], color=GREY, linestyle=":", linewidth=1)
    for place in places[np.isnan(score)]:
        ax.text(
            0.02, place, "no score", transform=ax.get_yaxis_transform(), color=GREY, va="center"
        )
    ax.grid(axis="y", color="0.92")
    ax.set_axisbelow(True)
    sheet.resize(5.2 + sheet.name_rows(names(result, shown)), 1.4 + 0.26 * len(shown))
    some = f"The best {len(shown)} of {len(order):,} candidates" if len(order) > top else ""
    sheet.titles(axis_name(result), "", some)
    if np.isfinite(train).any():
        (marks,) = ax.plot(train, places, "s", color=GREY, markerfacecolor="white", markersize=4)
        sheet.legend([(dots, scored_rows(result)), (marks, "Training")], "below")


def learning_curve(
    sheet: Sheet, result: xr.Dataset, metric: str | None = None, candidate: Any = None, top: int = 6
) -> None:
    """Draw the scores against the number of training rows."""
    result, note = deciding(result, metric), ""
    if candidate is not None:
        result, note = one_candidate(result, candidate, metric)
    order, entries = ranking(result, metric), []
    shown = order[:top]
    result = result.drop_dims("actual", errors="ignore")  # Sorting would copy it.
    result = result.sortby("train_size") if "train_size" in result.dims else result
    sizes = table(result, "train_size", "train_size")
    for position, name in zip(shown, names(result, shown), strict=True):
        own = result.isel(candidate=position, missing_dims="ignore")
        color = sheet.color()
        line = with_interval(sheet, sizes, own, "train_size", color)
        entries.append((line, name if len(order) > 1 else scored_rows(own)))
        if "train_score" in own:
            color = color if len(order) > 1 else sheet.color()
            line = curve(sheet, sizes, numbers(own, "train_score", "train_size"), color, **TRAINING)
            entries += [(line, "Training")] * (len(order) == 1)
    if len(order) > 1:
        note = "Dashed: on the training rows" if "train_score" in result else ""
    if is_geometric(sizes):
        sheet.ax.set_xscale("log")
        steps = (1, 2, 5) if sizes.max() <= 300 * sizes.min() else (1,)
        sheet.ax.xaxis.set_major_locator(LogLocator(subs=steps))
        sheet.ax.xaxis.set_minor_formatter(NullFormatter())
    sheet.ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    some = f"The best {len(shown)} of {len(order):,} candidates" if len(order) > top else ""
    sheet.titles("Training size", axis_name(result), note, some)
    sheet.legend(entries, "beside" if len(shown) > 3 else "best")


def null(sheet: Sheet, result: xr.Dataset, metric: str | None = None) -> None:
    """Draw the scores with the target permuted, and the real ones."""
    own, entries = deciding(result, metric), []
    sides = {"score": scored_rows(own), "train_score": "Training"}
    nulls = {name: numbers(own, f"null_{name}", "permutation") for name in sides}
    real = {name: numbers(own, name, "permutation")[0] for name in sides}
    everything = np.concatenate([*nulls.values(), list(real.values())])
    edges = np.histogram_bin_edges(everything[np.isfinite(everything)], 60)
    for (name, side), dashes in zip(sides.items(), ("-", "--"), strict=True):
        if name in own:
            color, counts = sheet.color(), np.histogram(nulls[name], edges)[0]
            bars = sheet.ax.stairs(counts, edges, fill=True, color=color, alpha=0.55)
            line = sheet.ax.axvline(real[name], color=color, linestyle=dashes, linewidth=2)
            entries += [
                (line, f"{side}, real y: {digits(real[name], 3)}"),
                (bars, f"{side}, permuted y"),
            ]
    sheet.ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    sheet.ax.set_ylim(top=sheet.ax.get_ylim()[1] * 1.35)  # Room for the legend.
    p_value = numbers(own, "p_value")
    sheet.titles(metric_name(own), "Permutations", f"p = {p_value:.3g}" if p_value >= 0 else "")
    sheet.legend(entries, "upper center")


def curve(sheet: Sheet, x: Array, y: Floats, color: Any, **style: Any) -> Any:
    """Draw a line, with markers while they can be told apart."""
    style = {"marker": "o", "markersize": 4, "linewidth": 1.5, **style}
    if len(x) > _MOST_MARKERS:
        # A value between two gaps has no line to show it.
        known = np.pad(np.isfinite(y), 1)
        style.update(markevery=known[1:-1] & ~known[:-2] & ~known[2:], markersize=2)
    return sheet.ax.plot(x, y, color=color, rasterized=len(x) > MOST_SHAPES, **style)[0]


def with_interval(sheet: Sheet, x: Array, result: xr.Dataset, along: str, color: Any) -> Any:
    """Draw the score along a dimension, in a band that is its interval."""
    score, low, high = (numbers(result, name, along) for name in ("score", "ci_low", "ci_high"))
    if len(x) == 1:
        sheet.ax.vlines(x, low, high, color=color)
    elif np.isfinite(low).any():
        # Past the resolution of any page, a band is drawn around runs of neighbours.
        starts = np.arange(0, len(x), 1 + len(x) // MOST_SHAPES)
        low, high = np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)
        sheet.ax.fill_between(x[starts], low, high, color=color, alpha=0.16, linewidth=0)
    return curve(sheet, x, score, color)


def axis_name(result: xr.Dataset) -> str:
    """Return the metric's name, and say so if intervals are drawn."""
    has_interval = "ci_low" in result and result["ci_low"].notnull().any()
    return metric_name(result) + (", with 95% interval" if has_interval else "")


def is_geometric(values: Array) -> bool:
    """Return whether values span a wide range, and lie more evenly on a logarithmic axis."""
    values = np.unique(values).astype(float)
    if len(values) < 3 or values[0] <= 0 or values[-1] < 20 * values[0]:
        return False
    middle = np.median(values)
    linear = (middle - values[0]) / (values[-1] - values[0])
    logarithmic = np.log(middle / values[0]) / np.log(values[-1] / values[0])
    return bool(abs(logarithmic - 0.5) < abs(linear - 0.5))
