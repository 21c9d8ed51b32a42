"""What a cell's text looks like, and the number or the date that it spells."""

import re
from contextlib import suppress
from enum import IntEnum, auto
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dvalid.arrays import Array, Bools, Ints


class Form(IntEnum):
    """Numbers come first, then dates."""

    MISSING = 0
    WHOLE = auto()
    PADDED = auto()  # 007
    LONG = auto()  # A whole number that a float may not hold.
    HUGE = auto()  # Nor a 64-bit integer.
    FRACTION = auto()
    DATE = auto()
    DAY_FIRST = auto()
    MONTH_FIRST = auto()
    EITHER_FIRST = auto()
    BOOLEAN = auto()
    OTHER_MARK = auto()  # A number, if the decimal mark were another.
    AMOUNT = auto()  # A number with a unit or a currency, or past the largest float.
    ERROR = auto()  # A spreadsheet's.
    WORD = auto()


NUMBERS = (Form.WHOLE, Form.PADDED, Form.LONG, Form.HUGE, Form.FRACTION)
DATES = (Form.DATE, Form.DAY_FIRST, Form.MONTH_FIRST, Form.EITHER_FIRST)

_SIGN = "[-+\u2212]?"
_SPACES = " \u00a0\u202f\u2009'\u2019"
_SPACED = rf"[1-9]\d?\d?(?:[{_SPACES}]\d\d\d)+"
_GROUPED = r"[1-9]\d?\d?(?:,\d\d\d)+"
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_PLAIN = rf"{_SIGN}(?:(?:\d+\.?\d*|\.\d+){_EXPONENT}|{_SPACED}(?:\.\d*)?|[iI]nf|INF|[iI]nfinity)"
_NUMBER = rf"{_PLAIN}|{_SIGN}{_GROUPED}(?:\.\d*)?"
_TOO_LARGE = rf"{_SIGN}[\d.]+[eE]\+?(?:309|3[1-9]\d|[4-9]\d\d|[1-9]\d{{3,}})"
_DIGITS = rf"{_SIGN}\d[\d.,{_SPACES}]*"
_MONEY = "(?:[A-Z]?[$\u20ac\u00a3\u00a5\u20b9]|USD |EUR |GBP |CHF )"
_UNIT = "[A-Za-z\u00b5\u03bc\u00b0][A-Za-z/\u00b2\u00b3]{0,7}[23.]?"
_SIGNS_AFTER = "\u00b0[CF]?|\u2030|pp[mb]|z\u0142|[a-z\u00b5\u03bc]+/[0-9]+ ?[a-z]+"
_DASH = "\u2013"
_AMOUNT = (
    rf"{_SIGN}{_MONEY} ?{_DIGITS}|\({_MONEY}?{_DIGITS}\)"
    rf"|{_DIGITS}(?:{_MONEY}|[%-]|[{_SPACES}]{_UNIT})"
    rf"|{_SIGN}\d+[.,]\d+{_UNIT}|{_DIGITS}(?:[kmc]?[gm]|m?[lL]|ms|min|lbs?|mph|kWh?|[kMG]B)"
    rf"|{_DIGITS}(?:{_SIGNS_AFTER})"
    # A dash for a minus, Fortran's exponent, lakhs, and a footnote's star.
    rf"|{_DASH}{_DIGITS}|{_SIGN}\d*\.\d*[dD][-+]\d+|\d\d?(?:,\d\d)+,\d\d\d(?:\.\d*)?"
    rf"|{_SIGN}\d+[.,]\d+\*+"
)
_CLOCK = r"[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?"
ZONE = r" ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)"
_TIME = rf"(?:,?{_CLOCK}(?: ?[AaPp][Mm])?(?:{ZONE})?)?"
_MONTH = (
    "(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_WEEKDAY = "(?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day, )"
_SMALL, _LARGE = "(?:0?[1-9]|1[0-2])", "(?:1[3-9]|2[0-9]|3[01])"


def _year_last(first: str, second: str) -> str:
    # With a short year, 1.2.10 is a version and 01.02.10 a date.
    dotted = rf"{first}\.{second}\.\d\d".replace("0?", "0")
    return rf"(?:{first}[-/.]{second}[-/.]\d{{4}}|{first}/{second}/\d\d|{dotted}){_TIME}"


_OTHERS = {
    Form.DATE: rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[- ]{_MONTH}[- ]\d\d(?:\d\d)?"
    rf"|\d\d?/?{_MONTH}/?\d{{4}}|{_WEEKDAY}?{_MONTH} \d\d?,? \d{{4}}){_TIME}",
    Form.DAY_FIRST: _year_last(_LARGE, _SMALL),
    Form.MONTH_FIRST: _year_last(_SMALL, _LARGE),
    Form.EITHER_FIRST: _year_last(_SMALL, _SMALL),
    Form.BOOLEAN: "(?i:true|false)",
    Form.AMOUNT: _AMOUNT,
    Form.ERROR: r"#(?:DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|###+)",
}
_NO_MERE_WORD = rf"(?:[^A-Za-z]|{_MONEY}|{_WEEKDAY}|{_MONTH} \d|(?i:inf)).*|(?i:true|false)"
_BEFORE_YEAR = r"\d\d?[/.]\d\d?[/.]|\d\d?[- ][A-Za-z]+[- ]"
_SWAP = bytes.maketrans(b".,", b",.")
_FEW = 200  # Arrow compiles a pattern on each call, which takes as long as Python needs for these.


def matches(text: Any, pattern: str) -> Bools:
    """Return which cells are wholly of a pattern."""
    if len(text) > _FEW:
        return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$").fill_null(False))
    match = re.compile(pattern, re.ASCII).fullmatch
    return np.array([cell is not None and bool(match(cell)) for cell in text.to_pylist()], bool)


def with_points(text: Any, decimal: str | None) -> Any:
    """Return text in which the decimal mark is a point, and any other mark a comma."""
    if decimal != ",":
        return text
    present, ends, characters = text.buffers()
    swapped = pa.py_buffer(characters.to_pybytes().translate(_SWAP))
    return pa.Array.from_buffers(text.type, len(text), [present, ends, swapped], offset=text.offset)


def forms_of(text: Any, decimal: str | None) -> Ints:
    """Return each cell's `Form`. With no decimal mark known, no number has a comma."""
    forms = np.where(np.asarray(text.is_null()), Form.MISSING, Form.WORD)

    def mark(form: Form, source: Any, pattern: str) -> None:
        if (open_ := forms == Form.WORD).any():
            cells = source if open_.all() else source.filter(open_)
            forms[np.flatnonzero(open_)[matches(cells, pattern)]] = form

    if matches(text, _NO_MERE_WORD).any():
        points = with_points(text, decimal)
        grouped = f"|{_GROUPED}" if decimal else ""
        mark(Form.WHOLE, points, rf"{_SIGN}(?:0|[1-9]\d{{0,14}}|{_SPACED}{grouped})")
        mark(Form.PADDED, points, r"0\d+")
        mark(Form.LONG, points, rf"{_SIGN}[1-9]\d{{15,18}}")
        mark(Form.HUGE, points, rf"{_SIGN}\d{{20,}}")
        mark(Form.AMOUNT, points, _TOO_LARGE)
        mark(Form.FRACTION, points, _NUMBER if decimal else _PLAIN)
        for form, pattern in _OTHERS.items():
            mark(form, text, pattern)
        for source in (text, with_points(text, ",")):
            mark(Form.OTHER_MARK, source, _NUMBER)
        long = np.flatnonzero(forms == Form.LONG)
        values = _bare(text.take(long)).to_pylist()
        forms[long[[not -(2**63) <= int(value) < 2**63 for value in values]]] = Form.HUGE
    return np.asarray(forms, np.int8)


def marks_used(text: Any) -> tuple[Bools, Bools, Bools]:
    """Return which cells need a decimal point, which a decimal comma, and which may have either."""
    point, comma = np.zeros((2, len(text)), bool)
    is_marked = pc.or_(pc.match_substring(text, "."), pc.match_substring(text, ","))
    own = np.asarray(is_marked.fill_null(False))
    if own.any():
        text = pc.utf8_trim_whitespace(text.filter(own))
        point[own], comma[own] = matches(text, _NUMBER), matches(with_points(text, ","), _NUMBER)
    return point & ~comma, comma & ~point, point & comma


def _bare(text: Any) -> Any:
    text = pc.replace_substring(text, "\u2212", "-")
    return pc.replace_substring_regex(text, rf"^\+|[,{_SPACES}]", "")


def to_numbers(text: Any, decimal: str | None, dtype: np.dtype[Any]) -> Array:
    """Return the values of cells that are all numbers."""
    text, type_ = with_points(text, decimal), pa.from_numpy_dtype(dtype)
    with suppress(pa.ArrowInvalid):
        return np.asarray(text.cast(type_))
    return np.asarray(_bare(text).cast(type_))


def to_times(text: Any, order: str | None, unit: str, is_zoned: bool) -> Array:
    """Return the values of cells that all look like dates: in UTC if zoned, NaT if impossible."""
    with suppress(pa.ArrowInvalid):
        return np.asarray(text.cast(pa.timestamp(unit, "UTC" if is_zoned else None)))
    year_first = r"\3-\2-\1" if order == "dmy" else r"\3-\1-\2"
    for pattern, replacement in (
        (rf"^({_BEFORE_YEAR})(69|[7-9]\d)\b", r"\119\2"),  # As POSIX has it.
        (rf"^({_BEFORE_YEAR})(\d\d)\b", r"\120\2"),
        (r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}),?", year_first),
        (r"^(\d{4})[/.](\d\d?)[/.]", r"\1-\2-"),
    ):
        text = pc.replace_substring_regex(text, pattern, replacement)
    cells = np.asarray(text)
    times = np.full(len(cells), np.datetime64("NaT", unit))  # type: ignore[call-overload]
    # The lenient parser would take 2024-13-01 for the 13th of January.
    is_possible = ~matches(text, r"\d{4}-(?:1[3-9]|[2-9]\d)-.*")
    for format_ in ("ISO8601", "mixed"):
        open_ = np.isnat(times) & is_possible
        parsed = pd.to_datetime(cells[open_], format=format_, utc=True, errors="coerce")
        times[open_] = parsed.tz_localize(None).as_unit(unit).to_numpy()
    return np.asarray(times)
