"""The one pass over the files: pack their cells into scratch files, and tally each column."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dvalid.arrays import Bools
from dvalid.data.ingest.batches import Batch, Packer, Words
from dvalid.data.ingest.cells import Cells, Table, data_rows, place
from dvalid.data.ingest.files import File
from dvalid.data.ingest.forms import Form
from dvalid.data.ingest.marks import Marks
from dvalid.data.ingest.options import Options
from dvalid.data.ingest.parquet import read_parquet
from dvalid.data.ingest.roles import Names, Roles
from dvalid.data.ingest.tallies import MAX_CATEGORIES, NumberTally, WordTally
from dvalid.data.ingest.text import read_text
from dvalid.data.ingest.threads import mapped
from dvalid.data.ingest.totals import check_totals
from dvalid.data.ingest.xlsx import read_xlsx
from dvalid.data.stores import explained
from dvalid.disk import Box
from dvalid.errors import InputError
from dvalid.target import MAX_CLASSES

_READERS = {"text": read_text, "parquet": read_parquet, "xlsx": read_xlsx}


@dataclass(frozen=True, eq=False)
class Part:
    """Some rows on disk. The labels come first, so that they can be read alone."""

    box: Box
    n_rows: int


class Survey:
    """All that the files hold. Columns in `as_text` are packed as text whatever they look like."""

    roles: Roles
    types: dict[int, Any]  # As the first file declares them.
    numbers: NumberTally
    first_numbers: NumberTally  # Of the first file, as each may count its rows anew.

    def __init__(self, files: list[File], options: Options, folder: Path, as_text: set[int]):
        self.files, self.options, self._folder, self._as_text = files, options, folder, as_text
        self.parts: list[Part] = []
        self.words: dict[int, WordTally] = {}
        self.notes: dict[str, None] = {}  # In order, and each once.
        self.skipped: Counter[str] = Counter()
        self.strays: dict[str, str] = {}  # The columns that only later files have.
        self._abandoned: set[int] = set()  # Identifiers that need no more reading.
        self._marks = Marks()
        for file in files:
            remedy = "Check that the file is whole, and of the format that its name says."
            with (
                explained(f"{file.name} cannot be read", remedy),
                _READERS[file.format](file, options) as table,
            ):
                self._read(table, file.name)
        if not self.parts:
            raise InputError(
                f"{files[0].name} has no rows below its header. Pass a table with data."
            )

    @property
    def n_rows(self) -> int:
        """How many rows hold data."""
        return sum(part.n_rows for part in self.parts)

    def batches(self) -> Iterator[Batch]:
        """Read the scratch files again."""
        return chain.from_iterable(part.box for part in self.parts)

    def find(self, position: int, is_wanted: Callable[[Words], Bools]) -> tuple[str, int, str]:
        """Return the place, the row and the text of a column's first cell with a wanted value."""
        for batch in self.batches():
            if words := batch.words.get(position):
                for i in np.flatnonzero(is_wanted(words)[words.codes])[:1]:
                    row, text = int(batch.rows[i]), words.values[words.codes[i]].as_py()
                    return (
                        place(batch.file, row, self.roles.names[position]),
                        row,
                        (text or "")[:60],
                    )
        raise LookupError(position)

    def find_label(self, position: int, labels: list[str]) -> tuple[str, int, str]:
        """Return what `find` does, for a column's first cell with one of some labels."""
        wanted = pa.array(labels)
        return self.find(position, lambda words: np.asarray(pc.is_in(words.values, wanted)))

    def _read(self, table: Table, file: str) -> None:
        if not hasattr(self, "roles"):
            self.roles = Roles.of(table, file, self.options)
            self.types = dict(enumerate((table.types or {}).get(name) for name in table.names))
            self.numbers = NumberTally(len(table.names))
            sources = {i: i for i in self.roles.used}
        else:
            sources = self._align(table, file)
        self.notes |= dict.fromkeys(table.notes)
        numbers, last = NumberTally(len(self.roles.names)), None
        batches = self._with_packers(table, file, list(sources.values()))
        work = mapped(lambda pair: self._pack(*pair, sources), batches)
        with closing(work):  # type: ignore[type-var]
            for last, packed, tally, part in work:  # noqa: B007 (the last one is wanted below)
                self.parts.append(part)
                numbers.add(tally)
                for i, words in chain.from_iterable(batch.words.items() for batch in packed):
                    self._count(i, words)
        if last is None:
            return
        if table.types is None:
            cells = {i: last.columns[source] for i, source in sources.items()}
            unread = [last.columns[0]] * (0 not in sources.values())
            check_totals(self.roles, cells, unread, packed, numbers, self.words)
        self.numbers.add(numbers)
        self.first_numbers = getattr(self, "first_numbers", numbers)

    def _with_packers(
        self, table: Table, file: str, positions: list[int]
    ) -> Iterator[tuple[Packer, Cells]]:
        declared = {i for i, type_ in self.types.items() if isinstance(type_, pa.DictionaryType)}
        verbatim = self.roles.categories | declared - self.roles.numbers
        as_text = self._as_text | verbatim
        packer = Packer(file, self.options.decimal, self.options.missing, as_text, verbatim)
        for number, cells in enumerate(data_rows(table, file, self.options, self.skipped)):
            # Among semicolons neither mark can be assumed, so the search goes on until one shows.
            if packer.decimal is None and (not number or table.delimiter == ";"):
                packer = replace(packer, decimal=self._marks.find(cells, positions, table, file))
            if packer.decimal == ",":
                self.notes["The decimal mark is a comma."] = None
            yield packer, cells

    def _align(self, table: Table, file: str) -> dict[int, int]:
        """Return where a later file has each of the first file's columns."""
        names, first = Names(table, file), self.roles.names
        if names.all == first:
            return {i: i for i in self.roles.used}
        known = {i for name in first for i in names.find(name)}
        reason = "it is not in the first file"
        self.strays |= {name: reason for i, name in enumerate(names.all) if i not in known}
        return {i: names.positions([first[i]], "The first file has")[0] for i in self.roles.used}

    def _pack(
        self, packer: Packer, cells: Cells, sources: dict[int, int]
    ) -> tuple[Cells, list[Batch], NumberTally, Part]:
        labels = self.roles.labels
        others = sorted(set(self.roles.features).difference(labels, self._abandoned))
        packed = [
            packer.pack(cells.rows, {i: cells.columns[sources[i]] for i in positions})
            for positions in (labels, others)
        ]
        box = Box(self._folder)
        for batch in packed:
            box.add(batch)
        tally = NumberTally.of(len(self.roles.names), packed[0].numbers + packed[1].numbers)
        return cells, packed, tally, Part(box, len(cells))

    def _count(self, i: int, words: Words) -> None:
        if i not in self.words:
            limit = MAX_CLASSES if i in self.roles.target else MAX_CATEGORIES
            is_only_groups = i in self.roles.groups and i not in self.roles.features
            self.words[i] = WordTally(inf if is_only_groups else limit)
        tally = self.words[i]
        tally.add(words)
        is_text = (
            tally.count(Form.WORD, Form.HUGE) > tally.forms.total() / 2 + self.numbers.count[i]
        )
        if tally.is_full and (is_text or i in self.roles.categories):
            if i in self.roles.insisted or not tally.is_distinct:
                raise self.too_many(i)
            self._abandoned.add(i)

    def too_many(self, i: int) -> InputError:
        """Return the refusal of a column whose labels are past the limit."""
        name, tally = self.roles.names[i], self.words[i]
        what, remedy = "categories", f"Leave it out with drop=[{name!r}], or pass groups={name!r}."
        if i in self.roles.target:
            what, remedy = "classes", "Choose another target, or merge the rare classes."
        return InputError(
            f"The column {name!r} has more than {tally.limit:,} {what}, which is the limit. They "
            f"begin with {[label[:40] for label in list(tally.labels)[:3]]}. {remedy}"
        )
