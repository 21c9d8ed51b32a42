"""Judge each column as a whole: numbers, dates, booleans or text. What is ambiguous is refused."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dvalid.arrays import Bools
from dvalid.data.ingest.batches import Words, has_form
from dvalid.data.ingest.forms import DATES, NUMBERS, Form, forms_of, matches
from dvalid.data.ingest.header import folded
from dvalid.data.ingest.survey import Survey
from dvalid.data.ingest.tallies import ZONED, WordTally
from dvalid.errors import InputError

_NUMBER_LIKE = (*NUMBERS, Form.OTHER_MARK, Form.AMOUNT, Form.ERROR)
_NO_WORDS = WordTally(0)


@dataclass(frozen=True, eq=False)
class Kind:
    """How a column's cells become values."""

    name: str  # "number", "date", "boolean" or "category".
    n_missing: int
    dtype: Any = None  # As it would be if none were missing.
    date_order: str | None = None
    spellings: dict[str, str] | None = None  # Each label as it is written, and as it is stored.
    note: str = ""

    @cached_property
    def _lookup(self) -> tuple[Any, Any]:
        written = pd.Index(list(self.spellings or ()), object)
        stored = self.dtype.categories.get_indexer(list((self.spellings or {}).values()))
        return written, np.append(stored, -1).astype(np.int32)

    def codes(self, text: Any) -> Any:
        """Return the positions of labels among the categories, and -1 for null."""
        written, stored = self._lookup
        return stored[written.get_indexer(pd.Index(text.to_numpy(zero_copy_only=False), object))]


def family(survey: Survey, i: int) -> str:
    """Return what most of a column's cells are."""
    tally, n_plain = survey.words.get(i, _NO_WORDS), survey.numbers.count[i]
    n_cells = tally.forms.total() + n_plain
    if i in survey.roles.numbers or i in survey.roles.weights:
        return "number"
    if i in survey.roles.categories or isinstance(survey.types[i], pa.DictionaryType):
        return "category" if n_cells else "number"
    if n_cells == n_plain:
        return "number"
    if tally.count(Form.BOOLEAN) == n_cells:
        return "boolean"
    if 2 * tally.count(*DATES) >= n_cells:
        return "date"
    if _is_codes(survey, i):
        return "category"
    if 2 * (tally.count(*_NUMBER_LIKE) + n_plain) >= n_cells:
        return "number"
    if not tally.count(*_NUMBER_LIKE):
        return "category"
    # Measurements remain so when most rows say "<LOD" or "?".
    forms = forms_of(pa.array(list(tally.labels), pa.string()), ".")
    return "number" if np.isin(forms, _NUMBER_LIKE).mean() > 0.5 else "category"


def _is_codes(survey: Survey, i: int) -> bool:
    """Return whether a column is all digits, which would lose zeros or digits as numbers."""
    tally = survey.words[i]
    is_digits = tally.count(Form.WHOLE, Form.PADDED, Form.LONG, Form.HUGE) == tally.forms.total()
    is_whole = all(dtype.kind != "f" for dtype in survey.numbers.types(i))
    return is_digits and is_whole and tally.count(Form.PADDED, Form.HUGE) > 0


def judge(survey: Survey, i: int, n_rows: int) -> Kind:
    """Return a column's kind."""
    tally = survey.words.get(i, _NO_WORDS)
    n_missing = n_rows - tally.forms.total() - int(survey.numbers.count[i])
    name = family(survey, i)
    if name == "boolean":
        return Kind(name, n_missing, np.dtype(bool))
    return {"number": _number, "date": _date, "category": _category}[name](
        survey, i, tally, n_missing
    )


def _first(survey: Survey, i: int, *forms: Form) -> tuple[str, int, str]:
    return survey.find(i, lambda words: has_form(words, forms))


def _check_all(survey: Survey, i: int, forms: tuple[Form, ...], what: str) -> None:
    """Refuse the first cell that is of another form."""
    if not (others := survey.words[i].forms.keys() - set(forms)):
        return
    where, row, text = _first(survey, i, *others)
    name = survey.roles.names[i]
    as_text = f"or read the column as text with categories=[{name!r}]"
    if forms == NUMBERS and forms_of(pa.array([text]), None)[0] in (*NUMBERS, Form.OTHER_MARK):
        raise InputError(
            f"{where} has {text!r}, but the file's other numbers leave the decimal mark in doubt. "
            f"Pass decimal='.' or decimal=',' if all have the same mark; write them alike if "
            f"not, {as_text}."
        )
    raise InputError(
        f"{where} has {text!r}, which is not {what}. Correct it; or pass missing=[{text!r}] if it "
        f"means no value, or skip_rows=[{row}] if the row holds units, totals or notes; or leave "
        f"the column out with drop=[{name!r}], {as_text}."
    )


def _number(survey: Survey, i: int, tally: WordTally, n_missing: int) -> Kind:
    dtypes = survey.numbers.types(i)
    if tally.forms:
        _check_all(survey, i, NUMBERS, "a number")
        dtypes.append(np.dtype(float if tally.count(Form.FRACTION, Form.HUGE) else np.int64))
    dtype = np.result_type(*dtypes or [np.dtype(float)])
    if tally.count(Form.LONG, Form.HUGE) and (dtype.kind == "f" or n_missing):
        try:
            where, _, text = survey.find(i, _is_rounded)
        except LookupError:
            return Kind("number", n_missing, np.dtype(float))
        name = survey.roles.names[i]
        raise InputError(
            f"{where} has {text}, which would be rounded in a column of floating-point numbers "
            "or with missing values. Read the column as text with "
            f"categories=[{name!r}], or leave it out with drop=[{name!r}]."
        )
    low, high = survey.numbers.low[i], survey.numbers.high[i]
    is_serial = low > 20_000 and high < 70_000 and "date" in survey.roles.names[i].lower()
    note = "holds numbers, which may be a spreadsheet's count of days" if is_serial else ""
    return Kind("number", n_missing, dtype, note=note)


