"""A store that gives the chunks that were listed at opening, or an error."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import starmap
from typing import Any, Self

import numpy as np
import xxhash
from zarr.abc.store import Store
from zarr.storage import FsspecStore, WrapperStore

from dvalid.arrays import Array
from dvalid.data.stores import RESTORE, Stamp, as_store, innermost, shown, stamp
from dvalid.errors import StoreError

_METADATA = ("zarr.json", ".zarray", ".zattrs")


@dataclass(frozen=True, eq=False)
class Inventory:
    """What a listing found, in eight bytes a chunk, since every worker gets a copy."""

    accepted: frozenset[str]  # Chunks that were absent, and mean the fill value.
    marks: Array | None  # Of each key with its stamp, sorted. None if the store has no stamps.
    witness: str  # A key that was present.

    @classmethod
    def of(cls, store: Store, present: Mapping[str, Stamp], accepted: frozenset[str]) -> Self:
        """Record a listing."""
        witness = min(present, key=lambda key: (key.endswith(_METADATA), key))
        # Some drivers describe a file in one way when asked for it, and in another when listing.
        if stamp(store, witness) != present[witness]:
            return cls(accepted, None, witness)
        marks = np.fromiter(starmap(_mark, present.items()), np.uint64, len(present))
        return cls(accepted, np.sort(marks), witness)

    def has(self, key: str, found: Stamp) -> bool:
        """Whether a key was listed with this stamp."""
        assert self.marks is not None
        mark = np.uint64(_mark(key, found))
        return bool(self.marks[self.marks.searchsorted(mark) % len(self.marks)] == mark)


def _mark(key: str, found: Stamp) -> int:
    return xxhash.xxh3_64_intdigest(f"{key} {found.version}".encode())


class StrictStore(WrapperStore[Store]):
    """Refuses a missing chunk, which zarr would read as fill values, and one that was replaced."""

    def __init__(self, store: Store, inventory: Inventory) -> None:
        super().__init__(as_store(store))
        self.inventory = inventory
        self._is_far = isinstance(innermost(store), FsspecStore) and inventory.marks is not None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._store, self.inventory)  # So a worker notes the secrets too.

    def _with_store(self, store: Store) -> Self:
        return type(self)(store, self.inventory)

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        """Return a chunk."""
        reading = super().get(key, prototype, byte_range)
        if not self._is_far:
            return self._checked(key, await reading, self._stamp(key))
        # Side by side, the second request costs no time.
        return self._checked(
            key, *await asyncio.gather(reading, asyncio.to_thread(self._stamp, key))
        )

    def get_sync(self, key: str, **options: Any) -> Any:
        """Return a chunk. Newer versions of zarr read local files this way."""
        content = super().get_sync(key, **options)  # type: ignore[misc, unused-ignore]
        return self._checked(key, content, self._stamp(key))

    def get_ranges(self, *arguments: Any, **options: Any) -> Any:
        """Return parts of a shard through `get`, which a wrapper's own method goes around."""
        return Store.get_ranges(self, *arguments, **options)  # type: ignore[attr-defined, unused-ignore]

    def probe(self) -> None:
        """Check, without reading a chunk, that this process sees the store that was listed."""
        if self.inventory.marks is not None:
            found = self._stamp(self.inventory.witness)
            self._checked(self.inventory.witness, found, found)

    def _stamp(self, key: str) -> Stamp | None:
        return None if self.inventory.marks is None else stamp(self, key)

    def _checked(self, key: str, content: Any, found: Stamp | None) -> Any:
        is_lost = content is None or (found is None and self.inventory.marks is not None)
        if is_lost and key not in self.inventory.accepted:
            raise StoreError(
                f"The chunk {key} of {shown(self)} was there when the store was opened, and "
                f"cannot be found now. {RESTORE}"
            )
        if found is not None and not self.inventory.has(key, found):
            raise StoreError(
                f"{shown(self)} has changed since it was opened, or a worker sees a different "
                f"store there: the chunk {key} is not the one that was listed. Open the dataset "
                "again. On a cluster, every worker must see the same store at that path, or a "
                "copy that keeps the files' times, as `rsync -a` makes."
            )
        return content
