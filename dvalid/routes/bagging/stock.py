"""The entries of one bagged model in a checkpoint, by the number of the tree."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

from sklearn.base import clone

from dvalid.data.source import Source
from dvalid.engine.checkpoint.keeper import Checkpoint
from dvalid.routes.bagging.bagged import Bagged
from dvalid.trees.pieces import Piece


class _Entries(Protocol):
    def every(self, key: str) -> Iterator[Any]: ...

    def put(self, key: str, value: Any) -> None: ...


@dataclass(frozen=True)
class Crate:
    """Takes entries to a job that runs a whole fold, and brings new ones back."""

    old: dict[str, list[Any]]
    new: dict[str, Any] = field(default_factory=dict)

    def every(self, key: str) -> Iterator[Any]:
        """Yield the entries of a key."""
        return iter(self.old.get(key, ()))

    def put(self, key: str, value: Any) -> None:
        """Add an entry."""
        self.new[key] = value


@dataclass(frozen=True)
class SavedTree:
    """A tree's pieces. Those of a tree from disk are in pages, which are entries of their own."""

    pieces: list[Piece]
    pages: list[str]


@dataclass(frozen=True)
class Stock:
    """A tree depends on its number, and not on how many there are."""

    entries: _Entries
    prefix: str

    @classmethod
    def of(cls, checkpoint: Checkpoint, bagged: Bagged, rows: Source, *purpose: Any) -> Self:
        """Return the stock of a model that learns from some rows."""
        if bagged.is_fitted:
            model = bagged.model.grown() if bagged.recipe else bagged.model
        elif bagged.recipe:
            model = replace(bagged.recipe, n_estimators=1)
        else:
            model = clone(bagged.model).set_params(n_estimators=1)
        return cls(checkpoint, checkpoint.key(model, checkpoint.data_key(rows), *purpose))

    @classmethod
    def for_votes(
        cls, checkpoint: Checkpoint | None, bagged: Bagged, rows: Source, train_score: bool = False
    ) -> Self | None:
        """Return where dvalid's trees are kept, or the votes of scikit-learn's members."""
        if checkpoint is None or bagged.is_fitted:
            return None
        purpose = "trees" if bagged.recipe else ("ballots", train_score)
        return cls.of(checkpoint, bagged, rows, purpose)

    def every(self, name: int | str) -> Iterator[Any]:
        """Yield what is intact under a name."""
        return self.entries.every(f"{self.prefix}/{name}")

    def get(self, name: int | str) -> Any:
        """Return an intact entry, or None."""
        return next(self.every(name), None)

    def put(self, name: int | str, value: Any) -> None:
        """Add an entry."""
        self.entries.put(f"{self.prefix}/{name}", value)

    def packed(self, n_trees: int) -> Self:
        """Return a stock that can be sent to a job."""
        old = {f"{self.prefix}/{tree}": list(self.every(tree)) for tree in range(n_trees)}
        return replace(self, entries=Crate({key: own for key, own in old.items() if own}))
