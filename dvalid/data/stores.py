"""Opening and listing zarr stores."""

import os
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import fsspec.asyn
from zarr.abc.store import Store
from zarr.buffer import default_buffer_prototype
from zarr.storage import FsspecStore, LocalStore, MemoryStore, WrapperStore, ZipStore

from dvalid.data.secrets import bare, remember, scrubbed
from dvalid.errors import DvalidError, InputError, StoreError
from dvalid.fingerprint import fingerprint

# Not "created", which stays as it is when a file is overwritten.
_STAMPS = ("ETag", "etag", "mtime", "LastModified", "last_modified", "updated")
_EXTRAS = {
    "s3": "s3",
    "s3a": "s3",
    "gs": "gcs",
    "gcs": "gcs",
    "az": "azure",
    "abfs": "azure",
    "abfss": "azure",
}

RESTORE = (
    "Restore it or write it again; on a cluster, put the store where every worker sees it at the "
    "same path."
)


class Stamp(NamedTuple):
    """What a listing says of a key."""

    version: Any  # Its size with its time or ETag, which a faithful copy shares.
    touched: int = 0  # When a file last changed in any way. Unlike its time, no tool can set this.
    is_dated: bool = True  # If not, there is only a size, which other content may have too.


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
        if isinstance(inner := innermost(place), FsspecStore):
            remember_of(inner.fs, inner.path)
        return place
    if not isinstance(place, str | os.PathLike):
        raise InputError(
            f"A {type(place).__name__} is not a store. Pass a path, a URL or a zarr store."
        )
    name = os.fsdecode(place).removeprefix("file://")
    if "://" not in name:
        return LocalStore(Path(name).expanduser().absolute(), read_only=not writing)
    with driver(name, storage_options):
        return FsspecStore.from_url(name, storage_options)


def remember_of(files: Any, path: str) -> None:
    """Note the secrets of a file system that a user has set up."""
    remember(f"://{path}", getattr(files, "sync_fs", files).storage_options)


@contextmanager
def driver(url: str, storage_options: dict[str, Any] | None) -> Iterator[None]:
    """Explain a failure to set up a URL's fsspec driver, and note the secrets that it is given."""
    remember(url, storage_options)
    problem = f"{shown(url)} cannot be opened"
    with explained(problem, "Check the URL and storage_options, and install its driver."):
        try:
            yield
        except ImportError:
            protocols = (part.partition("://")[0] for part in url.split("::"))
            if not (extra := next(filter(None, map(_EXTRAS.get, protocols)), None)):
                raise
            raise StoreError(
                f"{problem}: its driver is not installed. It comes with dvalid[{extra}]: run "
                f"pip install '.[{extra}]' in dvalid's checkout, here and on every worker."
            ) from None


def shown(place: Any) -> str:
    """Return a store's name without any password or token in it."""
    place = innermost(place)
    if isinstance(place, LocalStore):
        return str(place.root)
    if isinstance(place, FsspecStore):
        return bare(getattr(place.fs, "sync_fs", place.fs).unstrip_protocol(place.path))
    return bare(str(getattr(place, "path", place)))


@contextmanager
def explained(problem: str, remedy: str) -> Iterator[None]:
    """Turn whatever a driver or a codec raises into a `StoreError`."""
    try:
        yield
    except DvalidError, MemoryError:
        raise
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        cause = scrubbed(f"{type(error).__name__}: {error}")
        # Drivers quote whole URLs, so the original must stay out of the traceback.
        raise StoreError(f"{problem} ({cause}). {remedy}") from None


