"""The score against one parameter."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.ticker import MaxNLocator

from dvalid.arrays import Array, Ints
from dvalid.errors import one_of
from dvalid.results.choice import deciding
from dvalid.results.plots.reading import (
    NothingToDrawError,
    names,
    numbers,
    ranking,
    scored_rows,
    table,
    varying,
)
from dvalid.results.plots.scores import TRAINING, axis_name, curve, is_geometric, with_interval
from dvalid.results.plots.sheet import Sheet

_MOST_LINES, _MOST_NAMES = 8, 20


def parameter(
    sheet: Sheet, result: xr.Dataset, metric: str | None = None, param: str | None = None
) -> None:
    """Draw one line for each setting of the other parameters, or if they are many, the best."""
    # Picking a line's candidates would copy their predictions.
    result = deciding(result, metric).drop_dims(["row", "actual"], errors="ignore")
    param = _most_varied(result) if param is None else param
    one_of("param", param, *varying(result))
    order = ranking(result, metric)
    x, ticks = _places(table(result, f"param_{param}", "candidate"), order)
    shown = order[np.isfinite(x[order])]
    if not len(shown):
        raise NothingToDrawError(f"param={param!r} has no finite value. Pass kind='candidates'.")
    lines, note = _lines(result, param, x, shown)
    for number, positions in enumerate(lines if ticks else ()):
        x[positions] += 0.07 * (number - (len(lines) - 1) / 2)
    entries = _draw(sheet, result, x, lines, names(result, [p[0] for p in lines], param), ticks)
    score = numbers(result, "score", "candidate")
    if np.isfinite(score[best := shown[0]]):
        (ring,) = sheet.ax.plot(x[best], score[best], "o", color="k", markersize=10, mfc="none")
        entries.append((ring, f"Best: {names(result, [best])[0]}"))
    _scale(sheet, x[shown], ticks)
    n_absent = len(order) - np.isfinite(score[shown]).sum()
    absent = (
        f"{n_absent:,} of {len(order):,} candidates are not shown, for lack of a score or a value"
        if n_absent
        else ""
    )
    sheet.titles(param, axis_name(result), note, absent)
    sheet.legend(entries, "beside" if len(lines) > 3 else "best")


def _most_varied(result: xr.Dataset) -> str:
    def variety(name: str) -> tuple[bool, int]:
        values = table(result, f"param_{name}", "candidate")
        return values.dtype.kind in "iuf", len(pd.unique(values))

    return max(varying(result), key=variety)


def _places(values: Array, order: Ints) -> tuple[Array, list[str]]:
    """Return each candidate's x, or NaN; and for text, the best values' names in grid order."""
    if values.dtype.kind in "iuf":
        return values.astype(float), []
    kept = [value for value in pd.unique(values[order]) if value][:_MOST_NAMES]
    ticks = [value for value in pd.unique(values) if value in kept]
    places = pd.Index(ticks).get_indexer(values)
    return np.where(places < 0, np.nan, places), ticks


def _lines(result: xr.Dataset, param: str, x: Array, ranked: Ints) -> tuple[list[Ints], str]:
    """Return each line's candidates from left to right, and a note if some were merged."""
    others = ["model", *(f"param_{name}" for name in varying(result) if name != param)]
    settings = pd.DataFrame({name: table(result, name, "candidate")[ranked] for name in others})
    groups = settings.groupby(others, dropna=False, sort=False).ngroup().to_numpy()
    note = ""
    if groups.max() >= _MOST_LINES:
        groups, note = np.zeros_like(groups), "At each value, the best of the other settings"
    members = sorted((ranked[groups == group] for group in range(groups.max() + 1)), key=np.min)
    return [own[np.unique(x[own], return_index=True)[1]] for own in members], note


def _draw(
    sheet: Sheet,
    result: xr.Dataset,
    x: Array,
    lines: list[Ints],
    labels: list[str],
    ticks: list[str],
) -> list[tuple[Any, str]]:
    """Named values have no order, so they get bars side by side, and no line."""
    entries = []
    for positions, label in zip(lines, labels, strict=True):
        own, at, color = result.isel(candidate=positions), x[positions], sheet.color()
        joined = {"linestyle": ""} if ticks else {}
        if ticks:
            low, high = (numbers(own, name, "candidate") for name in ("ci_low", "ci_high"))
            sheet.ax.vlines(at, low, high, color=color)
            line = curve(sheet, at, numbers(own, "score", "candidate"), color, **joined)
        else:
            line = with_interval(sheet, at, own, "candidate", color)
        entries.append((line, label if len(lines) > 1 else scored_rows(own)))
        if "train_score" in own and len(lines) == 1:
            train = numbers(own, "train_score", "candidate")
            entries.append(
                (curve(sheet, at, train, sheet.color(), **TRAINING | joined), "Training")
            )
    return entries


def _scale(sheet: Sheet, x: Array, ticks: list[str]) -> None:
    if ticks:
        sheet.resize(6.4, 3.8 + sheet.name_columns(ticks))
        sheet.ax.set_xlim(-0.5, len(ticks) - 0.5)
    elif is_geometric(x):
        sheet.ax.set_xscale("log")
    elif x.min() == 0 and is_geometric(x[x > 0]):
        sheet.ax.set_xscale("symlog", linthresh=x[x > 0].min())
        sheet.ax.set_xlim(-0.2 * x[x > 0].min(), 1.5 * x.max())
    elif (x == x.round()).all():
        sheet.ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
