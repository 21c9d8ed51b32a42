"""How tables and sparse matrices lie in a store, as a few plain arrays. See docs/data.md."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_bool_dtype, is_numeric_dtype
from scipy import sparse

from dvalid.arrays import Array, Ints
from dvalid.data.columns import dense_row_bytes
from dvalid.data.zarr_arrays import ZarrColumn
from dvalid.errors import InputError
from dvalid.fingerprint import fingerprint

FORMAT = 1
_NO_TEXT = "\x00"


def describe(X: Any) -> dict[str, Any]:
    """Return the JSON that says how features like these are stored."""
    if sparse.issparse(X):
        return {
            "layout": "sparse",
            "n_features": X.shape[1],
            "arrays": ["X_ends", "X_indices", "X_data"],
        }
    if not isinstance(X, pd.DataFrame):
        return {"layout": "array", "arrays": ["X"]}
    columns = [_describe_column(name, dtype) for name, dtype in X.dtypes.items()]
    arrays = list(dict.fromkeys(column["array"] for column in columns))
    return {"layout": "table", "columns": columns, "arrays": arrays}


def _describe_column(name: Any, dtype: Any) -> dict[str, Any]:
    column = {"name": plain(name), "dtype": str(dtype)}
    if isinstance(dtype, pd.CategoricalDtype):
        categories = [plain(category) for category in dtype.categories]
        return column | {"array": "X_codes", "categories": categories, "ordered": dtype.ordered}
    if dtype.kind in "mM":
        return column | {"array": "X_times"}
    if is_numeric_dtype(dtype) or is_bool_dtype(dtype):
        return column | {"array": f"X_{dtype if isinstance(dtype, np.dtype) else 'float64'}"}
    return column | {"array": "X_text"}


def plain(value: Any) -> Any:
    """Return a name or a label as JSON can hold it: a number or text."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if isinstance(value, str | int | float) else str(value)


def flatten(X: Any, description: dict[str, Any], n_stored: int) -> dict[str, Array]:
    """Return what to append to each array, given how many sparse entries are already stored."""
    if description["layout"] == "array":
        return {"X": X}
    if description["layout"] == "sparse":
        ends = X.indptr[1:].astype(np.int64) + n_stored
        return {"X_ends": ends, "X_indices": X.indices.astype(np.int32), "X_data": X.data}
    stored: dict[str, list[Array]] = {name: [] for name in description["arrays"]}
    for column, (_, values) in zip(description["columns"], X.items(), strict=True):
        stored[column["array"]].append(_flatten_column(values, column["array"]))
    return {name: np.stack(columns, axis=1) for name, columns in stored.items()}


def _flatten_column(values: "pd.Series[Any]", array: str) -> Array:
    if array == "X_codes":
        return values.cat.codes.to_numpy(np.int32)
    if array == "X_times":
        return values.astype(np.int64).to_numpy()
    if array == "X_text":
        lossless = infer_dtype(values.dropna()) in ("string", "empty")
        flat = values.astype(object).where(values.notna(), _NO_TEXT).to_numpy()
    elif isinstance(values.dtype, np.dtype):
        return values.to_numpy()
    else:
        flat = values.to_numpy(np.float64, na_value=np.nan)
        lossless = values.dtype.kind not in "iu" or not (np.abs(flat) >= 2**53).any()
    if not lossless:
        raise InputError(
            f"The column {values.name!r} ({values.dtype}) cannot be stored without loss. "
            "Convert it to a NumPy number type, to text or to a category."
        )
    return flat  # type: ignore[no-any-return]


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
        return sparse.csr_matrix((data, indices, ends - ends[0]), (stop - start, *self.row_shape))

    def _read_table(self, start: int, stop: int) -> pd.DataFrame:
        columns = self.description["columns"]
        parts = [
            pd.DataFrame(
                (values := array.read(start, stop)),
                index=pd.RangeIndex(start, stop),
                columns=[i for i, column in enumerate(columns) if column["array"] == name],
                dtype=values.dtype,
                copy=False,
            )
            for name, array in self.arrays.items()
        ]
        table = pd.concat(parts, axis=1).sort_index(axis=1)
        for i, column in enumerate(columns):
            if column["array"] != f"X_{column['dtype']}":
                table[i] = _restore_column(table[i], column)
        return table.set_axis([column["name"] for column in columns], axis=1)


def _restore_column(values: "pd.Series[Any]", column: dict[str, Any]) -> Any:
    if column["array"] == "X_codes":
        return pd.Categorical.from_codes(values, column["categories"], column["ordered"])
    if column["array"] == "X_text":
        values = values.where(values.to_numpy() != np.array(_NO_TEXT, object), np.nan)
    return values.astype(column["dtype"])
