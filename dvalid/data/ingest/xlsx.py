"""Read a worksheet as text cells, so that it is judged as its CSV would be."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any

from dvalid.data.ingest.cells import Cells, Table, extent
from dvalid.data.ingest.files import File
from dvalid.data.ingest.header import HEAD_ROWS, find_header, folded, has_names, title_notes
from dvalid.data.ingest.options import Options
from dvalid.errors import InputError

BATCH_CELLS = 2**18


@contextmanager
def read_xlsx(file: File, options: Options) -> Iterator[Table]:
    """Open the sheet that is named, or the only one that holds the table."""
    import openpyxl

    with ExitStack() as stack:
        # It warns of styles and extensions that it would drop if the workbook were saved.
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="openpyxl")

        @cache
        def book(data_only: bool) -> Any:
            raw = stack.enter_context(file.open())
            opened = openpyxl.load_workbook(raw, read_only=True, data_only=data_only)
            return stack.enter_context(closing(opened))

        def rows_of(title: str, data_only: bool = True) -> Iterator[Any]:
            sheet = book(data_only)[title]
            sheet.reset_dimensions()  # Some writers state too few rows.
            return stack.enter_context(closing(sheet.iter_rows()))  # type: ignore[no-any-return]

        title = _choose(book(True), rows_of, file.name, options)
        rows = _texts(rows_of(title), cache(lambda: rows_of(title, False)), file.name, options)
        head = list(islice(rows, (options.header_row or 0) + HEAD_ROWS))
        header = find_header(head, file.name, options)
        width = max(map(extent, head[header:]))
        names = [*head[header], *[""] * width][:width]
        body, step = chain(head[header + 1 :], rows), max(1, BATCH_CELLS // width)
        cells = (Cells.of_rows(some, width, 0) for some in iter(lambda: [*islice(body, step)], []))
        notes = [f"Only the sheet {title!r} is read."] * (len(book(True).worksheets) > 1)
        yield Table(names, cells, header + 2, notes + title_notes(head, header))


def _choose(book: Any, rows_of: Callable[[str], Iterator[Any]], file: str, options: Options) -> str:
    titles: list[str] = [sheet.title for sheet in book.worksheets]
    if options.sheet is not None:
        found = [title for title in titles if folded(title) == folded(str(options.sheet))]
        if not found:
            raise InputError(f"sheet={options.sheet!r} is not in {file}. Pass one of {titles}.")
        return found[0]
    heads = {
        title: [
            _text(cell.value, None) for row in islice(rows_of(title), HEAD_ROWS) for cell in row
        ]
        for title in titles
        if len(titles) > 1 and book[title].sheet_state == "visible"
    }
    filled = [title for title, head in heads.items() if extent(head)]
    found = [title for title in filled if has_names(heads[title], options.expected)] or filled
    if len(found) > 1:
        raise InputError(
            f"The table may be in any of the sheets {found} of {file}. Name one, as in "
            f"sheet={found[0]!r}."
        )
    return (found or titles)[0]


def _texts(
    rows: Iterator[Any], formulas: Callable[[], Iterator[Any]], file: str, options: Options
) -> Iterator[list[str]]:
    """Refuse a formula without a saved result, which would pass for an empty cell."""
    n_checked = 0
    for number, row in enumerate(rows, 1):
        # Only a second reading shows formulas, so it goes no further than the doubtful cells.
        doubtful = [c for c in row if c.value is None and c.data_type == "n" and hasattr(c, "row")]
        if doubtful and number not in options.skip_rows:
            written = next(islice(formulas(), number - n_checked - 1, None))
            n_checked = number
            for cell in doubtful:
                if written[cell.column - 1].value is not None:
                    raise InputError(
                        f"Row {number} of {file}, column {cell.column_letter}, is a formula whose "
                        "result was not saved. Open the workbook in a spreadsheet and save it, or "
                        f"pass skip_rows=[{number}]."
                    )
        yield [_text(cell.value, options.decimal) for cell in row]


def _text(value: Any, decimal: str | None) -> str:
    if isinstance(value, float):
        return repr(value).replace(".", decimal or ".")
    return "" if value is None else str(value)
