"""Read CSV and TSV as text cells.

Arrow parses the blocks that are plainly well formed. Python's `csv` parses the head and the other
blocks, since Arrow cannot skip a space before a quote and lets an unclosed quote swallow rows.
"""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from dvalid.data.ingest.cells import Cells, Table, extent
from dvalid.data.ingest.files import File
from dvalid.data.ingest.header import (
    HEAD_ROWS,
    Rows,
    check_width,
    find_header,
    has_names,
    title_notes,
    usual,
)
from dvalid.data.ingest.options import Options
from dvalid.data.ingest.threads import mapped
from dvalid.errors import InputError

BLOCK_SIZE = 2**22
MAX_LINE = 2**25
_HEAD_SIZE = 2**20
_DELIMITERS = "\t;|,"  # A tie goes to the first, as commas are also found within numbers.
_UNDECODED = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class _Shape:
    delimiter: str
    width: int  # Of the header.
    least: int  # The same, up to its last name.
    usual: int  # Of the rows, which may end with a delimiter.


class _Malformed(Exception):
    """The position of a row in its block, and what is wrong with it."""


_Block = str | Rows | _Malformed


@contextmanager
def read_text(file: File, options: Options) -> Iterator[Table]:
    """Open a file of delimited text."""
    with (
        file.open() as raw,
        # Bytes that cannot be decoded are kept as surrogates, to be refused with their row.
        io.TextIOWrapper(raw, options.encoding, "surrogateescape") as stream,
    ):
        with _located(file.name, 1):
            head = _head(stream, options)
            delimiter = options.delimiter or max(_DELIMITERS, key=partial(_merit, head, options))
            rows = list(_reader(head, delimiter))
            _check_decoded(rows[:1], options.encoding, [])
            header = find_header(rows, file.name, options)
            _check_decoded(rows[: header + 1], options.encoding, [])
        reader = _reader(head, delimiter)
        names = next(islice(reader, header, None))
        check_width(len(names), file.name)
        width = usual([len(row) for row in rows[header + 1 :] if extent(row)])
        if head[reader.line_num - 1].startswith('"') and _has_row_names(rows[header:], width):
            names = ["", *names]
        shape = _Shape(delimiter, len(names), extent(names), max(width, len(names)))
        blocks = _blocks("".join(head[reader.line_num :]), stream, shape)
        parsed = mapped(partial(_parse, shape, options.encoding, names), blocks)
        notes = title_notes(rows, header)
        with closing(_counted(parsed, file.name, header + 2)) as cells:  # type: ignore[type-var]
            yield Table(names, cells, header + 2, notes, delimiter)


@contextmanager
def _located(file: str, first: int) -> Iterator[None]:
    try:
        yield
    except _Malformed as error:
        raise InputError(f"Row {first + error.args[0]} of {file}{error.args[1]}") from None
    except UnicodeError as error:
        raise InputError(f"{file} cannot be decoded ({error}). Pass its encoding=.") from None
    except csv.Error as error:
        raise InputError(f"{file} cannot be read: {error}. Look for an unclosed quote.") from None


def _counted(batches: Iterator[Cells], file: str, first: int) -> Iterator[Cells]:
    while True:
        with _located(file, first):
            cells = next(batches, None)
        if cells is None:
            return
        yield cells
        first += len(cells)


def _line(stream: IO[str]) -> str:
    line = stream.readline(MAX_LINE)
    if len(line) == MAX_LINE:
        raise InputError(
            f"A line is longer than {MAX_LINE:,} characters, which is the limit. Pass a table "
            "with one sample on each line."
        )
    return line


def _head(stream: IO[str], options: Options) -> list[str]:
    lines: list[str] = []
    size, least = 0, options.header_row or 0
    while len(lines) < least + HEAD_ROWS and (size < _HEAD_SIZE or len(lines) < least + 3):
        if not (line := _line(stream)):
            break
        lines.append(line if lines else line.removeprefix("\ufeff"))
        size += len(line)
    return lines


