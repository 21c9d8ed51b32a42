"""Groups for a dataset that has none, so that a bootstrap's copies of a row stay together."""

from dataclasses import dataclass, replace

import pandas as pd

from dvalid.data.columns import MemoryColumn
from dvalid.data.source import Source
from dvalid.fingerprint import fingerprint


@dataclass(frozen=True, eq=False)
class _RowNumbers(MemoryColumn):
    """Its values are a range, which takes no memory."""

    def fingerprint(self) -> str:
        return fingerprint("row numbers", self.n_rows)


def group_by_row(source: Source) -> Source:
    """Return a source whose groups, unless it has its own, are its row numbers."""
    groups = source.columns.get("groups", _RowNumbers(pd.RangeIndex(source.bounds[-1])))
    return replace(source, columns={**source.columns, "groups": groups})


def is_grouped_by_row(source: Source) -> bool:
    """Return whether a source's groups are those of `group_by_row`."""
    return isinstance(source.columns.get("groups"), _RowNumbers)
