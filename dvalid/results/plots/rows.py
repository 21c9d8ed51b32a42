"""Plots with one point for each row."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.colors import LogNorm
from scipy import sparse

from dvalid.arrays import Array, Floats, Ints
from dvalid.block import Block, positions_in
from dvalid.data.dataset import Dataset, as_dataset
from dvalid.errors import InputError, one_of
from dvalid.results.candidates import labels
from dvalid.results.plots.reading import (
    NothingToDrawError,
    loaded,
    one_candidate,
    row_blocks,
    table,
    unscored,
)
from dvalid.results.plots.sheet import GREY, MOST_SHAPES, Sheet

MOST_POINTS, MOST_MARKED = 5000, 2000
_BINS, _MOST_BLOCKS = 160, 32
_MARKERS = "os^Dv<>p"


def predictions(
    sheet: Sheet,
    result: xr.Dataset,
    metric: str | None = None,
    candidate: Any = None,
    target: int = 0,
) -> None:
    """Draw held-out predictions against the observed values; if they are many, their density."""
    own, which = one_candidate(result, candidate, metric)
    n_targets, ax = own.sizes.get("target", 1), sheet.ax
    one_of("target", target, *range(n_targets))
    own = own.isel(target=target, missing_dims="ignore")
    n_points, low, high = 0, np.inf, -np.inf
    for pairs in _pairs(own):
        n_points += pairs.shape[1]
        low, high = pairs.min(initial=low), pairs.max(initial=high)
    if not n_points:
        raise unscored(own, "predictions")
    margin = 0.04 * (high - low or abs(high) or 1)
    limits = low - margin, high + margin
    if n_points <= MOST_POINTS:
        size = float(np.clip(600 / np.sqrt(n_points), 6, 24))
        style: dict[str, Any] = {"alpha": 0.65, "linewidths": 0, "color": sheet.color()}
        x, y = np.hstack(list(_pairs(own)))
        ax.scatter(x, y, size, rasterized=n_points > MOST_SHAPES, **style)
    else:
        _density(sheet, own, limits)
    ax.plot(limits, limits, color=GREY, linestyle="--", linewidth=1)
    ax.set(xlim=limits, ylim=limits, aspect="equal")
    sheet.resize(5.2 if n_points <= MOST_POINTS else 6.0, 5.0)
    of = f" (target {target})" if n_targets > 1 else ""
    repeats = f"All {own.sizes['repeat']} repeats" if own.sizes.get("repeat", 1) > 1 else ""
    sheet.titles(f"Observed{of}", f"Predicted{of}", which, repeats)


def _pairs(result: xr.Dataset) -> Iterator[Floats]:
    """Yield (observed, predicted) for the rows that have a prediction."""
    for block in row_blocks(result, "observed", "prediction"):
        observed, made = (
            table(block, name, "repeat", "row") for name in ("observed", "prediction")
        )
        kept = np.isfinite(made)
        yield np.array([observed[kept], made[kept]])


def _density(sheet: Sheet, result: xr.Dataset, limits: tuple[float, float]) -> None:
    counts = np.zeros(_BINS**2)
    for pairs in _pairs(result):
        cells = ((pairs - limits[0]) * (_BINS / (limits[1] - limits[0]))).astype(int)
        x, y = np.minimum(cells, _BINS - 1)
        counts += np.bincount(y * _BINS + x, minlength=len(counts))
    image = sheet.ax.imshow(
        np.ma.masked_equal(counts.reshape(_BINS, _BINS), 0),
        norm=LogNorm(1, max(counts.max(), 10)),
        origin="lower",
        extent=(*limits, *limits),
        interpolation="none",
    )
    sheet.key(image, "Predictions")


def misclassified(
    sheet: Sheet,
    result: xr.Dataset,
    data: Any = None,
    features: Any = None,
    metric: str | None = None,
    candidate: Any = None,
    top: int = 7,
) -> None:
    """Draw the rows on two features by class, and cross out those that were predicted wrongly."""
    if data is None:
        raise InputError("A result does not hold the features. Pass the study's data as data=.")
    own, which = one_candidate(result, candidate, metric)
    repeat = "The first repeat" if own.sizes.get("repeat", 1) > 1 else ""
    own, dataset = own.isel(repeat=0, missing_dims="ignore"), as_dataset(data)
    columns = _columns(dataset, features)
    parts = [part for part in _sample(own, dataset, columns) if len(part)]
    if not parts:
        raise unscored(own, "predictions")
    points, entries = pd.concat(parts), []
    commonest = points["class"].value_counts().index[:top].sort_values()
    style: dict[str, Any] = {"linewidths": 0}
    style["s"] = float(np.clip(500 / np.sqrt(len(points)), 7, 30))
    if len(others := points[~points["class"].isin(commonest)]):
        dots = sheet.ax.scatter(others["x"], others["y"], color="0.8", **style)
        entries.append((dots, "(all others)"))
    for number, label in enumerate(commonest):
        rows, marker = points[points["class"] == label], _MARKERS[number % len(_MARKERS)]
        dots = sheet.ax.scatter(rows["x"], rows["y"], color=sheet.color(), marker=marker, **style)
        entries.insert(number, (dots, label))
    wrong = points[points["is_wrong"]]
    style |= {"s": 2.4 * style["s"], "linewidths": np.sqrt(style["s"]) / 5}
    crosses = sheet.ax.scatter(wrong["x"], wrong["y"], color="k", marker="x", **style)
    entries.append((crosses, f"Misclassified: {len(wrong):,} of {len(points):,}"))
    is_sample = own.sizes.get("row", 1) > MOST_MARKED
    x_name, y_name = ("Row" if c is None else dataset.feature_names[c] for c in columns)
    sheet.titles(x_name, y_name, which, repeat, "A random sample of the rows" if is_sample else "")
    sheet.legend(entries, "beside")


def _columns(dataset: Dataset, features: Any) -> list[int | None]:
    """Return the positions of two numeric features. None stands for the row number."""
    known, X = dataset.feature_names, dataset.source.read(0).X
    types = X.dtypes if isinstance(X, pd.DataFrame) else [X.dtype] * len(known)
    numeric = [column for column, kind in enumerate(types) if kind.kind in "biuf"]
    if not numeric:
        raise NothingToDrawError("The data has no numeric feature to draw. Pass kind='confusion'.")
    if features is None:
        return [None, *numeric[:2]][-2:]
    asked = features if isinstance(features, list | tuple) and len(features) == 2 else [None]
    columns = [known.index(name) if name in known else name for name in asked]
    if not all(isinstance(column, int | np.integer) and column in numeric for column in columns):
        raise InputError(
            f"features={features!r} cannot be drawn. Pass the names or the positions of two "
            f"numeric features, such as those in {[known[column] for column in numeric[:10]]}."
        )
    return columns


def _sample(result: xr.Dataset, dataset: Dataset, columns: list[int | None]) -> Iterator[Any]:
    """Yield tables of the rows drawn. Of large data, only some evenly spaced blocks are read."""
    source, rows = dataset.source, table(result, "row", "row")
    if rows.max() >= source.bounds[-1]:
        raise _other_data(f"it has no row {rows.max()}")
    chosen = np.arange(len(rows)) if len(rows) <= MOST_MARKED else _drawn(rows, source.bounds)
    own = result[["observed", "prediction", "tested"]].isel(row=chosen, missing_dims="ignore")
    own = loaded(own)
    observed, made, tested = (table(own, n, "row") for n in ("observed", "prediction", "tested"))
    # Another candidate may have been tested on rows where this one failed.
    is_made, rows = tested & pd.notna(made) & (made != ""), rows[chosen]
    homes = np.searchsorted(source.bounds, rows, "right") - 1
    for number in np.unique(homes[is_made]).tolist():
        kept = np.flatnonzero(is_made & (homes == number))
        block = _matched(source.read(number).labelled(), rows[kept], observed[kept])
        x, y = (_feature(block, column) for column in columns)
        is_wrong = made[kept] != observed[kept]
        yield pd.DataFrame({"x": x, "y": y, "class": observed[kept], "is_wrong": is_wrong})


def _drawn(rows: Ints, bounds: Ints) -> Ints:
    """Return the positions of a seeded sample of rows, from a bounded number of blocks."""
    random = np.random.default_rng(0)
    chosen = np.sort(random.choice(len(rows), min(len(rows), 2**19), replace=False))
    homes = np.searchsorted(bounds, rows[chosen], "right")
    blocks = np.unique(homes)
    chosen = chosen[np.isin(homes, blocks[:: -(-len(blocks) // _MOST_BLOCKS)])]
    return np.sort(random.permutation(chosen)[:MOST_MARKED])


def _matched(block: Block, rows: Ints, observed: Array) -> Block:
    places = positions_in(block.rows, rows) if len(block) else np.full(len(rows), -1)
    if (places < 0).any():
        raise _other_data(f"it has no labelled row {rows[places < 0][0]}")
    block = block.take(places)
    if (differs := labels(block.y) != observed).any():
        raise _other_data(f"row {rows[differs][0]} has another class")
    return block


def _other_data(reason: str) -> InputError:
    return InputError(f"data= is not the result's: {reason}. Pass the data that the study ran on.")


def _feature(block: Block, column: int | None) -> Array:
    if column is None:
        return block.rows
    if sparse.issparse(block.X):
        return np.ravel(block.X[:, [column]].toarray())
    return np.asarray(pd.DataFrame(block.X).iloc[:, column].to_numpy(float, na_value=np.nan))
