"""What every route starts from."""

from dataclasses import dataclass
from typing import Any, Self

from dvalid.arrays import Array, Floats
from dvalid.data.source import Source
from dvalid.engine.attached import Attached
from dvalid.engine.base import Engine
from dvalid.target import Census, Target


@dataclass(frozen=True)
class Problem:
    """A dataset on an engine, with its labels counted and checked."""

    data: Attached
    census: Census
    target: Target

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
    def weighted(self) -> bool:
        """Whether the rows have weights."""
        return "weights" in self.source.columns

    @property
    def n_units(self) -> int:
        """How many groups there are, or else rows."""
        groups = self.census.group_sizes
        return self.census.n_rows if groups is None else len(groups)

    @property
    def default(self) -> Floats:
        """The prediction that knows no feature: the weighted class shares, or the weighted mean."""
        census = self.census
        return census.totals / census.totals.sum() if self.target.n_classes else census.mean
