"""Write a dataset to a new zarr store, block by block."""

from typing import Any

import numpy as np
import pandas as pd
import zarr
from pandas.api.types import infer_dtype
from zarr.abc.store import Store
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.storage import LocalStore

from dvalid.arrays import Array
from dvalid.block import LABELS, narrowed
from dvalid.data.layouts import FORMAT, describe, flatten, plain
from dvalid.data.source import Source
from dvalid.data.stores import listing, shown, wait
from dvalid.errors import InputError, StoreError

_CHUNK_BYTES = 2**22
_ENTRIES = ("X_indices", "X_data")  # These have one item per sparse entry, not per row.


def write(
    source: Source, store: Store, chunk_rows: int | None, names: list[Any] | None, pos_label: Any
) -> None:
    """Write every chunk, with checksums. The store is marked complete last."""
    if listing(store, "") or (isinstance(store, LocalStore) and store.root.is_file()):
        raise StoreError(
            f"{shown(store)} already exists. Choose another place, or delete it first."
        )
    if chunk_rows is None:
        chunk_rows = min(
            max(1, _CHUNK_BYTES // source.columns["X"].row_bytes), source.n_rows, 2**17
        )
    try:
        group = zarr.create_group(
            store, attributes={"dvalid": {"format": FORMAT, "complete": False}}
        )
    except (OSError, ValueError) as error:
        raise StoreError(
            f"{shown(store)} cannot be written: {error}. Choose another place."
        ) from error
    try:
        features = _write_rows(source, group, chunk_rows)
        group.attrs["dvalid"] = {
            "format": FORMAT,
            "complete": True,
            "features": features | {"names": names and [plain(name) for name in names]},
            "pos_label": None if pos_label is None else plain(pos_label),
        }
    except BaseException:
        wait(store.clear)
        raise


def _write_rows(source: Source, group: zarr.Group, chunk_rows: int) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    features: dict[str, Any] = {}
    for block in filter(len, source.stream()):
        features = features or describe(block.X)
        parts = flatten(block.X, features, arrays["X_data"].shape[0] if "X_data" in arrays else 0)
        parts |= {
            name: _storable(getattr(block, name)) for name in LABELS if name in source.columns
        }
        for name, values in parts.items():
            values = _as_text(name, values) if values.dtype.kind in "OU" else values
            if name not in arrays:
                arrays[name] = _create(group, name, values, chunk_rows)
            _append(arrays[name], values)
    return features


def _storable(labels: Array) -> Array:
    """Return labels as numbers with NaN, or as text with "", for the missing ones."""
    labels = narrowed(labels)
    if labels.dtype != object:
        return labels
    missing = pd.isna(labels)
    present = narrowed(labels[~missing])
    if present.dtype.kind in "biuf" and (np.abs(present) < 2**53).all():
        return np.where(missing, np.nan, labels).astype(float)
    return np.where(missing, "", labels.astype(str))


def _as_text(name: str, values: Array) -> Array:
    if infer_dtype(values.ravel(), skipna=False) != "string":
        raise InputError(f"{name} holds objects that are not text. Pass numbers, or a DataFrame.")
    return values.astype(np.dtypes.StringDType())


def _create(group: zarr.Group, name: str, values: Array, chunk_rows: int) -> Any:
    second = {"X": "feature", "y": "target"}.get(name, f"{name}_column")
    return group.create_array(
        name,
        shape=(0, *values.shape[1:]),
        chunks=(_CHUNK_BYTES // 8 if name in _ENTRIES else chunk_rows, *values.shape[1:]),
        dtype=values.dtype,
        compressors=[BloscCodec(cname="lz4", shuffle="shuffle"), Crc32cCodec()],
        dimension_names=("entry" if name in _ENTRIES else "row", second)[: values.ndim],
        config={"write_empty_chunks": True},
    )


def _append(array: Any, values: Array) -> None:
    if values.dtype != array.dtype:
        raise InputError(
            f"{array.basename} is {array.dtype} in the first rows and {values.dtype} from row "
            f"{array.shape[0]} on. Convert it to one type."
        )
    array.append(values)
