"""Refuse, by name, columns that a model cannot take."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd
from pandas.api.types import is_list_like
from scipy import sparse

from dvalid.data.dataset import Dataset
from dvalid.errors import DvalidError, InputError

# In the words of NumPy, pandas and scikit-learn.
_NOT_ONE_VALUE = re.compile(r"with a sequence|unhashable type|uniformly strings")
_OTHER_NAMES = re.compile(r"feature names should match|columns are missing")
_ORDER = "dvalid_features_"


def note_order(fitted: Any, data: Dataset) -> None:
    """Record the features' names on a model that keeps none, as of the variables of a grid."""
    if data.axes.features and not hasattr(fitted, "feature_names_in_"):
        vars(fitted)[_ORDER] = list(data.axes.features)
    else:
        vars(fitted).pop(_ORDER, None)


def check_order(fitted: Any, data: Dataset) -> None:
    """Refuse the noted features in another order, which the model would take by position."""
    expected, given = getattr(fitted, _ORDER, []), list(data.axes.features or ())
    if set(expected) == set(given):
        _refuse_names(expected, given)


@contextmanager
def blaming_columns(data: Dataset, fitted: Any = None) -> Iterator[None]:
    """Turn a model's complaint about a dataset's columns into a refusal that names them.

    It cannot be known beforehand, since a pipeline may pick its columns by name, or encode lists.
    """
    try:
        yield
    except (TypeError, ValueError) as error:
        if not isinstance(error, DvalidError):
            if _OTHER_NAMES.search(str(error)) and hasattr(fitted, "feature_names_in_"):
                _refuse_names(list(fitted.feature_names_in_), list(data.feature_names or ()))
            if _NOT_ONE_VALUE.search(str(error)):
                _refuse_lists(data)
        raise


def _refuse_names(expected: list[Any], given: list[Any]) -> None:
    if expected == given:
        return
    known, present = set(expected), set(given)
    if missing := [name for name in expected if name not in present]:
        problem = f"lacks {missing[:10]}"
    elif extra := [name for name in given if name not in known]:
        problem = f"also has {extra[:10]}"
    else:
        problem = f"has them in the order {given[:10]}"
    raise InputError(
        f"The model was fitted on the columns {expected[:10]}{'…' * (len(expected) > 10)}, and the "
        f"data {problem}. Pass the same columns in the same order."
    )


def _refuse_lists(data: Dataset) -> None:
    for field in ("X", "y"):
        values = getattr(data.source.columns.get(field), "values", None)  # No store holds lists.
        for name, column in pd.DataFrame(None if sparse.issparse(values) else values).items():
            if column.dtype.kind == "O" and (lists := [*filter(is_list_like, column)]):
                what = f"The column {name!r}" if field == "X" else "The target"
                raise InputError(
                    f"{what} holds several values in a cell, such as {lists[0]!r:.60}, which "
                    "the model cannot take. Give each value a column of its own, or leave it out."
                )
