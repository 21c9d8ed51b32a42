"""Notice a row of totals, which would pass for an extreme sample."""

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
_END = r"\s*(\(.*\))?:?\s*"
_TOTAL = re.compile(rf"\s*((grand |sub-?)?totals?|totale|totaal|sum|summe|gesamt){_END}", re.I)
_SUMMARY = re.compile(rf"{_TOTAL.pattern}|\s*(mean|average|avg|median){_END}", re.I)
_SUBTOTAL = re.compile(rf"(?:(?P<sure>grand |sub-?)|(?P<of>.+) )?totals?{_END}", re.I)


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
    text = dict(enumerate(unread)) | text
    for i, column in text.items():
        pattern = _SUMMARY if i == min(text) else _TOTAL
        for back, cell in enumerate(reversed(column[-_LAST_ROWS:].to_pylist()), 1):
            if not (cell and pattern.fullmatch(cell)):
                continue
            n_seen = words[i].labels[cell.strip()] if i in words else 0
            if max(n_seen, pc.sum(pc.equal(column, cell)).as_py()) == 1:
                name, row = roles.names[i], rows[-back]
                raise refusal(place(file, row, name), row, repr(cell), f"categories=[{name!r}]")
    has_gap = any(not column[-1].is_valid for column in [*unread, *columns.values()])
    sums = _sums(packed, numbers)
    if len(sums) >= (1 if has_gap else 2) and roles.numbers.isdisjoint(sums):
        name, row = roles.names[sums[0]], rows[-1]
        what = "the sum of the rows above"
        raise refusal(place(file, row, name), row, what, f"numbers=[{name!r}]")


def subtotals(labels: Mapping[str, int]) -> list[str]:
    """Return the labels of totals anywhere in a column. A "Total" that recurs is a category."""
    found = (_SUBTOTAL.fullmatch(label) for label in labels if "total" in label.lower())
    return [
        match[0]
        for match in filter(None, found)
        if match["sure"] or (labels[match[0]] == 1 and (match["of"] or match[0]) in labels)
    ]


def refusal(where: str, row: int, what: str, keeping: str) -> InputError:
    """Return the refusal of a row of totals."""
    return InputError(
        f"{where} has {what}, so it looks like a row of totals. Leave it out with "
        f"skip_rows=[{row}] (-1 is each file's last row), or keep it with {keeping}."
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
