"""The arguments of `ingest` that say how to read, checked once."""

import io
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

from dvalid.errors import InputError, one_of, whole_number

MISSING = ("NA", "N/A", "n/a", "NaN", "nan", "NAN", "NaT", "null", "NULL", "<NA>", "#N/A")


def listed(value: Any) -> tuple[Any, ...]:
    """Return an argument that may be one value, several or None as a tuple."""
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return tuple(value)
    return () if value is None else (value,)


@dataclass(frozen=True)
class Options:
    """See `ingest`."""

    target: tuple[str, ...]
    features: tuple[str, ...]
    drop: tuple[str, ...]
    groups: tuple[str, ...]
    weights: tuple[str, ...]
    categories: tuple[str, ...]
    numbers: tuple[str, ...]
    missing: tuple[str, ...]
    delimiter: str | None
    decimal: str | None
    date_order: str | None
    label_case: str | None
    header_row: int | None
    skip_rows: tuple[int, ...]
    ragged: str | None
    encoding: str
    sheet: str | None

    @classmethod
    def of(cls, **given: Any) -> Self:
        """Take a bare value for a list of one, and a number for its text."""
        for field in fields(cls):
            if field.type == tuple[str, ...]:
                given[field.name] = tuple(str(item).strip() for item in listed(given[field.name]))
        given["skip_rows"] = listed(given["skip_rows"])
        if given["delimiter"] == r"\t":  # As a shell passes it.
            given["delimiter"] = "\t"
        return cls(**given)

    def __post_init__(self) -> None:
        one_of("decimal", self.decimal, None, ".", ",")
        one_of("date_order", self.date_order, None, "dmy", "mdy")
        one_of("label_case", self.label_case, None, "merge", "keep")
        one_of("ragged", self.ragged, None, "skip")
        if self.header_row is not None:
            whole_number("header_row", self.header_row, least=1)
        for row in self.skip_rows:
            if not whole_number("skip_rows", row, least=-1000):
                raise InputError("skip_rows=0 is not allowed. Rows are numbered from 1.")
        if len(self.weights) > 1:
            raise InputError(f"weights={list(self.weights)} names several columns. Pass one.")
        mark = self.delimiter
        if mark is not None and not (
            isinstance(mark, str) and len(mark) == 1 and mark.isascii() and mark not in '"\r\n\0'
        ):
            raise InputError(f"delimiter={mark!r} is not allowed. Pass one character, such as ';'.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError, TypeError:
            raise InputError(
                f"encoding={self.encoding!r} is not known. Pass a name such as 'cp1252'."
            ) from None

    @property
    def expected(self) -> tuple[str, ...]:
        """Some names by which the header can be known."""
        return (*self.target, *self.groups, *self.weights, *self.features)[:10]
