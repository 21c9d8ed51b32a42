"""How tables and sparse matrices lie in a store, as a few plain arrays. See docs/data.md."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_bool_dtype, is_numeric_dtype
from scipy import sparse

from dvalid.arrays import Array, Ints
from dvalid.data.columns import dense_row_bytes
from dvalid.data.labels import TEXT
from dvalid.data.zarr_arrays import ZarrColumn
from dvalid.errors import InputError
from dvalid.fingerprint import fingerprint

FORMAT = 1
_LOSSES = TypeError, ValueError, NotImplementedError  # What pandas raises for a failed conversion.
_NO_TEXT = np.array("\x00", object)  # As plain text, NumPy would strip it to "".


def describe(X: Any) -> dict[str, Any]:
    """Return the JSON that says how features like these are stored."""
    if sparse.issparse(X):
        return {
            "layout": "sparse",
            "n_features": int(X.shape[1]),
            "is_matrix": sparse.isspmatrix(X),
            "arrays": ["X_ends", "X_indices", "X_data"],
        }
    if not isinstance(X, pd.DataFrame):
        return {"layout": "array", "arrays": ["X"]}
    columns = [_describe_column(name, dtype) for name, dtype in X.dtypes.items()]
    arrays = list(dict.fromkeys(column["array"] for column in columns))
    return {"layout": "table", "columns": columns, "arrays": arrays}


def _describe_column(name: Any, dtype: Any) -> dict[str, Any]:
    column = {"name": plain(name), "dtype": _dtype_name(dtype)}
    if isinstance(dtype, pd.CategoricalDtype):
        return column | {
            "array": "X_codes",
            "categories": [plain(category) for category in dtype.categories],
            "categories_dtype": _dtype_name(dtype.categories.dtype),
            "ordered": bool(dtype.ordered),
        }
    if dtype.kind in "mM":
        return column | {"array": "X_times"}
    if is_numeric_dtype(dtype) or is_bool_dtype(dtype):
        return column | {"array": f"X_{dtype if isinstance(dtype, np.dtype) else 'float64'}"}
    return column | {"array": "X_text"}


def _dtype_name(dtype: Any) -> str:
    """Return a name that pandas reads back as the same type; `str` confuses the text types."""
    if isinstance(dtype, pd.StringDtype) and dtype.name == "string":
        return f"string[{dtype.storage}]"
    return "utf8[pyarrow]" if str(dtype) == "string[pyarrow]" else str(dtype)


def plain(value: Any) -> Any:
    """Return a name or a label as JSON can hold it: a number or text."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if isinstance(value, str | int | float) else str(value)


def prepared(description: dict[str, Any]) -> dict[str, Any]:
    """Return a description with each list of categories as its type, which is slow to make."""

    types: dict[str, Any] = {}  # The columns of a wide table tend to have the same categories.

    def prepare(column: dict[str, Any]) -> dict[str, Any]:
        if "categories" not in column:
            return column
        if (key := repr(column | {"name": None})) not in types:
            types[key] = _categorical(column)
        return column | {"categories": types[key]}

    return description | {"columns": list(map(prepare, description.get("columns", ())))}


def _categorical(column: dict[str, Any]) -> Any:
    with suppress(*_LOSSES):
        categories = pd.Index(column["categories"], object).astype(column["categories_dtype"])
        return pd.CategoricalDtype(categories, column["ordered"])
    raise _unstorable(column["name"], column["dtype"])


def flatten(X: Any, description: dict[str, Any], n_stored: int) -> dict[str, Array]:
    """Return what to append to each array, given how many sparse entries are already stored.

    The description is a `prepared` one.
    """
    if description["layout"] == "array":
        return {"X": _flatten_array(np.asarray(X))}
    if description["layout"] == "sparse":
        ends = X.indptr[1:].astype(np.int64) + n_stored
        indices = X.indices.astype(np.int32 if X.shape[1] < 2**31 else np.int64)
        return {"X_ends": ends, "X_indices": indices, "X_data": X.data}
    columns = description["columns"]
    if X.shape[1] != len(columns):
        raise InputError(
            f"X has {len(columns)} columns in the first rows and {X.shape[1]} later on. Give all "
            "rows the same columns."
        )
    return {
        name: _flatten_columns(X.iloc[:, own], [columns[i] for i in own], name)
        for name, own in _positions(description).items()
    }


def _positions(description: dict[str, Any]) -> dict[str, list[int]]:
    """Return which of a table's columns each array holds."""
    positions: dict[str, list[int]] = {name: [] for name in description["arrays"]}
    for i, column in enumerate(description["columns"]):
        positions[column["array"]].append(i)
    return positions


def _flatten_columns(table: Any, columns: list[dict[str, Any]], array: str) -> Array:
    if all(array == f"X_{dtype}" for dtype in set(table.dtypes)):
        return np.ascontiguousarray(table.to_numpy())
    own = zip(table.items(), columns, strict=True)
    return np.stack([_flatten_column(values, column) for (_, values), column in own], axis=1)


def _flatten_array(X: Array) -> Array:
    if X.dtype.kind in "biufcmM":
        return X
    if X.dtype.kind == "T" or infer_dtype(X.ravel(), skipna=False) == "string":
        return X.astype(TEXT)
    raise InputError(
        f"X ({X.dtype}) holds neither numbers nor only text. Convert it, or pass a DataFrame."
    )


