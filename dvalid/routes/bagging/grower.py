"""What the job of one of dvalid's trees does."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from dvalid.arrays import Array, Floats
from dvalid.bag import Bag
from dvalid.disk import Columns, Pile
from dvalid.engine.budget import Budget
from dvalid.engine.scratch import Scratch
from dvalid.randomness import random_key
from dvalid.routes.bagging.election import Cast
from dvalid.routes.bagging.footprint import Footprint
from dvalid.routes.bagging.stowed import Stowed
from dvalid.trees.grow import grow
from dvalid.trees.growth import Bud, Growth, Sample
from dvalid.trees.listing import UNLISTED, Listed
from dvalid.trees.paged import PagedTree
from dvalid.trees.pieces import Piece, Workshop, graft, grow_pieces
from dvalid.trees.polling import cast, left_out, rises
from dvalid.trees.recipe import Recipe
from dvalid.trees.table import Rows, drawn
from dvalid.trees.tree import Tree
from dvalid.trees.votes import BLANK

SMALLER = (
    "Raise min_samples_leaf, or lower max_depth, max_samples or n_estimators; or use oob_error or "
    "cross_validate, which never hold the forest."
)


@dataclass(frozen=True)
class Grower:
    """Grows numbered trees from `rows`. Trees that are `given` stand for them."""

    recipe: Recipe
    growth: Growth
    n_units: int
    footprint: Footprint
    scratch: Scratch | None
    columns: Array | None  # The study's number of each class, if the rows lack some.
    first: int  # The place of tree 0 in its forest, if this is a part of one.

    def whole(self, trees: Sequence[int], budget: Budget, rows: Rows) -> list[Tree]:
        """Return trees in memory, refusing as soon as a forest of them is seen not to fit."""
        return [graft(list(self._within(budget, self._pieces(tree, rows)))) for tree in trees]

    def numbered(self, trees: Sequence[int], _: None, rows: Rows) -> dict[int, Tree]:
        """Return trees that fit in memory, by number."""
        return {tree: graft(list(self._pieces(tree, rows))) for tree in trees}

    def stow(self, tree: int, scratch: Scratch, rows: Rows) -> Stowed:
        """Grow a tree onto this worker's disk."""
        return Stowed.of(scratch, self._pieces(tree, rows), self.footprint.page_bytes)

    def cast(
        self,
        trees: Sequence[int],
        oob: bool,
        rows: Rows,
        sides: list[Rows],
        given: Sequence[Tree | Stowed] = (),
    ) -> Cast:
        """Vote on each side; with `oob`, the first is the rows that a tree did not draw."""
        for i, number in enumerate(trees):
            tree = self._unpacked(given[i]) if given else self._tree(number, rows)
            for side, own in enumerate(sides):
                yield number, side, BLANK  # A tree that drew every row has no other ballot.
                for ballot in cast(tree, own, self._bag(number) if oob and not side else None):
                    if self.columns is not None:
                        ballot = ballot._replace(columns=self.columns.take(ballot.columns))
                    yield number, side, ballot
            del tree

    def rises(
        self, trees: Sequence[int], seed: int, rows: Rows, given: Sequence[Tree] = ()
    ) -> list[Floats]:
        """Return, for each tree, how permuting each feature raises its out-of-bag error."""
        growth = self.growth
        shape = len(growth.bins.edges), len(growth.default) * growth.classifies
        return [
            rises(
                given[i] if given else self._tree(number, rows),
                self._kept(left_out(rows, self._bag(number))),
                *shape,
                random_key(seed, "importance", number),
            )
            for i, number in enumerate(trees)
        ]

    def _bag(self, tree: int) -> Bag:
        return self.recipe.bag(self.first + tree, self.n_units)

    def _workshop(self) -> Workshop | None:
        if self.scratch is None:
            return None
        own = self.footprint
        return Workshop(self.scratch.open().folder, own.batch_rows, own.node_rows, own.page_bytes)

    def _pieces(self, tree: int, rows: Rows) -> Iterator[Piece]:
        growth, root = self.growth, Bud.root(self.growth, self.recipe.key(self.first + tree))
        samples = (Sample.of(t, counts, growth) for _, t, counts in drawn(rows, self._bag(tree)))
        if workshop := self._workshop():
            return grow_pieces(samples, growth, root, workshop)
        listing = rows.listing if isinstance(rows, Listed) else UNLISTED
        return (Piece(grow(sample, growth, root, listing)) for sample in samples)

    def _tree(self, number: int, rows: Rows) -> Tree | PagedTree:
        pieces, workshop = self._pieces(number, rows), self._workshop()
        return PagedTree(pieces, workshop) if workshop else next(pieces).tree

    def _unpacked(self, tree: Tree | Stowed) -> Tree | PagedTree:
        if isinstance(tree, Tree):
            return tree
        return PagedTree(tree.pieces(), self._workshop())  # type: ignore[arg-type]

    def _kept(self, batches: Iterable[Columns]) -> Iterable[Columns]:
        if not (workshop := self._workshop()):
            return list(batches)
        pile = Pile(workshop.folder, workshop.batch_rows)
        for columns in batches:
            pile.append(columns)
        return pile

    def _within(self, budget: Budget, pieces: Iterator[Piece]) -> Iterator[Piece]:
        n_trees, n_bytes, share = self.recipe.n_estimators, 0, 0.0
        for piece in pieces:
            n_bytes, share = n_bytes + piece.tree.nbytes, share + piece.share
            if n_trees * n_bytes > budget.room and share:
                needed = n_trees * n_bytes / min(share, 1)
                budget.require(f"A fitted forest of {n_trees:,} trees", needed, SMALLER)
            yield piece
