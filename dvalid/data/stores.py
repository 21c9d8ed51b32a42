"""Opening, listing and strictly reading zarr stores."""

import os
import re
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, Self, TypeVar

import fsspec.asyn
import numpy as np
from zarr.abc.store import Store
from zarr.buffer import default_buffer_prototype
from zarr.storage import FsspecStore, LocalStore, MemoryStore, WrapperStore, ZipStore

from dvalid.errors import InputError, StoreError
from dvalid.fingerprint import fingerprint

T = TypeVar("T")
_STAMPS = ("size", "mtime", "ETag", "etag", "LastModified", "last_modified", "updated", "created")


def as_store(place: Any, storage_options: dict[str, Any] | None = None) -> Store:
    """Return the store at a path or URL. Paths become absolute, as workers have their own folders."""
    if isinstance(place, LocalStore):
        return type(place)(place.root.absolute(), read_only=place.read_only)
    if isinstance(place, Store):
        return place
    if not isinstance(place, str | os.PathLike):
        raise InputError(
            f"A {type(place).__name__} is not a store. Pass a path, a URL or a zarr store."
        )
    if "://" not in str(place):
        return LocalStore(Path(place).expanduser().absolute())
    try:
        return FsspecStore.from_url(str(place), storage_options)
    except (ImportError, ValueError) as error:
        raise StoreError(
            f"{shown(place)} cannot be opened: {error}. Check the URL and its driver."
        ) from None


def shown(place: Any) -> str:
    """Return a store's name without any password or token in it."""
    name = str(place.root if isinstance(place, LocalStore) else getattr(place, "path", place))
    return re.sub(r"(?<=://)[^/@]*@|\?.*", "", name) if "://" in name else name


def listing(store: Store, prefix: str) -> dict[str, Any]:
    """Return each key below a prefix, with a stamp that changes when it is rewritten."""
    while isinstance(store, WrapperStore):
        store = store._store
    if isinstance(store, LocalStore):
        return _list_files(fsspec.filesystem("file"), store.root.absolute().as_posix(), prefix)
    if isinstance(store, FsspecStore):
        options = store.fs.storage_options | {"asynchronous": False}
        files = getattr(store.fs, "sync_fs", None) or type(store.fs)(
            *store.fs.storage_args, **options
        )
        return _list_files(files, store.path, prefix)
    return wait(_list_keys, store, f"{prefix}/" if prefix else "")


def wait(function: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> T:
    """Run one of a store's coroutines, even from a notebook whose own loop is running."""
    return fsspec.asyn.sync(fsspec.asyn.get_loop(), function, *arguments)  # type: ignore[no-any-return]


def _list_files(files: Any, root: str, prefix: str) -> dict[str, Any]:
    files.invalidate_cache()
    folder = f"{root.rstrip('/')}/{prefix}".rstrip("/")
    found = files.find(f"{folder}/", detail=True)
    # A local file's "created" is its last change of status, which copying a link also moves.
    return {
        f"{prefix}{name[name.index(folder) + len(folder) :]}".lstrip("/"): [
            info[stamp] for stamp in _STAMPS if stamp in info
        ][:2]
        for name, info in found.items()
    }


async def _list_keys(store: Store, prefix: str) -> dict[str, Any]:
    async def stamp(key: str) -> Any:
        if isinstance(store, MemoryStore):
            content = await store.get(key, default_buffer_prototype())
            return fingerprint(np.asarray(content.as_numpy_array() if content else []))
        return (
            store.path.stat().st_mtime_ns
            if isinstance(store, ZipStore)
            else await store.getsize(key)
        )

    return {key: await stamp(key) async for key in store.list_prefix(prefix)}


class StrictStore(WrapperStore[Store]):
    """Refuses to let a missing chunk pass for fill values, as zarr itself would."""

    def __init__(self, store: Store, accepted: frozenset[str] = frozenset()) -> None:
        super().__init__(store)
        self.accepted = accepted

    def _with_store(self, store: Store) -> Self:
        return type(self)(store, self.accepted)

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        """Return a chunk."""
        return self._found(key, await super().get(key, prototype, byte_range))

    def get_sync(self, key: str, **options: Any) -> Any:
        """Return a chunk. Newer versions of zarr read local files this way."""
        return self._found(key, super().get_sync(key, **options))  # type: ignore[misc, unused-ignore]

    def _found(self, key: str, content: Any) -> Any:
        if content is None and key not in self.accepted:
            raise StoreError(
                f"The chunk {key} of {shown(self._store)} was there when the store was opened, and "
                "cannot be found now. Restore it; on a cluster, put the store where every worker "
                "sees it at the same path."
            )
        return content
