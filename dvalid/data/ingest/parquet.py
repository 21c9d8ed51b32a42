"""Read Parquet. Numbers stay as they are, and all else is judged as text."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from dvalid.data.ingest.cells import Cells, Table
from dvalid.data.ingest.files import File
from dvalid.data.ingest.header import check_width
from dvalid.data.ingest.options import Options
from dvalid.data.ingest.threads import mapped

BATCH_CELLS = 2**20


def is_flat(type_: Any) -> bool:
    """Return whether a cell of this type is one number, date or text."""
    is_bytes = "binary" in str(type_) or isinstance(type_, pa.BaseExtensionType)
    return not (types.is_nested(type_) or is_bytes)


@contextmanager
def read_parquet(file: File, options: Options) -> Iterator[Table]:
    """Open a Parquet file."""
    from pyarrow.parquet import ParquetFile

    # With the defaults, whole column chunks are held, and none is let go until the end.
    with file.open() as raw, ParquetFile(raw, pre_buffer=False, buffer_size=2**16) as parquet:
        schema = parquet.schema_arrow
        check_width(len(schema), file.name)
        step = min(max(BATCH_CELLS // len(schema), 64), BATCH_CELLS // 16)
        cells = mapped(
            lambda batch: Cells.of_columns([_plain(c, options.decimal) for c in batch.columns]),
            parquet.iter_batches(step, use_threads=False),
        )
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        declared = dict(zip(schema.names, schema.types, strict=True))
        notes = [f"{n!r} is in seconds." for n, t in declared.items() if types.is_duration(t)]
        yield Table(schema.names, cells, 1, notes, index=index, types=declared)


def _plain(column: Any, decimal: str | None) -> Any:
    type_ = column.type
    if not is_flat(type_):
        return pa.nulls(len(column), pa.string())
    if types.is_integer(type_) or types.is_floating(type_):
        return column.cast(pa.float32()) if type_ == pa.float16() else column
    if types.is_duration(type_):
        ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.divide(ticks, {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[type_.unit])
    if types.is_dictionary(type_):
        return column
    if types.is_timestamp(type_) and type_.tz:
        naive = column.cast(pa.timestamp(type_.unit)).cast(pa.string())
        return pc.binary_join_element_wise(naive, "Z", "")
    text = column.cast(pa.string())
    return pc.replace_substring(text, ".", decimal or ".") if types.is_decimal(type_) else text
