"""Find the decimal mark of text files. A wrong one would make 1.234 a thousand times too large."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import pyarrow as pa

from dvalid.arrays import Bools
from dvalid.data.ingest.cells import Cells, Table, place
from dvalid.data.ingest.forms import marks_used, matches
from dvalid.errors import InputError

_PROBED_CELLS = 2**15


@dataclass
class Marks:
    """What the files so far have shown."""

    has_comma: bool = False
    doubt: InputError | None = None  # At the first cell that may have either mark.

    def find(self, cells: Cells, positions: Sequence[int], table: Table, file: str) -> str | None:
        """Return the mark that some rows show, if they show one."""
        if table.delimiter is None:
            return None
        text, point, comma, either = _probed(cells, positions)
        if point.any() and point.sum() >= comma.sum():
            return "."
        if is_comma := _is_comma(text, comma, either, table.delimiter):
            self.has_comma = True
        elif either.any():
            column, row = divmod(first := int(either.argmax()), len(text) // len(positions))
            doubt = InputError(
                f"{place(file, cells.rows[row], table.names[positions[column]])} has "
                f"{text[first].as_py()!r}, whose mark may be decimal or for thousands. "
                "Pass decimal='.' or decimal=','."
            )
            if table.delimiter == ";" or comma.any():
                raise doubt
            if table.delimiter != ",":  # Between commas, a point is decimal in any country.
                self.doubt = self.doubt or doubt
        if self.doubt and self.has_comma:
            raise self.doubt
        return "," if is_comma else None


def _probed(cells: Cells, positions: Sequence[int]) -> tuple[Any, Bools, Bools, Bools]:
    """Return as many of each column's first cells as settle the matter, and their `marks_used`."""
    for n_cells in (_PROBED_CELLS // 32, _PROBED_CELLS, inf):
        n_rows = int(min(max(1, n_cells / len(positions)), len(cells)))
        text = pa.concat_arrays([cells.columns[i][:n_rows] for i in positions])
        point, comma, either = marks_used(text)
        if abs(point.sum() - comma.sum()) > 100 or n_rows == len(cells):
            break
    return text, point, comma, either


def _is_comma(text: Any, comma: Bools, either: Bools, delimiter: str) -> bool:
    """Cells such as "1,2" may be lists. Only semicolons, or 1.234,5, make 1.234 a thousand."""
    if delimiter == ";" or not (comma.any() and either.any()):
        return bool(comma.any())
    has_point = matches(text, r".*\..*")
    if (either & has_point).any():
        return bool((comma & has_point).any())
    return delimiter != "," or bool(comma.sum() >= either.sum())
