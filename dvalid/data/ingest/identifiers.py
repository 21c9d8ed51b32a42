"""Columns that only tell rows apart. A model would learn the order of the file from them."""

import re

import numpy as np
import pandas as pd

from dvalid.data.ingest.forms import Form
from dvalid.data.ingest.kinds import family
from dvalid.data.ingest.survey import Survey

_FEW_LABELS = 10
_FEW_NUMBERS = 20  # In fewer rows, distinct values or a run may be chance.
_DISTINCT = "an identifier: its values hardly repeat"
_ROW = "row|sample|record|case|obs|subject|patient|customer|client|user|order"
_THING = "account|member|employee|student|passenger|invoice|transaction|loan|item|product|serial"
_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|key|idx|no|nr|serial)\.?|id[\W_\d].*|#|name|index|level_0|\.\.\.1"
    rf"|{_ROW}|({_ROW}|{_THING})([\W_]?(id|names?|no|nr|num|number|code|#)){{1,2}})"
    r"|.*[a-z]I[dD]|[A-Z]ID"
)


def reason_to_leave_out(survey: Survey, i: int, n_rows: int) -> str | None:
    """Return why a column that the user did not name is no feature."""
    tally, n_plain = survey.words.get(i), survey.numbers.count[i]
    n_cells = n_plain + (tally.forms.total() if tally else 0)
    if not n_cells:
        return "it is empty"
    is_named_so = bool(_NAME.fullmatch(survey.roles.names[i]))
    if tally and not n_plain and tally.is_distinct:
        is_long = tally.count(Form.LONG) == n_cells
        is_whole = tally.count(Form.WHOLE, Form.LONG, Form.PADDED, Form.HUGE, Form.WORD) == n_cells
        is_text = family(survey, i) == "category" and n_cells >= _FEW_LABELS
        if (
            is_text
            or (is_named_so and is_whole and n_cells > 1)
            or (is_long and n_cells >= _FEW_LABELS)
        ):
            return _DISTINCT
    if n_plain == n_rows:
        least = 2 if is_named_so else _FEW_NUMBERS
        if survey.numbers.counts_rows(i, least) or survey.first_numbers.counts_rows(i, least):
            return "an identifier: it counts the rows"
    if is_named_so and n_plain == n_cells and _is_distinct(survey, i):
        return _DISTINCT
    return None


def _is_distinct(survey: Survey, i: int) -> bool:
    """Return whether the first batch has whole numbers that hardly repeat."""
    batch = list(survey.parts[0].box)[1]
    if i in batch.words:
        return False
    values = batch.column(i)
    values = values[np.isfinite(values)]
    return len(pd.unique(values)) > max(0.9 * len(values), 1) and not (values % 1).any()
