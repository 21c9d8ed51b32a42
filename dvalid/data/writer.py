"""Write a dataset to a new zarr store, block by block."""

from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import zarr
from zarr.abc.store import Store
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.storage import LocalStore

from dvalid.arrays import Array
from dvalid.block import LABELS, join
from dvalid.data.labels import TEXT, label_types
from dvalid.data.layouts import FORMAT, describe, flatten, plain, prepared
from dvalid.data.source import Source
from dvalid.data.stores import clear, explained, listing, shown
from dvalid.errors import InputError, StoreError

_CHUNK_BYTES = 2**22
_WRITERS = 4  # Arrays that are compressed and sent while the next rows are read.
_ENTRIES = ("X_indices", "X_data")  # These have one item per sparse entry, not per row.


def write(
    source: Source, store: Store, chunk_rows: int | None, names: list[Any] | None, pos_label: Any
) -> None:
    """Write every chunk, with checksums. The store is marked complete last."""
    usual = min(max(1, _CHUNK_BYTES // source.columns["X"].row_bytes), 2**17)
    with _new_group(store) as group:
        with ThreadPoolExecutor(_WRITERS) as pool:
            features = _write_rows(source, group, min(chunk_rows or usual, source.n_rows), pool)
        with writing(store):
            group.attrs["dvalid"] = {
                "format": FORMAT,
                "complete": True,
                "features": features | {"names": names and [plain(name) for name in names]},
                "labels": [name for name in LABELS if name in source.columns],
                "pos_label": None if pos_label is None else plain(pos_label),
            }


def writing(store: Store) -> Any:
    """Return a context that explains a failure to write."""
    return explained(f"{shown(store)} cannot be written", "Make room, or choose another place.")


def is_taken(store: Store) -> bool:
    """Return whether anything is at a store's place."""
    if not isinstance(store, LocalStore):
        return bool(listing(store, ""))
    with writing(store):
        return store.root.exists() and (store.root.is_file() or any(store.root.iterdir()))


@contextmanager
def _new_group(store: Store) -> Iterator[zarr.Group]:
    """Create a group in an empty place, and leave the place as it was if the writing fails."""
    with writing(store):
        folders = (store.root, *store.root.parents) if isinstance(store, LocalStore) else ()
        made = [folder for folder in folders if not folder.exists()]
        if is_taken(store):
            raise StoreError(
                f"{shown(store)} already exists. Choose another place, or delete it first."
            )
        notes = {"format": FORMAT, "complete": False}
        group = zarr.create_group(store, zarr_format=3, attributes={"dvalid": notes})
    try:
        yield group
    except BaseException:
        with suppress(Exception):  # What stays is marked incomplete; the first error matters more.
            clear(store)
            for folder in made:
                folder.rmdir()
        raise


def _write_rows(
    source: Source, group: zarr.Group, chunk_rows: int, pool: Executor
) -> dict[str, Any]:
    types = label_types(source.only(LABELS).stream())
    arrays: dict[str, _Appender] = {}
    features: dict[str, Any] = {}
    for block in filter(len, source.stream()):
        if not features:
            layout = prepared(features := describe(block.X))
        parts = flatten(block.X, layout, arrays["X_data"].length if "X_data" in arrays else 0)
        parts |= {name: type_.flatten(name, getattr(block, name)) for name, type_ in types.items()}
        with writing(group.store):
            for name, values in parts.items():
                if name not in arrays:
                    attributes = types[name].attributes if name in types else {}
                    array = _create(group, name, values, source.n_rows, chunk_rows, attributes)
                    arrays[name] = _Appender(array, values.dtype, pool)
                arrays[name].append(values)
    with writing(group.store):
        for appender in arrays.values():
            appender.flush(appender.length)
        for appender in arrays.values():
            appender.wait()
    return features


def _create(
    group: zarr.Group, name: str, values: Array, n_rows: int, chunk_rows: int, attributes: Any
) -> Any:
    first, length, step = (
        ("entry", 0, _CHUNK_BYTES // 8) if name in _ENTRIES else ("row", n_rows, chunk_rows)
    )
    second = {"X": "feature", "y": "target"}.get(name, f"{name}_column")
    shuffle: Any = "noshuffle" if values.dtype == TEXT else "shuffle"
    return group.create_array(
        name,
        shape=(length, *values.shape[1:]),
        chunks=(step, *values.shape[1:]),
        dtype=values.dtype,
        compressors=[BloscCodec(cname="lz4", shuffle=shuffle), Crc32cCodec()],
        dimension_names=(first, second)[: values.ndim],
        attributes=attributes,
        config={"write_empty_chunks": True},
    )


class _Appender:
    """Holds rows back until they fill a chunk, so that each chunk is encoded and sent once."""

    def __init__(self, array: Any, dtype: np.dtype[Any], pool: Executor) -> None:
        self.array, self.dtype, self.pool = array, dtype, pool
        self.writing: Future[None] | None = None
        self.length = self.written = 0
        self.waiting: list[Array] = []

    def append(self, values: Array) -> None:
        if values.dtype != self.dtype:
            raise InputError(
                f"{self.array.basename} is {self.dtype} in the first rows and {values.dtype} "
                "later on. Convert it to one type."
            )
        self.waiting.append(values)
        self.length += len(values)
        self.flush(self.length - self.length % self.array.chunks[0])

    def flush(self, stop: int) -> None:
        if stop == self.written:
            return
        self.wait()
        if stop > self.array.shape[0]:
            self.array.resize((stop,))
        ready, rest = np.split(join(self.waiting), [stop - self.written])
        self.writing = self.pool.submit(self.array.__setitem__, slice(self.written, stop), ready)
        self.written, self.waiting = stop, [rest] if len(rest) else []

    def wait(self) -> None:
        if self.writing:
            self.writing.result()