def _reader(lines: list[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _merit(head: list[str], options: Options, delimiter: str) -> tuple[bool, bool, int]:
    """Rank a delimiter by whether it reveals the names, and by how many rows it cuts alike."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        if any(delimiter in line for line in head):
            rows.extend(row for row in _reader(head, delimiter) if extent(row))
    width = usual(list(map(len, rows)))
    is_named = any(len(row) > 1 and has_names(row, options.expected) for row in rows)
    return is_named, width > 1, sum(len(row) == width for row in rows)


def _has_row_names(rows: Rows, width: int) -> bool:
    """R's `write.table` gives the first column no cell in the header."""
    body = [row for row in rows[1:] if extent(row)]
    is_distinct = len({row[0] for row in body}) == len(body)
    return width == len(rows[0]) + 1 == usual(list(map(extent, body))) and is_distinct


def _blocks(text: str, stream: IO[str], shape: _Shape) -> Iterator[_Block]:
    """Yield whole rows: as text if it is plainly well formed, and otherwise as lists."""
    # Each column of a block has a fixed cost, and each cell takes memory however short it is.
    cell_size = max(2, len(text) // (text.count(shape.delimiter) + 1))
    size = int(BLOCK_SIZE * min(max(1, shape.width / 1024), cell_size / 2, 4))
    mark = rf"\x{ord(shape.delimiter):02x}"
    cell = rf'(?:"(?:[^"]|"")*" *| *(?:[^ "{mark}\n][^{mark}\n]*)?)'
    plain = rf"^(?:{cell}[{mark}\n])*{cell}$"
    while text := "".join([text, stream.read(size), _line(stream)]):
        if '"' not in text:
            yield text
        else:
            text += _rest_of_quote(stream) if text.count('"') % 2 else ""
            raw = pa.array([text.encode(errors="replace")], pa.binary())
            is_plain = pc.match_substring_regex(raw, plain)[0].as_py()
            yield text if is_plain else _strict_rows(text, stream, shape.delimiter)
        text = ""


def _rest_of_quote(stream: IO[str]) -> str:
    lines = []
    for line in islice(iter(partial(_line, stream), ""), 1000):
        lines.append(line)
        if line.count('"') % 2:
            break
    return "".join(lines)


def _strict_rows(text: str, stream: IO[str], delimiter: str) -> Rows | _Malformed:
    """Parse text, and as much more as ends its last row.

    A fault is returned, to be raised in its turn, when the rows before it have been counted.
    """
    lines = io.StringIO(text).readlines()
    spaces = re.compile(rf'" +(?={re.escape(delimiter)}|$)')
    source = (spaces.sub('"', line) for line in chain(lines, iter(partial(_line, stream), "")))
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: list[list[str]] = []
    try:
        while reader.line_num < len(lines):
            rows.append(next(reader))
    except csv.Error as error:
        return _Malformed(
            len(rows),
            f" has a quote that is not closed where its cell ends, or too long a cell ({error}). "
            'Close the quote, and double any within a cell: "5"" pipe".',
        )
    return rows


def _parse(shape: _Shape, encoding: str, names: list[str], block: _Block) -> Cells:
    if isinstance(block, str):
        with suppress(pa.ArrowInvalid, UnicodeEncodeError):
            columns = _arrow_columns(block.encode(), shape)
            if all(extra.null_count == len(extra) for extra in columns[shape.width :]):
                return Cells.of_columns(columns[: shape.width])
        block = _strict_rows(block, io.StringIO(), shape.delimiter)
    if isinstance(block, _Malformed):
        raise block
    _check_decoded(block, encoding, names)
    return Cells.of_rows(block, shape.width, shape.least)


def _arrow_columns(block: bytes, shape: _Shape) -> list[pa.Array]:
    names = list(map(str, range(shape.usual)))
    table = arrow_csv.read_csv(
        pa.BufferReader(block),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
        arrow_csv.ParseOptions(
            delimiter=shape.delimiter, newlines_in_values=True, ignore_empty_lines=False
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    return table.combine_chunks().to_batches()[0].columns  # type: ignore[no-any-return]


def _check_decoded(rows: Rows, encoding: str, names: list[str]) -> None:
    for i, row in enumerate(rows):
        # UTF-16 without its mark decodes as other encodings, with a NUL beside each letter.
        if _UNDECODED.search(line := "".join(row)) or (not names and not i and "\0" in line):
            j = next(j for j, cell in enumerate(row) if _UNDECODED.search(cell) or "\0" in cell)
            raise _Malformed(
                i,
                f", column {names[j] if j < len(names) else j + 1!r}, is not {encoding} text: "
                f"{row[j][:40].encode(errors='surrogateescape')!r}. Pass the file's encoding, "
                "such as encoding='cp1252' (Windows) or encoding='utf-16'.",
            )
