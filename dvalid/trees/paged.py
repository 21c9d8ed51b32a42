"""A tree that is too large for memory, and votes a page at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from dvalid.disk import Box, Columns, Pile, deal
from dvalid.trees.pieces import Piece, Workshop, graft
from dvalid.trees.tree import Tree


class PagedTree:
    """The top splits stay in memory. Neighbouring subtrees share a page on disk."""

    def __init__(self, pieces: Iterable[Piece], workshop: Workshop) -> None:
        self._workshop = workshop
        self._outline: list[Piece] = []  # Each subtree is one leaf, whose value is its page.
        self._pages: list[Box] = []
        self.features: set[int] = set()
        filled = np.inf
        for position, piece in enumerate(pieces):
            self.features |= piece.tree.features
            if not piece.is_split:
                if filled + piece.tree.nbytes > workshop.page_bytes:
                    self._pages.append(Box(workshop.folder))
                    filled = 0
                self._pages[-1].add((position, piece))
                filled += piece.tree.nbytes
                page = np.array([len(self._pages) - 1.0])
                piece = replace(piece, tree=Tree.constant(page, piece.tree.gains))
            self._outline.append(piece)

    def meet(self, batches: Iterable[Columns]) -> Iterator[tuple[Tree, Columns]]:
        """Regroup rows, whose first column is their codes, each with a tree that votes for it."""
        if len(self._pages) == 1:
            yield from self._page(0).meet(batches)
            return
        guide = graft(self._outline)
        pages = guide.leaf_values.astype(np.intp)
        piles: dict[int, Pile] = defaultdict(lambda: Pile(self._workshop.folder))
        for columns in batches:
            deal(columns, pages[guide.leaves(columns[0])], piles)
        for number in sorted(piles):
            yield from self._page(number).meet(piles.pop(number).batches(self._workshop.batch_rows))

    def _page(self, number: int) -> Tree:
        own = dict(iter(self._pages[number]))
        return graft([own.get(position, piece) for position, piece in enumerate(self._outline)])