def _flatten_column(values: Any, column: dict[str, Any]) -> Array:
    """Return a column as it is stored, having checked that it comes back the same."""
    array = column["array"]
    if array == f"X_{values.dtype}":
        return np.asarray(values)
    with suppress(*_LOSSES):
        if array == "X_codes" and _has_categories(values.dtype, column):
            return np.asarray(values.array.codes, np.int32)
        flat = _encode_column(values, array)
        read = flat.astype(object) if flat.dtype == TEXT else flat
        back = _restore_column(read, values.index, column)
        if back.isna().equals(values.isna()) and back.dropna().equals(values.dropna()):
            return flat
    raise _unstorable(values.name, values.dtype)


def _unstorable(name: Any, dtype: Any) -> InputError:
    return InputError(
        f"The column {name!r} ({dtype}) cannot be stored without loss. Give it one "
        "type in all rows: a NumPy number or time, text, or a category of those."
    )


def _has_categories(dtype: Any, column: dict[str, Any]) -> bool:
    if not isinstance(dtype, pd.CategoricalDtype) or dtype.ordered != column["ordered"]:
        return False
    stored = column["categories"].categories
    return bool(dtype.categories.dtype == stored.dtype and dtype.categories.equals(stored))


def _encode_column(values: Any, array: str) -> Array:
    if array == "X_codes":
        return np.asarray(values.astype("category").cat.codes, np.int32)
    if array == "X_times":
        return np.asarray(values.astype(np.int64))
    if array == "X_text":
        return np.where(values.isna(), _NO_TEXT, values.to_numpy(object)).astype(TEXT)
    return np.asarray(values.to_numpy(np.float64, na_value=np.nan))


@dataclass(frozen=True, eq=False)
class PackedColumn:
    """A table or a sparse matrix, read from the arrays that `flatten` filled."""

    description: dict[str, Any]
    arrays: Mapping[str, ZarrColumn]

    @property
    def _first(self) -> ZarrColumn:
        return self.arrays[self.description["arrays"][0]]

    @property
    def row_shape(self) -> tuple[int, ...]:
        return (self.description.get("n_features") or len(self.description["columns"]),)

    @property
    def row_bytes(self) -> int:
        if "X_data" in self.arrays:
            return 12 * self.arrays["X_data"].n_rows // self.n_rows + 8
        return dense_row_bytes(self.row_shape)

    @property
    def n_rows(self) -> int:
        return self._first.n_rows

    @property
    def edges(self) -> Ints:
        return self._first.edges

    @property
    def n_filled(self) -> int:
        return sum(array.n_filled for array in self.arrays.values())

    def read(self, start: int, stop: int) -> Any:
        return (
            self._read_sparse(start, stop)
            if "X_data" in self.arrays
            else self._read_table(start, stop)
        )

    def fingerprint(self) -> str:
        return fingerprint(
            self.description, *(array.fingerprint() for array in self.arrays.values())
        )

    def _read_sparse(self, start: int, stop: int) -> Any:
        ends = self._first.read(max(start - 1, 0), stop)
        ends = ends if start else np.concatenate([[0], ends])
        data, indices = (
            self.arrays[n].read(int(ends[0]), int(ends[-1])) for n in ("X_data", "X_indices")
        )
        # Unlike the array, the matrix narrows its indices to 32 bits, which estimators expect.
        rows = sparse.csr_matrix((data, indices, ends - ends[0]), (stop - start, *self.row_shape))
        return rows if self.description["is_matrix"] else sparse.csr_array(rows)

    def _read_table(self, start: int, stop: int) -> Any:
        (positions, names, encoded), index = self._plan, pd.RangeIndex(start, stop)
        parts = []
        for name, array in self.arrays.items():
            values, own, coded = array.read(start, stop), positions[name], encoded[name]
            if coded:
                restored = {
                    own[j]: _restore_column(values[:, j], index, column)
                    for j, column in coded.items()
                }
                parts.append(pd.DataFrame(restored, copy=False))
                values, own = (np.delete(each, list(coded), -1) for each in (values, own))
            if len(own):
                parts.append(pd.DataFrame(values, index, own, values.dtype, copy=False))
        table = pd.concat(parts, axis=1).sort_index(axis=1) if len(parts) > 1 else parts[0]
        table.columns = names.copy()
        return table

    @cached_property
    def _plan(self) -> tuple[dict[str, Ints], Any, dict[str, dict[int, Any]]]:
        """Each array's columns, all names, and which columns of each are not stored as they are.

        A block of a wide table has few rows, so going through its columns would cost the most.
        """
        columns, positions = prepared(self.description)["columns"], _positions(self.description)
        return (
            {name: np.array(own) for name, own in positions.items()},
            pd.Index([column["name"] for column in columns]),
            {
                name: {
                    j: columns[i] for j, i in enumerate(own) if name != f"X_{columns[i]['dtype']}"
                }
                for name, own in positions.items()
            },
        )


def _restore_column(flat: Array, index: Any, column: dict[str, Any]) -> Any:
    if column["array"] == "X_codes":
        return pd.Series(
            pd.Categorical.from_codes(flat, dtype=column["categories"]), index, copy=False
        )
    values = pd.Series(flat, index, flat.dtype)
    if column["array"] == "X_text":
        values = values.where(flat != _NO_TEXT, np.nan)
    return values.astype(column["dtype"])
