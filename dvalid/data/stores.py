"""Opening, listing and strictly reading zarr stores."""

import os
import re
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

import fsspec.asyn
from zarr.abc.store import Store
from zarr.buffer import default_buffer_prototype
from zarr.storage import FsspecStore, LocalStore, MemoryStore, WrapperStore, ZipStore

from dvalid.errors import DvalidError, InputError, StoreError
from dvalid.fingerprint import fingerprint

T = TypeVar("T")
_STAMPS = ("ETag", "etag", "mtime", "LastModified", "last_modified", "updated", "created")
_SECRETS = re.compile(r"[^/\s]*:[^/\s]*@|\?[^\s'\"]+")  # A URL's password, and its query.

RESTORE = (
    "Restore it or write it again; on a cluster, put the store where every worker sees it at the "
    "same path."
)


def as_store(
    place: Any, storage_options: dict[str, Any] | None = None, *, writing: bool = False
) -> Store:
    """Return the store at a path or URL. Paths become absolute: workers have their own folders."""
    if isinstance(place, ZipStore) and not place.read_only:
        # Sending it to a worker would open it again, which empties the file.
        raise InputError(
            f"{shown(place)} is a zip file that is open for writing. Write to a folder, and read "
            "zip files through ZipStore(path, mode='r')."
        )
    # A writable LocalStore creates its folder as soon as it is read.
    if isinstance(place, LocalStore):
        return type(place)(place.root.absolute(), read_only=place.read_only or not writing)
    if isinstance(place, Store):
        return place
    if not isinstance(place, str | os.PathLike):
        raise InputError(
            f"A {type(place).__name__} is not a store. Pass a path, a URL or a zarr store."
        )
    name = os.fsdecode(place).removeprefix("file://")
    if "://" not in name:
        return LocalStore(Path(name).expanduser().absolute(), read_only=not writing)
    with explained(f"{shown(name)} cannot be opened", "Check the URL and install its driver."):
        return FsspecStore.from_url(name, storage_options)


def shown(place: Any) -> str:
    """Return a store's name without any password or token in it."""
    place = _innermost(place)
    name = place.root if isinstance(place, LocalStore) else getattr(place, "path", place)
    return _SECRETS.sub("", str(name))


@contextmanager
def explained(problem: str, remedy: str) -> Iterator[None]:
    """Turn whatever a driver or a codec raises into a `StoreError`."""
    try:
        yield
    except (DvalidError, MemoryError):
        raise
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        cause = _SECRETS.sub("", f"{type(error).__name__}: {error}")
        # Drivers quote whole URLs, so the original must stay out of the traceback.
        raise StoreError(f"{problem} ({cause}). {remedy}") from None


def wait(function: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> T:
    """Run one of a store's coroutines, even from a notebook whose own loop is running."""
    return fsspec.asyn.sync(fsspec.asyn.get_loop(), function, *arguments)  # type: ignore[no-any-return]


def listing(store: Store, path: str) -> dict[str, Any]:
    """Return each key below a path, with a stamp that changes when it is rewritten."""
    store, prefix = _innermost(store), f"{path}/" if path else ""
    with explained(f"{shown(store)} cannot be listed", "Check the path and the right to list it."):
        if isinstance(store, LocalStore):
            return dict(_list_folder(store.root / path, prefix))
        if isinstance(store, FsspecStore):
            return _list_files(store, prefix)
        return wait(_list_keys, store, prefix)


def _innermost(store: Any) -> Any:
    # Despite its underscore, this attribute is how zarr documents WrapperStore.
    return _innermost(store._store) if isinstance(store, WrapperStore) else store


def _list_folder(folder: Path, prefix: str) -> Iterator[tuple[str, Any]]:
    """Follow links, as reading does. One that leads nowhere is not listed."""
    for entry in list(os.scandir(folder)) if folder.is_dir() else ():
        if entry.is_dir():
            yield from _list_folder(Path(entry), f"{prefix}{entry.name}/")
        elif entry.is_file():
            yield prefix + entry.name, (entry.stat().st_size, entry.stat().st_mtime_ns)


def _list_files(store: FsspecStore, prefix: str) -> dict[str, Any]:
    files = getattr(store.fs, "sync_fs", None) or type(store.fs)(
        *store.fs.storage_args, **store.fs.storage_options | {"asynchronous": False}
    )
    files.invalidate_cache()
    root = f"{store.path.rstrip('/')}/"
    return {
        name.lstrip("/").removeprefix(root.lstrip("/")): (
            info.get("size"),
            next((str(info[stamp]) for stamp in _STAMPS if stamp in info), None),
        )
        for name, info in files.find(root + prefix, detail=True).items()
    }


async def _list_keys(store: Store, prefix: str) -> dict[str, Any]:
    async def stamp(key: str) -> Any:
        if isinstance(store, MemoryStore):
            content = await store.get(key, default_buffer_prototype())
            return fingerprint(content and content.as_numpy_array())
        if isinstance(store, ZipStore) and store.path:
            return store.path.stat().st_size, store.path.stat().st_mtime_ns
        return await store.getsize(key)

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

    def get_ranges(self, *arguments: Any, **options: Any) -> Any:
        """Return parts of a shard through `get`, which a wrapper's own method goes around."""
        return Store.get_ranges(self, *arguments, **options)  # type: ignore[attr-defined, unused-ignore]

    def _found(self, key: str, content: Any) -> Any:
        if content is None and key not in self.accepted:
            raise StoreError(
                f"The chunk {key} of {shown(self)} was there when the store was opened, and "
                f"cannot be found now. {RESTORE}"
            )
        return content
