"""Put a store in its place whole, and replace nothing but a store."""

import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator, KeysView
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from zarr.abc.store import Store
from zarr.storage import LocalStore

from dvalid.data.stores import clear, copy, listing, shown
from dvalid.data.writer import is_taken, writing
from dvalid.errors import StoreError

_ROOTS = ("zarr.json", ".zgroup")
_METADATA = (*_ROOTS, ".zarray", ".zattrs", ".zmetadata", ".DS_Store")
_CHUNK = re.compile(r"(.+?)/(?:c|c?[./]?\d+(?:[./]\d+)*)")


def check_place(store: Store, overwrite: bool) -> bool:
    """Return whether there is a store to replace, refusing all else that is in the way."""
    if store.read_only:
        raise StoreError(f"{shown(store)} is read-only. Pass a store that can be written.")
    if not is_taken(store):
        return False
    keys = listing(store, "").keys()
    strays = [key for key in keys if not _is_zarr(key, keys)]
    if strays or keys.isdisjoint(_ROOTS):
        found = f"holds {min(strays)!r}, which is no part of" if strays else "exists, and is not"
        raise StoreError(
            f"{shown(store)} {found} a zarr store, so it is never replaced. Choose another place."
        )
    if not overwrite:
        raise StoreError(
            f"{shown(store)} already exists. Choose another place, or pass overwrite=True."
        )
    return True


def _is_zarr(key: str, keys: KeysView[str]) -> bool:
    if PurePosixPath(key).name in _METADATA:
        return True
    chunk = _CHUNK.fullmatch(key)
    return bool(chunk and not keys.isdisjoint((f"{chunk[1]}/zarr.json", f"{chunk[1]}/.zarray")))


@contextmanager
def staged(store: Store, overwrite: bool, scratch: Path) -> Iterator[Store]:
    """Yield where to write. Only if that succeeds does it become `store`."""
    is_replaced = check_place(store, overwrite)
    if isinstance(store, LocalStore) and (is_replaced or not store.root.exists()):
        with _beside(store, overwrite) as stage:
            yield stage
    elif is_replaced:
        yield (stage := LocalStore(scratch / "store"))
        _swap(stage, store, scratch.parent)
    else:  # The writer marks it complete last, and clears it on failure.
        yield store


@contextmanager
def _beside(store: LocalStore, overwrite: bool) -> Iterator[Store]:
    """Write beside a folder and rename, so that not even a killed process leaves half a store."""
    place = store.root.resolve()
    new, old = (place.with_name(f".dvalid-{age}-{uuid.uuid4().hex[:8]}") for age in ("new", "old"))
    try:
        yield LocalStore(new)
        check_place(store, overwrite)
        with writing(store):
            if place.exists():
                place.rename(old)
            new.rename(place)
    finally:
        if old.exists() and not place.exists():
            old.rename(place)
        shutil.rmtree(new, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)


def _swap(new: Store, store: Store, folder: Path) -> None:
    """An object store cannot rename, so the old store is kept here until the new one is there."""
    backup = LocalStore(tempfile.mkdtemp(prefix="dvalid-old-", dir=folder))
    is_safe = True
    try:
        _copy(store, backup)
        is_safe = False
        try:
            _copy(new, store)
        except BaseException:
            try:
                _copy(backup, store)
            except StoreError as error:
                raise StoreError(f"{error} The old store is kept in {backup.root}.") from None
            is_safe = True
            raise
        is_safe = True
    finally:
        if is_safe:
            shutil.rmtree(backup.root)


def _copy(source: Store, target: Store) -> None:
    """Make the target a copy, which cannot be opened until it is whole."""
    with writing(target):
        if is_taken(target):
            clear(target)
        for key in sorted(listing(source, ""), key=_ROOTS.__contains__):
            copy(source, target, key)
