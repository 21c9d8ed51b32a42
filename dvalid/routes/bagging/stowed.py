"""A tree on a worker's disk, on its way to or from a checkpoint."""

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

from dvalid.disk import Box
from dvalid.engine.scratch import Scratch
from dvalid.trees.pieces import Piece


@dataclass(frozen=True)
class Stowed:
    """The name of its pages in one worker's locker. Its methods run on that worker."""

    scratch: Scratch
    name: str
    place: str
    n_pages: int = 0

    @classmethod
    def of(cls, scratch: Scratch, pieces: Iterable[Piece], page_bytes: int) -> Self:
        """Write the pieces of a tree as they are grown."""
        locker, name, n_pages, filled = scratch.open(), uuid.uuid4().hex, 0, 0
        for piece in pieces:
            if not n_pages or filled + piece.tree.nbytes > page_bytes:
                box = locker.held[name, n_pages] = Box(locker.folder)
                n_pages, filled = n_pages + 1, 0
            box.add(piece)
            filled += piece.tree.nbytes
        return cls(scratch, name, locker.place, n_pages)

    def extended(self, page: list[Piece]) -> Self:
        """Return the tree with one more page."""
        locker = self.scratch.open()
        box = locker.held[self.name, self.n_pages] = Box(locker.folder)
        for piece in page:
            box.add(piece)
        return replace(self, n_pages=self.n_pages + 1)

    def page(self, number: int) -> list[Piece]:
        """Return a page, and leave it in place."""
        locker = self.scratch.open()
        box = locker.held[self.name, number] = locker.take((self.name, number))
        return list(box)

    def pieces(self) -> Iterator[Piece]:
        """Yield the pieces, removing their files."""
        for number in range(self.n_pages):
            yield from self.scratch.open().take((self.name, number))