def wait[T](function: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> T:
    """Run one of a store's coroutines, even from a notebook whose own loop is running."""
    return fsspec.asyn.sync(fsspec.asyn.get_loop(), function, *arguments)  # type: ignore[no-any-return]


def listing(store: Store, path: str) -> dict[str, Stamp]:
    """Return each key below a path, with a stamp that changes when it is rewritten."""
    store, prefix = innermost(store), f"{path}/" if path else ""
    with explained(f"{shown(store)} cannot be listed", "Check the path and the right to list it."):
        if isinstance(store, LocalStore):
            return dict(_list_folder(store.root / path, prefix))
        if isinstance(store, FsspecStore):
            return _list_files(store, prefix)
        return wait(_list_keys, store, prefix)


def stamp(store: Store, key: str) -> Stamp | None:
    """Return a key's stamp in a folder or an object store; None elsewhere, or if it is absent."""
    store = innermost(store)
    with suppress(FileNotFoundError, NotADirectoryError):
        if isinstance(store, LocalStore):
            return _folder_stamp((store.root / key).stat())
        if isinstance(store, FsspecStore) and not hasattr(store.fs, "sync_fs"):
            return _file_stamp(_files(store).info(_address(store, key)))
    return None


def clear(store: Store) -> None:
    """Delete all that a store holds."""
    if isinstance(inner := innermost(store), FsspecStore):
        # Its own connections belong to zarr's event loop, and cannot be used from another.
        _files(inner).rm(inner.path, recursive=True)
    else:
        wait(store.clear)


def copy(source: Store, target: Store, key: str) -> None:
    """Copy what one store holds under a key to another."""
    prototype = default_buffer_prototype()
    if isinstance(inner := innermost(source), FsspecStore):
        content = _files(inner).cat_file(_address(inner, key))
    else:
        content = wait(source.get, key, prototype)
        assert content is not None
        content = content.to_bytes()
    if isinstance(inner := innermost(target), FsspecStore):
        _files(inner).pipe_file(_address(inner, key), content)
    else:
        wait(target.set, key, prototype.buffer.from_bytes(content))


def _address(store: FsspecStore, key: str) -> str:
    return f"{store.path.rstrip('/')}/{key}"


def innermost(store: Any) -> Any:
    """Return the store within any wrappers."""
    # Despite its underscore, this attribute is how zarr documents WrapperStore.
    return innermost(store._store) if isinstance(store, WrapperStore) else store


def _list_folder(folder: Path, prefix: str) -> Iterator[tuple[str, Any]]:
    """Follow links, as reading does. One that leads nowhere is not listed."""
    for entry in list(os.scandir(folder)) if folder.is_dir() else ():
        if entry.is_dir():
            yield from _list_folder(Path(entry), f"{prefix}{entry.name}/")
        elif entry.is_file():
            yield prefix + entry.name, _folder_stamp(entry.stat())


def _folder_stamp(status: os.stat_result) -> Stamp:
    return Stamp((status.st_size, status.st_mtime_ns), status.st_ctime_ns)


def _file_stamp(info: dict[str, Any]) -> Stamp:
    # Azure quotes an ETag in some answers and not in others.
    version = next((str(info[name]).strip('"') for name in _STAMPS if name in info), None)
    return Stamp((info.get("size"), version), is_dated=version is not None)


def _files(store: FsspecStore) -> Any:
    """Return a store's file system, for blocking calls, with no memory of earlier listings."""
    files = getattr(store.fs, "sync_fs", None) or type(store.fs)(
        *store.fs.storage_args, **store.fs.storage_options | {"asynchronous": False}
    )
    files.invalidate_cache()
    return files


def _list_files(store: FsspecStore, prefix: str) -> dict[str, Any]:
    root = _address(store, "")
    return {
        name.lstrip("/").removeprefix(root.lstrip("/")): _file_stamp(info)
        for name, info in _files(store).find(root + prefix, detail=True).items()
    }


async def _list_keys(store: Store, prefix: str) -> dict[str, Any]:
    async def own_stamp(key: str) -> Any:
        if isinstance(store, MemoryStore):
            content = await store.get(key, default_buffer_prototype())
            return Stamp(fingerprint(content and content.as_numpy_array()))
        if isinstance(store, ZipStore) and store.path:
            return _folder_stamp(store.path.stat())
        return Stamp(await store.getsize(key), is_dated=False)

    return {key: await own_stamp(key) async for key in store.list_prefix(prefix)}
