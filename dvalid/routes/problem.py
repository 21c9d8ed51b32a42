"""What every route starts from."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Self

from scipy import sparse

from dvalid.arrays import Array, Floats
from dvalid.data.columns import MemoryColumn
from dvalid.data.copies import group_by_row, is_grouped_by_row
from dvalid.data.layouts import PackedColumn
from dvalid.data.source import BLOCK_BYTES, Source
from dvalid.engine.attached import Attached
from dvalid.engine.base import Engine
from dvalid.engine.checkpoint.keeper import Checkpoint
from dvalid.splits.folds import Selection, has_copies
from dvalid.target import Census, Target


@dataclass(frozen=True)
class Problem:
    """A dataset on an engine, with its labels counted and checked."""

    data: Attached
    census: Census
    target: Target
    seed: int = 0  # The study's.
    shortcuts: bool = True  # Whether routes may stand in for scikit-learn's own fits.
    checkpoint: Checkpoint | None = None

    @classmethod
    def of(
        cls,
        engine: Engine,
        source: Source,
        classifies: bool | None,
        pos_label: Any = None,
        classes: Array | None = None,
    ) -> Self:
        """Make one pass over the labels. `classes` are those of a model that is already fitted."""
        data = Attached.of(engine, source)
        census = Census.take(data.scan, classifies)
        return cls(data, census, census.target(pos_label, classes))

    def within(self, selection: Selection) -> Self:
        """Return the problem that some of the rows pose on their own, as to a fit on them."""
        data = self.data.derive(group_by_row) if has_copies(selection) else self.data
        data = data.select(selection)
        census = Census.take(data.scan, bool(self.target.n_classes), is_grouped_by_row(data.source))
        return replace(self, data=data, census=census, target=census.target())

    def showing(self, so_far: Callable[[], Any]) -> AbstractContextManager[None]:
        """Keep a partial result in the checkpoint, if there is one, while some work lasts."""
        return self.checkpoint.showing(so_far) if self.checkpoint else nullcontext()

    @property
    def engine(self) -> Engine:
        """Where its jobs run."""
        return self.data.engine

    @property
    def source(self) -> Source:
        """What its jobs read."""
        return self.data.source

    @property
    def n_features(self) -> int:
        """How many features there are."""
        return max(self.source.columns["X"].row_shape, default=1)

    @property
    def n_targets(self) -> int:
        """How many targets a row has."""
        return int(self.census.example.size)

    @property
    def is_sparse(self) -> bool:
        """Whether the features are known to be sparse, without reading any."""
        features = self.source.columns["X"]
        if isinstance(features, PackedColumn):
            return bool(features.description["layout"] == "sparse")
        return isinstance(features, MemoryColumn) and sparse.issparse(features.values)

    @property
    def row_bytes(self) -> int:
        """About how much memory a row takes, with its number and its labels."""
        return 8 + sum(column.row_bytes for column in self.source.columns.values())

    @property
    def block_rows(self) -> int:
        """How many rows the largest block has."""
        return self.source.block_rows

    @property
    def reading_bytes(self) -> int:
        """What a job takes to read a block, beyond the ordinary one in the budget's reserve."""
        # Its chunks are held as stored, decoded and joined.
        return 3 * max(0, self.block_rows * self.source.columns["X"].row_bytes - BLOCK_BYTES)

    @property
    def weighted(self) -> bool:
        """Whether the rows have weights."""
        return "weights" in self.source.columns

    @property
    def n_units(self) -> int:
        """How many groups there are, or else rows."""
        return self.census.n_units

    @property
    def default(self) -> Floats:
        """The prediction that knows no feature: the weighted class shares, or the weighted mean."""
        census = self.census
        return census.totals / census.totals.sum() if self.target.n_classes else census.mean
