"""Open what a command is given as data: a store, or table files."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from glob import glob
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

import dvalid as dv
from dvalid.block import Block
from dvalid.data.ingest import is_table
from dvalid.data.stores import shown
from dvalid.engine.checkpoint.modules import RESULTS_SINCE
from dvalid.errors import InputError
from dvalid.fingerprint import fingerprint

IN_MEMORY_BYTES = 2**28
"""A table up to this size is held in memory, so that it reaches a cluster with no shared disk."""

_OF_STORES = ("target", "features", "groups", "weights", "pos_label", "missing_chunks")


def ingested(sources: Sequence[str], store: Any, options: dict[str, Any]) -> Any:
    """Return the dataset of table files, written to a store."""
    if not (given := _given(options)).get("target"):
        raise InputError("A table needs --target, the name of the column to predict. Pass it.")
    return dv.ingest(list(sources), store, **given)


@contextmanager
def opened(
    sources: Sequence[str], options: dict[str, Any], out: str | None, client: Any
) -> Iterator[dv.Dataset]:
    """Yield a dataset whose fingerprint is the same in the next run, so that `out` can resume."""
    if len(sources) == 1 and not (is_table(sources[0]) or os.path.isfile(sources[0])):  # noqa: PTH113
        yield _open_store(sources[0], _given(options), client)
        return
    if options.pop("missing_chunks"):
        raise InputError("--missing-chunks is for a zarr store, not a table file. Leave it out.")
    kept = _place_to_keep(sources, options, out)
    if kept and kept.exists():
        yield dv.open_dataset(kept)
        return
    with TemporaryDirectory(prefix="dvalid-") as folder:
        data = ingested(sources, store := Path(folder, "table.zarr"), options)
        click.echo(data.report, err=True)
        if data.n_rows * data.source.columns["X"].row_bytes <= IN_MEMORY_BYTES:
            yield _in_memory(data)
        else:
            yield _moved(store, kept) if kept else data


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """Drop the options that were left out. One value of a repeatable option stands alone."""
    return {
        name: (value[0] if len(value) == 1 else list(value)) if isinstance(value, tuple) else value
        for name, value in options.items()
        if value not in (None, ())
    }


def _open_store(store: str, options: dict[str, Any], client: Any) -> dv.Dataset:
    if others := [f"--{name.replace('_', '-')}" for name in options if name not in _OF_STORES]:
        raise InputError(
            f"{shown(store)!r} is taken for a zarr store, and {others[0]} is for a file that ends "
            "in .csv, .tsv, .parquet or .xlsx. Leave it out, or check the path."
        )
    data = dv.open_dataset(store, client=client, **options)
    if "pos_label" in options:
        data.pos_label = _as_label(data.pos_label, data.source.read(0, ("y",)).labelled().y)
    return data


def _as_label(text: str, y: Any) -> Any:
    """Return a typed label as the target holds it. One that is no class is refused later."""
    if y.dtype.kind == "b":
        return {"true": True, "false": False}.get(text.lower(), text)
    with suppress(ValueError, OverflowError):
        return y.dtype.type(text).item() if y.dtype.kind in "iuf" else text
    return text


def _in_memory(data: dv.Dataset) -> dv.Dataset:
    rows = Block.join(list(data.source.stream()))
    return dv.Dataset(
        rows.X, rows.y, groups=rows.groups, weights=rows.weights, pos_label=data.pos_label
    )


def _place_to_keep(sources: Sequence[str], options: dict[str, Any], out: str | None) -> Path | None:
    """Name a large table's store after its files and their options, within a local `out`."""
    if out is None or any("://" in place for place in (out, *sources)):
        return None
    names = [found for own in sources for found in sorted({own, *glob(own, recursive=True)})]  # noqa: PTH207
    files = [path.resolve() for path in map(Path, names) if path.is_file()]
    stamps = [(str(f), f.stat().st_size, f.stat().st_mtime_ns, f.stat().st_ctime_ns) for f in files]
    key = fingerprint(stamps, options, RESULTS_SINCE)
    return Path(out, f"table-{key[:16]}.zarr") if files else None


def _moved(store: Path, kept: Path) -> dv.Dataset:
    """Move a store so that it appears whole, even from another disk."""
    kept.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=kept.parent) as beside:
        Path(shutil.move(store, beside)).rename(kept)
    return dv.open_dataset(kept)
