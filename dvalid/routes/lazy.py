"""A fitted model's predictions as a Dask array."""

from functools import partial
from typing import Any

import cloudpickle
import dask.array as da
import numpy as np
import pandas as pd
import sklearn
import xarray as xr
from dask.delayed import delayed

from dvalid.arrays import Array, Ints
from dvalid.block import Block
from dvalid.data.dataset import Dataset
from dvalid.engine.attached import Attached
from dvalid.engine.base import perform
from dvalid.engine.start import find_client, start_engine
from dvalid.results.candidates import labels


def predict_lazily(model: Any, method: str, dataset: Dataset, client: Any) -> xr.DataArray:
    """Return one chunk of predictions for each block of rows."""
    source, rows, client = dataset.source, None, find_client(client)
    sizes = np.diff(source.bounds).tolist()
    if source.selections:
        with start_engine(client, progress=False) as engine:
            picked = Attached.of(engine, source.only(())).scan(_rows, _chain)
        sizes, rows = [len(own) for own in picked], np.concatenate(picked)
    # Bytes keep the model as it is now, whatever happens to it before the array is computed.
    held, features = delayed(cloudpickle.loads)(cloudpickle.dumps(model)), source.only(("X",))
    blocks = [(features.defer(number), size) for number, size in enumerate(sizes) if size]
    task = delayed(partial(perform, sklearn.get_config()))
    first = task(_probe, held, method, blocks[0][0]).compute(scheduler=client or "sync")
    # To write objects, xarray would load them all. Text of a fixed width is streamed.
    is_text = first.dtype.kind in "OUT"
    dtype = np.array(list(map(str, model.classes_))).dtype if is_text else first.dtype
    chunks = [
        da.from_delayed(task(_predict, held, method, dtype, block), (size, *first.shape[1:]), dtype)
        for block, size in blocks
    ]
    second = "target" if method == "predict" else "label"
    dimensions = (dataset.axes.dimension, second)[: first.ndim]
    coordinates = _coordinates(dataset, rows)
    if "label" in dimensions and first.shape[1] == len(model.classes_):
        coordinates["label"] = labels(model.classes_)
    name = {"predict": "prediction", "predict_proba": "probability"}.get(method, method)
    return xr.DataArray(da.concatenate(chunks), coordinates, dimensions, name)


def _rows(block: Block) -> list[Ints]:
    return [block.rows]


def _chain(parts: list[list[Ints]]) -> list[Ints]:
    return [rows for part in parts for rows in part]


def _probe(model: Any, method: str, block: Block) -> Array:
    return _predict(model, method, None, block.take(np.arange(1)))


def _predict(model: Any, method: str, dtype: Any, block: Block) -> Array:
    return np.asarray(getattr(model, method)(block.X.copy()), dtype)


def _coordinates(dataset: Dataset, rows: Ints | None) -> dict[str, Any]:
    axes, n_rows = dataset.axes, int(dataset.source.bounds[-1])
    own = {axes.dimension: pd.RangeIndex(n_rows)} | axes.coordinates
    coordinates = {}
    for name, values in own.items():
        values = values.read(0, n_rows) if hasattr(values, "read") else values
        values = values if rows is None else values[rows]
        coordinates[name] = values if isinstance(values, xr.Variable) else (axes.dimension, values)
    return coordinates