def _is_rounded(words: Words) -> Bools:
    is_long = has_form(words, (Form.LONG, Form.HUGE))
    values = [int(re.sub(r"\D", "", text)) for text in words.values.filter(is_long).to_pylist()]
    is_long[is_long] = [value >= 2**1023 or int(float(value)) != value for value in values]
    return is_long


def _date(survey: Survey, i: int, tally: WordTally, n_missing: int) -> Kind:
    name = survey.roles.names[i]
    _check_all(survey, i, DATES, "a date")
    if 0 < tally.n_zoned < tally.forms.total():
        where, _, text = survey.find(i, lambda w: has_form(w, DATES) & ~matches(w.values, ZONED))
        raise InputError(
            f"{where} has {text!r}, without the time zone that other rows have. Add it, or leave "
            f"the column out with drop=[{name!r}]."
        )
    order = _date_order(survey, i, tally)
    declared = survey.types[i]
    unit = "ns" if tally.has_nanoseconds else "us"
    zone = getattr(declared, "tz", None) or "UTC"
    dtype = pd.DatetimeTZDtype(unit, zone) if tally.n_zoned else np.dtype(f"M8[{unit}]")
    note = order and f"has the {'day' if order == 'dmy' else 'month'} first"
    return Kind("date", n_missing, dtype, order, note=note or "")


def _date_order(survey: Survey, i: int, tally: WordTally) -> str | None:
    if not tally.count(Form.DAY_FIRST, Form.MONTH_FIRST, Form.EITHER_FIRST):
        return None
    shown = {"dmy": tally.count(Form.DAY_FIRST), "mdy": tally.count(Form.MONTH_FIRST)}
    if not survey.options.date_order and not any(shown.values()):
        where, _, text = _first(survey, i, Form.EITHER_FIRST)
        raise InputError(
            f"{where} has {text!r}, which may have the day or the month first. Pass "
            "date_order='dmy' or date_order='mdy'."
        )
    order = survey.options.date_order or max(shown, key=shown.__getitem__)
    if tally.count(contrary := Form.MONTH_FIRST if order == "dmy" else Form.DAY_FIRST):
        where, row, text = _first(survey, i, contrary)
        raise InputError(
            f"{where} has {text!r}, but the column is read with date_order={order!r}. Write all "
            f"dates alike, pass the other order, or pass skip_rows=[{row}]."
        )
    return order


def _category(survey: Survey, i: int, tally: WordTally, n_missing: int) -> Kind:
    if tally.is_full:
        raise survey.too_many(i)
    is_named = i in survey.roles.categories
    if not is_named:
        _check_all(survey, i, tuple(set(Form) - {Form.ERROR}), "a label")
    spellings = _spellings(survey, i, tally)
    categories = sorted(set(spellings.values()))
    is_ordered = getattr(survey.types[i], "ordered", False)
    if is_ordered:
        words = (batch.words[i] for batch in survey.batches() if i in batch.words)
        written = (label for own in words for label in own.values.to_pylist())
        categories = list(
            dict.fromkeys(spellings[label] for label in written if label in spellings)
        )
    note = "" if is_named else _doubt(survey, i, tally)
    dtype = pd.CategoricalDtype(categories, is_ordered)
    return Kind("category", n_missing, dtype, spellings=spellings, note=note)


def _doubt(survey: Survey, i: int, tally: WordTally) -> str:
    """Return what the report says of a column of text, refusing a doubt that would lose rows."""
    name = survey.roles.names[i]
    if _is_codes(survey, i):
        return (
            "is text, as numbers would lose leading zeros or digits; "
            f"numbers=[{name!r}] reads it as numbers"
        )
    is_doubtful = tally.has_na and "NA" not in survey.options.missing
    if not (is_doubtful and all(re.fullmatch("[A-Z]{2,5}", label) for label in tally.labels)):
        return ""
    if i in survey.roles.labels:
        raise InputError(
            f"{survey.find(i, lambda words: words.is_na)[0]} has 'NA' among codes such as "
            f"{next(iter(tally.labels))!r}. Pass missing=['NA'] if it means no value, or "
            f"categories=[{name!r}] if it is a code too."
        )
    return f"has NA, which is taken as missing; categories=[{name!r}] keeps it as a label"


def _spellings(survey: Survey, i: int, tally: WordTally) -> dict[str, str]:
    """Merge labels into their most common spelling, or keep them apart, if the user said which."""
    if survey.options.label_case == "keep":
        return {label: label for label in tally.labels}
    alike = defaultdict(list)
    for label, _ in tally.labels.most_common():
        alike[folded(label).removesuffix(".")].append(label)
    for common, *rare in alike.values():
        if rare and survey.options.label_case is None:
            where, _, text = survey.find_label(i, rare)
            raise InputError(
                f"{where} has {text!r}, and other rows have {common[:60]!r}. Pass "
                "label_case='merge' if labels that differ only in case, spacing or a final period "
                "are the same, or label_case='keep' if they are not."
            )
    return {label: labels[0] for labels in alike.values() for label in labels}
