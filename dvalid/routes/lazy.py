"""A fitted model's predictions as a Dask array."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import cloudpickle
import dask.array as da
import numpy as np
import pandas as pd
import sklearn
import xarray as xr
from dask.delayed import Delayed, delayed

from dvalid.arrays import Array, Ints
from dvalid.block import Block
from dvalid.data.dataset import Dataset
from dvalid.data.grids import Grid
from dvalid.engine.attached import Attached
from dvalid.engine.base import perform
from dvalid.engine.start import find_client, start_engine
from dvalid.errors import InputError
from dvalid.results.candidates import labels


@dataclass(frozen=True)
class _Predictor:
    """Makes the tasks that use one model."""

    model: Any
    method: str
    client: Any
    task: Callable[..., Delayed]  # Given (function, *arguments), it puts the model's method first.

    def probe(self, blocks: list[Delayed], grid: Grid | None) -> Array:
        """Predict one row, and return an empty array with the predictions' type and shape."""
        for block in blocks:
            first = self.task(_probe, grid, block).compute(scheduler=self.client or "sync")
            if first is not None:
                # To write objects, xarray would load them all. Text of a fixed width is streamed.
                is_text = first.dtype.kind in "OUT"
                dtype = np.array(list(map(str, self.model.classes_))).dtype if is_text else None
                return np.asarray(first[:0], dtype)
        raise InputError("Every cell of the grid is masked. Pass features that are not all NaN.")


def predict_lazily(model: Any, method: str, dataset: Dataset, client: Any) -> xr.DataArray:
    """Return one chunk of predictions for each block of rows."""
    # Bytes keep the model as it is now, whatever happens to it before the array is computed.
    held = getattr(delayed(cloudpickle.loads)(cloudpickle.dumps(model)), method)
    run = delayed(partial(perform, sklearn.get_config()))
    predictor = _Predictor(model, method, find_client(client), lambda f, *a: run(f, held, *a))
    grid = dataset.axes.grid
    values, dimensions, coordinates = (
        _on_grid(predictor, dataset, grid) if grid else _in_rows(predictor, dataset)
    )
    if values.ndim > len(dimensions):
        dimensions.append("target" if method == "predict" else "label")
        if method != "predict" and values.shape[-1] == len(model.classes_):
            coordinates["label"] = labels(model.classes_)
    name = {"predict": "prediction", "predict_proba": "probability"}.get(method, method)
    return xr.DataArray(values, coordinates, dimensions, name)


def _in_rows(predictor: _Predictor, dataset: Dataset) -> tuple[Any, list[Any], dict[Any, Any]]:
    source, rows = dataset.source, None
    sizes = np.diff(source.bounds).tolist()
    if source.selections:
        with start_engine(predictor.client, progress=False) as engine:
            picked = Attached.of(engine, source.only(())).scan(_rows, _chain)
        sizes, rows = [len(own) for own in picked], np.concatenate(picked)
    features = source.only(("X",))
    blocks = [features.defer(number) for number, size in enumerate(sizes) if size]
    like = predictor.probe(blocks, None)
    parts = [predictor.task(_predict, like.dtype, block) for block in blocks]
    values = _joined(parts, list(filter(None, sizes)), like)
    return values, [dataset.axes.dimension], _coordinates(dataset, rows)


def _on_grid(
    predictor: _Predictor, dataset: Dataset, grid: Grid
) -> tuple[Any, list[Any], dict[Any, Any]]:
    """Cells that are masked, or outside a view, are NaN or empty text."""
    source, bare = dataset.source.only(("X",)), replace(grid, coordinates={})
    blocks = [source.defer(number) for number in range(source.n_blocks)]
    like = predictor.probe(blocks, bare)
    like = like if like.dtype.kind in "Uf" else like.astype(float)
    cells = [range(*ends) for ends in pairwise(source.bounds.tolist())]
    parts = [
        predictor.task(partial(_predict_cells, grid=bare, like=like, cells=own), block)
        for own, block in zip(cells, blocks, strict=True)
    ]
    values = _joined(parts, list(map(len, cells)), like)
    shape = (*grid.sizes.values(), *like.shape[1:])
    return values.reshape(shape), list(grid.sizes), dict(grid.coordinates)


def _joined(parts: list[Delayed], sizes: list[int], like: Array) -> Any:
    shapes = [(size, *like.shape[1:]) for size in sizes]
    return da.concatenate(
        [da.from_delayed(part, own, like.dtype) for part, own in zip(parts, shapes, strict=True)]
    )


def _rows(block: Block) -> list[Ints]:
    return [block.rows]


def _chain(parts: list[list[Ints]]) -> list[Ints]:
    return [rows for part in parts for rows in part]


def _unmasked(grid: Grid | None, block: Block) -> Block:
    return block.take(np.flatnonzero(~grid.masked(block.X))) if grid else block


def _probe(method: Any, grid: Grid | None, block: Block) -> Array | None:
    block = _unmasked(grid, block)
    return _predict(method, None, block.take(np.arange(1))) if len(block) else None


def _predict(method: Any, dtype: Any, block: Block) -> Array:
    return np.asarray(method(block.X.copy()), dtype)


def _predict_cells(method: Any, block: Block, *, grid: Grid, like: Array, cells: range) -> Array:
    gap = "" if like.dtype.kind == "U" else np.nan
    values = np.full((len(cells), *like.shape[1:]), gap, like.dtype)
    if len(block := _unmasked(grid, block)):
        values[block.rows - cells.start] = _predict(method, like.dtype, block)
    return values


def _coordinates(dataset: Dataset, rows: Ints | None) -> dict[str, Any]:
    axes, n_rows = dataset.axes, int(dataset.source.bounds[-1])
    own = {axes.dimension: pd.RangeIndex(n_rows)} | axes.coordinates
    coordinates = {}
    for name, values in own.items():
        values = values.read(0, n_rows) if hasattr(values, "read") else values
        values = values if rows is None else values[rows]
        coordinates[name] = values if isinstance(values, xr.Variable) else (axes.dimension, values)
    return coordinates
