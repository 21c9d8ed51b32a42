"""A table that holds exact values, and prints them rounded to their uncertainty."""

import html
import math
import textwrap
from typing import Any

import pandas as pd
from pandas.api.types import is_float_dtype

from dvalid.text import printable

_NOTE_WIDTH = 100


def to_uncertainty(value: float, low: float, high: float) -> str:
    """Return a value and its interval, to two digits of half the interval's width.

    Examples
    --------
    >>> to_uncertainty(0.123456, 0.08123, 0.16789), to_uncertainty(51234.5, 48000.1, 54469.0)
    ('0.123 [0.081, 0.168]', '51200 [48000, 54500]')
    """
    half = (high - low) / 2
    if not (math.isfinite(value) and 0 < half < math.inf):
        return f"{value:.4g}" if math.isfinite(value) else str(value).replace("nan", "NaN")
    size = max(abs(value), abs(low), abs(high))
    # A width that is only rounding error is not worth its digits.
    last = max(math.floor(math.log10(half)) - 1, math.floor(math.log10(size)) - 9)
    power = 0 if 1e-4 <= size < 1e7 else math.floor(math.log10(size))

    def digits(number: float) -> str:
        rounded = round(number / 10.0**power, power - last) + 0.0  # Adding turns -0.0 into 0.0.
        return f"{rounded:.{max(power - last, 0)}f}" + (f"e{power}" if power else "")

    return f"{digits(value)} [{digits(low)}, {digits(high)}]"


class Table(pd.DataFrame):  # type: ignore[misc]
    """A `pandas.DataFrame` that prints with its intervals in place and its notes below.

    Its values are exact. Whatever is derived from it is a plain `DataFrame`.
    """

    def rounded(self) -> pd.DataFrame:
        """Return the table as it prints: each value that has an interval is text that holds it."""
        return _rounded(self)

    def __repr__(self) -> str:
        with pd.option_context("display.max_columns", None):
            lines = map(printable, repr(self._shown()).split("\n"))
        return "\n".join(
            [*lines, *(textwrap.fill(printable(note), _NOTE_WIDTH) for note in self._notes())]
        )

    def _repr_html_(self) -> str | None:
        shown: Any = self._shown()
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._notes())
        page: str | None = shown._repr_html_()
        return page and page + notes

    def _shown(self) -> pd.DataFrame:
        return _rounded(self, pd.get_option("display.max_rows"))

    def _notes(self) -> list[str]:
        return list(self.attrs.get("notes", ()))


def _rounded(table: pd.DataFrame, n_ends: int | None = None) -> pd.DataFrame:
    """With `n_ends`, only so many rows at each end get their text: pandas prints no others."""
    shown, n_rows = pd.DataFrame(table).copy(), len(table)
    rows = [i for i in range(n_rows) if not n_ends or min(i, n_rows - 1 - i) < n_ends]
    for name in table.columns if table.columns.is_unique else ():
        prefix = "" if name == "difference" and "ci_low" in table else f"{name}_"
        trio = [name, f"{prefix}ci_low", f"{prefix}ci_high"]
        if all(own in shown and is_float_dtype(shown[own]) for own in trio):
            values = shown[trio].to_numpy(float, na_value=math.nan)
            texts = [""] * n_rows
            for i in rows:
                texts[i] = to_uncertainty(*values[i].tolist())
            shown = shown.drop(columns=trio[1:])
            shown[name] = texts
    return shown
