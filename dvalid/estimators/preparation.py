"""The pipeline steps that turn a dataset's columns into numbers."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder

from dvalid.arrays import Floats
from dvalid.data.source import Source
from dvalid.engine.attached import Attached
from dvalid.engine.base import Job

type Steps = list[tuple[str, Any]]

_MOST_INDICATORS = 32  # For one column. Its rarer categories share the last.
_MOST_CODES = 255  # The most that histogram boosting takes.


@dataclass(frozen=True)
class Columns:
    """What kinds of feature a dataset has. Each is found out only if it is asked for."""

    data: Attached

    @cached_property
    def _kinds(self) -> list[str]:
        return self.data.engine.gather([Job("columns", _kinds, (self.data.handle,))])[0]  # type: ignore[no-any-return]

    @property
    def categories(self) -> list[int]:
        """The positions of text and categories."""
        return [i for i, kind in enumerate(self._kinds) if kind not in "biufmM"]

    @property
    def quantities(self) -> list[int]:
        """The positions of numbers, dates and durations."""
        return [i for i, kind in enumerate(self._kinds) if kind in "biufmM"]

    @property
    def is_sparse(self) -> bool:
        """Whether they are a sparse matrix."""
        return not self._kinds

    @property
    def are_numbers(self) -> bool:
        """Whether all are numbers, perhaps with some missing."""
        return set(self._kinds) <= set("biuf")

    @cached_property
    def are_complete_numbers(self) -> bool:
        """Whether all are numbers, and none is missing."""
        engine, inputs = self.data.engine, (self.data.handle,)
        spans = self.data.source.spans(2 * engine.threads)
        jobs = [Job("gaps", partial(_has_gaps, span), inputs) for span in spans]
        return self.are_numbers and not any(engine.gather(jobs))


def _kinds(source: Source) -> list[str]:
    X = source.read(0, ("X",)).X
    return [] if sparse.issparse(X) else [dtype.kind for dtype in pd.DataFrame(X[:1]).dtypes]


def _has_gaps(span: range, source: Source) -> bool:
    blocks = (source.read(number, ("X",)).X for number in span)
    return any(np.asarray(pd.isna(X.data if sparse.issparse(X) else X)).any() for X in blocks)


def numeric(columns: Columns, scaling: Steps) -> Steps:
    """Return the steps to a full table of numbers. With few steps, a faster route may serve."""
    for _, scaler in scaling:
        scaler.set_params(with_mean=not columns.is_sparse)
    if columns.are_complete_numbers:
        return scaling
    filling = [("fill", SimpleImputer(strategy="median", keep_empty_features=True)), *scaling]
    if columns.are_numbers:
        return filling
    indicators = OneHotEncoder(
        handle_unknown="infrequent_if_exist", max_categories=_MOST_INDICATORS, sparse_output=False
    )
    return _by_kind(columns, indicators, filling)


def coded(columns: Columns) -> Steps:
    """Return the steps to the categories' numbers, then the other columns; NaN stays NaN."""
    codes = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=_MOST_CODES
    )
    return [] if columns.are_numbers else _by_kind(columns, codes, [])


def _by_kind(columns: Columns, encoder: Any, after: Steps) -> Steps:
    quantities = Pipeline([("numbers", FunctionTransformer(as_numbers)), *after])
    parts = [
        ("categories", encoder, columns.categories),
        ("quantities", quantities, columns.quantities),
    ]
    return [("columns", ColumnTransformer([part for part in parts if part[2]]))]


def as_numbers(table: pd.DataFrame) -> Floats:
    """Return numbers as floats, and dates and durations as days."""
    return np.column_stack([_as_floats(column) for _, column in table.items()])


def _as_floats(column: Any) -> Any:
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, tz=column.dt.tz)
    if column.dtype.kind == "m":
        column = column.dt.total_seconds() / 86_400
    return column.to_numpy(np.float64, na_value=np.nan)
