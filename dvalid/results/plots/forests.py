"""Out-of-bag error and importance."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from dvalid.arrays import Array, Floats
from dvalid.results.choice import deciding
from dvalid.results.plots.lettering import digits, percent
from dvalid.results.plots.reading import metric_name, numbers, table
from dvalid.results.plots.sheet import GREY, MOST_SHAPES, Sheet

_STYLES: dict[str, dict[str, Any]] = {
    "cumulative": {"linewidth": 1.8, "zorder": 3},
    "individual": {"linestyle": "", "marker": "o", "markersize": 2.5, "markeredgewidth": 0},
    "ensemble": {"linestyle": "--", "linewidth": 1.2},
}


def oob(sheet: Sheet, result: xr.Dataset, metric: str | None = None) -> None:
    """Draw each mode against the trees, above the share of rows that it covers."""
    own, entries = deciding(result, metric), []
    values, coverage = (numbers(own, name, "mode", "tree") for name in ("oob_error", "coverage"))
    below = sheet.panel("coverage")
    x = _tree_axis(below, own)
    for mode, scores, shares in zip(table(own, "mode", "mode"), values, coverage, strict=True):
        style = _STYLES[mode].copy()
        style.update(color=sheet.color(), rasterized=len(x) > MOST_SHAPES)
        if len(x) == 1:
            style |= {"marker": "o", "markersize": 6}
        (line,) = sheet.ax.plot(x, scores, **style)
        below.plot(x, shares, clip_on=False, **style)
        entries.append((line, _entry(mode, scores, shares)))
    below.set(ylim=(0, 1.08), yticks=(0, 0.5, 1), ylabel="Coverage")
    below.yaxis.set_major_formatter(PercentFormatter(1))
    sheet.resize(6.4, 4.4)
    is_filled = own.attrs.get("in_bag") == "fill" and (coverage < 1).any()
    note = "Rows not covered are scored with the default prediction" if is_filled else ""
    sheet.titles("", f"Out-of-bag {metric_name(own)}", note)
    sheet.legend(entries)


def _tree_axis(ax: Axes, result: xr.Dataset) -> Array:
    """Return the trees' places. They count the trees only if none is skipped or out of turn."""
    trees = table(result, "tree", "tree")
    places = np.arange(1, len(trees) + 1)
    ax.xaxis.set_major_locator(
        MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
    )
    if "tree" not in result.coords:
        ax.set_xticks(places, ["All trees"])
    elif np.array_equal(trees + 1, places):
        ax.set_xlabel("Trees")
    else:
        named: dict[float, str] = dict(zip(places.tolist(), map(str, trees), strict=True))
        ax.xaxis.set_major_formatter(lambda place, _: named.get(place, ""))
        ax.set_xlabel("Tree number, in the order selected")
    return places


def _entry(mode: str, scores: Floats, shares: Floats) -> str:
    known = np.isfinite(scores)
    if not known.any():
        return f"{mode.capitalize()}: no value"
    used = np.flatnonzero(known)[slice(None) if mode == "individual" else slice(-1, None)]
    word = {"individual": "mean ", "cumulative": "ends at "}.get(mode, "")
    value, share = digits(scores[used].mean(), 3), percent(shares[used].mean())
    return f"{mode.capitalize()}: {word}{value}, coverage {share}"


def importance(sheet: Sheet, result: xr.Dataset, top: int = 20) -> None:
    """Draw the most important features, the first on top."""
    values = table(result, "importance", "feature")
    shown, ax = np.argsort(-values, kind="stable")[:top], sheet.ax
    lengths = numbers(result, "importance", "feature")[shown]
    ax.barh(range(len(shown)), np.nan_to_num(lengths), height=0.7, color=sheet.color())
    for place in np.flatnonzero(np.isnan(lengths)).tolist():
        words = "undefined" if np.isnan(values[shown[place]]) else "the same in every tree"
        ax.text(0, place, f" {words}", color=GREY, va="center")
    ax.axvline(0, color="k", linewidth=0.8)
    features = table(result, "feature", "feature")[shown]
    sheet.resize(5.2 + sheet.name_rows(features), 1.4 + 0.24 * len(shown))
    some = f"The top {len(shown)} of {len(values):,} features" if len(values) > top else ""
    sheet.titles("Rise in out-of-bag error when permuted (mean / s.d.)", "", some)
