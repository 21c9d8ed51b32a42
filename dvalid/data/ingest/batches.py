"""Pack cells without judging their columns: plain numbers as numbers, all else as distinct text."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dvalid.arrays import Array, Bools, Ints
from dvalid.data.ingest.forms import NUMBERS, Form, forms_of, matches, to_numbers, with_points
from dvalid.data.ingest.header import tidy
from dvalid.data.ingest.options import MISSING

EXACT = 2**53
"""Below this, a float holds every whole number."""

_PROBED_ROWS = 8
_CAST_CELLS = 2**17  # Short columns are cast together, or a wide table would crawl.
_PADDING = " \t\n\r\0\u00a0\u202f\u2009\u3000\u200b\ufeff"


@dataclass(frozen=True, eq=False)
class Numbers:
    """Some columns of plain numbers."""

    positions: Ints
    values: Array  # (columns, rows), with NaN for the missing ones.
    dtype: np.dtype[Any]  # What they would be if none were missing.


@dataclass(frozen=True, eq=False)
class Words:
    """A column of text. Once tidied, two of its values may be the same."""

    values: Any  # Null stands for a missing one.
    forms: Ints
    codes: Ints  # Each row's position in the values.
    is_na: Bools  # Which values were written "NA", which is also a code for places.


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows of some columns, which are known by their position in the first file."""

    file: str
    rows: Ints
    decimal: str | None
    numbers: list[Numbers]
    words: dict[int, Words]

    def column(self, position: int) -> Array:
        """Return one column of plain numbers."""
        block = next(block for block in self.numbers if position in block.positions)
        return np.asarray(block.values[block.positions == position][0])


@dataclass(frozen=True, eq=False)
class Packer:
    """How one file's cells are packed."""

    file: str
    decimal: str | None
    missing: Sequence[str]  # The user's own words for it.
    as_text: Collection[int]
    verbatim: Collection[int]  # In these, "NA" is a label like any other.

    def pack(self, rows: Ints, columns: Mapping[int, Any]) -> Batch:
        """Return the batch of these columns."""
        types = {i: column.type for i, column in columns.items() if i not in self.as_text}
        text = {i: columns[i] for i, type_ in types.items() if type_ == pa.string()}
        numbers = list(self._parse(text, len(rows))) if text else []
        for type_ in set(types.values()):
            if pa.types.is_integer(type_) or pa.types.is_floating(type_):
                own = [i for i in types if types[i] == type_]
                numbers += self._numbers(own, pa.concat_arrays([columns[i] for i in own]))
        done = {i for block in numbers for i in block.positions.tolist()}
        words = {i: self._words(i, column) for i, column in columns.items() if i not in done}
        return Batch(self.file, rows, self.decimal, numbers, words)

    @cached_property
    def _missing_numbers(self) -> Array:
        """With missing=-999, -999.0 is missing too."""
        words = [word.replace(self.decimal or ".", ".") for word in self.missing]
        return np.asarray(pd.to_numeric(pd.Series(words, dtype=object), errors="coerce").dropna())

    def _cleaned(self, text: Any, usual: Sequence[str] = MISSING) -> Any:
        text = pc.utf8_trim(text, _PADDING)
        is_missing = pc.is_in(text, pa.array(["", *usual, *self.missing]))
        return pc.if_else(is_missing, None, text)

    def _parse(self, columns: Mapping[int, Any], n_rows: int) -> Iterator[Numbers]:
        """Cast the columns that begin with numbers. A cast that fails is slow."""
        head = self._cleaned(pa.concat_arrays([c[:_PROBED_ROWS] for c in columns.values()]))

        def begin_with(pattern: str) -> Ints:
            fits = matches(head, pattern) | np.asarray(head.is_null())
            return np.compress(fits.reshape(len(columns), -1).all(axis=1), list(columns))

        whole = begin_with(r"-?\d+")
        real = np.setdiff1d(begin_with(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?"), whole)
        step = max(1, _CAST_CELLS // n_rows)
        for positions, types in ((whole, ["int64", "float64"]), (real, ["float64"])):
            for start in range(0, len(positions), step):
                yield from self._cast(columns, positions[start : start + step].tolist(), types)

    def _cast(self, columns: Mapping[int, Any], own: list[int], types: list[str]) -> list[Numbers]:
        """Cast columns together, and halve them to find those that cannot be."""
        text = pa.concat_arrays([columns[i] for i in own]) if len(own) > 1 else columns[own[0]]
        for needs_cleaning in (False, True):
            cells = self._cleaned(text) if needs_cleaning else text
            with suppress(pa.ArrowInvalid):
                return self._numbers(own, with_points(cells, self.decimal).cast(types[0]), cells)
        if len(own) == 1:
            return self._cast(columns, own, types[1:]) if types[1:] else []
        halves = own[: len(own) // 2], own[len(own) // 2 :]
        return [block for half in halves for block in self._cast(columns, half, types)]

    def _numbers(self, own: list[int], cast: Any, text: Any = None) -> list[Numbers]:
        """Return the columns that lose nothing as numbers. The others are left to be text."""
        dtype = np.dtype(cast.type.to_pandas_dtype())
        values = cast.to_numpy(zero_copy_only=False).reshape(len(own), -1)
        if len(self._missing_numbers):
            values = np.where(np.isin(values, self._missing_numbers), np.nan, values)
        lossy = np.zeros(len(own), bool)
        if text is not None or dtype.kind != "f":
            lossy |= (np.fmax.reduce(values, 1) >= EXACT) | (np.fmin.reduce(values, 1) <= -EXACT)
        if text is not None and dtype.kind != "f":
            lossy |= _is_padded(text).reshape(values.shape).any(axis=1)
        if lossy.all():
            return []
        return [Numbers(np.array(own)[~lossy], values[~lossy] if lossy.any() else values, dtype)]

    def _words(self, position: int, column: Any) -> Words:
        if not pa.types.is_dictionary(column.type):
            column = column.dictionary_encode()
        values = column.dictionary.cast(pa.string())
        values = pa.concat_arrays([values, pa.nulls(1, pa.string())])
        is_na = np.asarray(pc.equal(values, "NA").fill_null(False))
        values = self._cleaned(values, () if position in self.verbatim else MISSING)
        if pa.types.is_floating(column.dictionary.type):
            values = with_points(self._cleaned(values), self.decimal)
        if not pc.all(pc.string_is_ascii(values), min_count=0).as_py():
            values = pa.array([value and tidy(value) for value in values.to_pylist()], pa.string())
        codes = np.asarray(column.indices.cast(pa.int32()).fill_null(len(values) - 1))
        forms = forms_of(values, self.decimal)
        if len(self._missing_numbers) and (own := np.isin(forms, NUMBERS)).any():
            numbers = to_numbers(values.filter(own), self.decimal, np.dtype(float))
            forms[np.flatnonzero(own)[np.isin(numbers, self._missing_numbers)]] = Form.MISSING
            values = pc.if_else(forms == Form.MISSING, None, values)
        return Words(values, forms, codes, is_na)


def _is_padded(text: Any) -> Bools:
    is_padded = pc.and_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), 1))
    return np.asarray(is_padded.fill_null(False))


def has_form(words: Words, forms: Collection[Form]) -> Bools:
    """Return which values have one of the forms."""
    return np.isin(words.forms, list(forms))
