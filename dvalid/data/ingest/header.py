"""Find the row of column names among a file's first rows."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

from dvalid.data.ingest.cells import extent
from dvalid.data.ingest.options import Options
from dvalid.errors import InputError

MAX_COLUMNS = 200_000
HEAD_ROWS = 200
Rows = Sequence[Sequence[str]]


def tidy(name: str) -> str:
    """Return text without stray spaces, and with each accent written in one way."""
    return unicodedata.normalize("NFC", name.strip())


def folded(name: str) -> str:
    """Return what is left of a name when case and spacing are set aside."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def check_width(width: int, file: str) -> None:
    """Refuse a table that is past the limit."""
    if width > MAX_COLUMNS:
        raise InputError(
            f"{file} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. If its samples run "
            "across, transpose it; otherwise pass the array to dv.Dataset."
        )


def has_names(row: Sequence[str], names: Sequence[str]) -> bool:
    """Return whether a row holds one of the names."""
    return not set(map(folded, names)).isdisjoint(map(folded, row))


def usual(sizes: Sequence[int]) -> int:
    """Return the most common size, and of several the largest."""
    counts = Counter(sizes)
    return max(counts, key=lambda size: (counts[size], size), default=0)


def find_header(rows: Rows, file: str, options: Options) -> int:
    """Return the position of the first row that names the columns and is as wide as the data."""
    filled = [i for i, row in enumerate(rows) if extent(row) and i + 1 not in options.skip_rows]
    if not filled:
        raise InputError(f"{file} is empty. Pass a table with a header and rows.")
    if options.header_row is not None:
        if options.header_row - 1 not in filled:
            raise InputError(
                f"header_row={options.header_row} is not a row of {file} that holds names. "
                "Rows are numbered from 1."
            )
        return options.header_row - 1
    width = usual([extent(rows[i]) for i in filled[len(filled) // 2 :]])
    wide = [i for i in filled if extent(rows[i]) >= width] or filled
    named = (i for i in filled if has_names(rows[i], options.expected))
    if (first := next(named, None)) is None:
        # A saved index has no name, but a title or a row of group names is mostly gaps.
        return next((i for i in wide if 2 * sum(map(bool, rows[i])) >= width), wide[0])
    if first in wide or not (later := [i for i in named if i in wide]):
        return first
    # Above the header, a short row may mention a name. Below it, a column "spam" may hold "spam".
    is_value = len(later) > 1 or later[0] != wide[0]
    return first if is_value and 2 * extent(rows[first]) > width else later[0]


def title_notes(rows: Rows, header: int) -> list[str]:
    """Return what the report says of the rows above the header."""
    is_titled = any(map(extent, rows[:header]))
    return [f"The header is row {header + 1}; what is above it is left out."] * is_titled
