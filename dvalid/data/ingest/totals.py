"""Notice a row of totals at the end of a file, which would pass for an extreme sample."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from dvalid.data.ingest.batches import Batch
from dvalid.data.ingest.cells import place
from dvalid.data.ingest.roles import Roles
from dvalid.data.ingest.tallies import NumberTally, WordTally
from dvalid.errors import InputError

_LAST_ROWS = 5
_TOTAL = re.compile(r"\s*((grand |sub-?)?totals?|totale|totaal|sum|summe|gesamt)\s*:?\s*", re.I)
_SUMMARY = re.compile(rf"{_TOTAL.pattern}|\s*(mean|average|avg|median)\s*:?\s*", re.I)


def check_totals(
    roles: Roles,
    columns: Mapping[int, Any],
    unread: Sequence[Any],
    packed: Sequence[Batch],
    numbers: NumberTally,
    words: Mapping[int, WordTally],
) -> None:
    """Check a file's last batch, given its columns of cells and its first one if that is unread."""
    file, rows = packed[0].file, packed[0].rows
    text = {i: columns[i] for batch in packed for i in batch.words if i not in roles.categories}
    for i, column in (dict(enumerate(unread)) | text).items():
        for back, cell in enumerate(reversed(column[-_LAST_ROWS:].to_pylist()), 1):
            if not (cell and (_TOTAL if i else _SUMMARY).fullmatch(cell)):
                continue
            n_seen = words[i].labels[cell.strip()] if i in words else 0
            if max(n_seen, pc.sum(pc.equal(column, cell)).as_py()) == 1:
                raise InputError(
                    f"{place(file, rows[-back], roles.names[i])} has {cell!r}, so it looks like a "
                    f"row of totals. Leave it out with skip_rows=[{rows[-back]}] (-1 is each "
                    f"file's last row), or keep it with categories=[{roles.names[i]!r}]."
                )
    has_gap = any(not column[-1].is_valid for column in [*unread, *columns.values()])
    if has_gap and (sums := _sums(packed, numbers)) and roles.numbers.isdisjoint(sums):
        raise InputError(
            f"{place(file, rows[-1], roles.names[sums[0]])} has the sum of the rows above, so it "
            f"looks like a row of totals. Leave it out with skip_rows=[{rows[-1]}] (-1 is each "
            f"file's last row), or keep it with numbers=[{roles.names[sums[0]]!r}]."
        )


def _sums(packed: Sequence[Batch], numbers: NumberTally) -> list[int]:
    """Return the columns that end with their sum, if at least half of those with a value do."""
    last = np.full(len(numbers.count), np.nan)
    for block in (block for batch in packed for block in batch.numbers):
        last[block.positions] = block.values[:, -1]
    is_filled = np.isfinite(last) & (numbers.count > 3)
    # Small whole numbers add up by chance.
    is_sum = (
        is_filled
        & np.isclose(numbers.total / 2, last, 1e-6, 0)
        & ((last > 9) | (last != last.round()))
    )
    return np.flatnonzero(is_sum).tolist() if 2 * is_sum.sum() >= is_filled.sum() else []
