"""Which files a source names, and their bytes."""

import bz2
import gzip
import lzma
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import IO, Any

from fsspec.core import url_to_fs

from dvalid.data.ingest.options import listed
from dvalid.data.stores import driver, explained, shown
from dvalid.errors import InputError

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), "text"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
}
_FOREIGN = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".feather", ".tar", ".tgz")


def _unzip(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not re.search("/$|^__MACOSX/", name)]
    if len(names) != 1:
        raise InputError(f"The zip file holds {len(names)} files, not one: {names[:5]}. Unpack it.")
    return archive.open(names[0])


def _through_arrow(codec: str, file: IO[bytes]) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(file, codec)


_UNPACKERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _unzip,
    ".zst": partial(_through_arrow, "zstd"),
    ".lz4": partial(_through_arrow, "lz4"),
}


def _suffixes(path: Any) -> tuple[str, str]:
    """Return the suffix of the format, and that of the compression if there is one."""
    name = PurePath(shown(path).lower())
    if name.suffix in _UNPACKERS:
        return name.with_suffix("").suffix, name.suffix
    return name.suffix, ""


def is_table(path: Any) -> bool:
    """Return whether the suffix of a path, URL or glob is that of a table file."""
    return _suffixes(path)[0] in _FORMATS


@dataclass(frozen=True)
class File:
    """One file on any fsspec file system."""

    system: Any
    path: str

    @property
    def name(self) -> str:
        """The path, without any password or token."""
        return shown(self.path)

    @property
    def format(self) -> str:
        """One of "text", "parquet" and "xlsx"."""
        suffix = _suffixes(self.path)[0]
        if suffix in _FOREIGN:
            raise InputError(f"{self.name} cannot be read. Save it as CSV, Parquet or xlsx.")
        return _FORMATS.get(suffix, "text")

    @property
    def partitions(self) -> list[str]:
        """The columns that a partitioned table keeps in its folders' names, as in year=2024/."""
        return re.findall(r"(?<=/)([^/=]+)=[^/]*(?=/)", self.name)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Yield the unpacked bytes."""
        with self.system.open(self.path, "rb") as file:
            unpack = _UNPACKERS.get(_suffixes(self.path)[1])
            with unpack(file) if unpack else file as unpacked:
                yield unpacked


def find_files(source: Any, storage_options: dict[str, Any] | None) -> list[File]:
    """Return the files of a path, URL, glob or list of those. Part 2 comes before part 10."""
    files = [file for place in listed(source) for file in _matches(place, storage_options)]
    if not files:
        raise InputError(f"source={source!r} names no file. Pass a path, a list or a glob.")
    seen = set()
    for file in files:
        if file in seen:
            raise InputError(
                f"{file.name} is named twice, which would repeat its rows. Name it once."
            )
        seen.add(file)
    return files


def _matches(place: Any, storage_options: dict[str, Any] | None) -> list[File]:
    if not isinstance(place, str | os.PathLike):
        raise InputError(
            f"A {type(place).__name__} is not a file's name. Pass a path, a URL or a glob."
        )
    name = os.fsdecode(place)
    with driver(name, storage_options):
        system, path = url_to_fs(name, **(storage_options or {} if "://" in name else {}))
    with explained(f"{shown(name)} cannot be opened", "Check the path and the right to read it."):
        system.invalidate_cache()  # Or a glob would miss files that are newer than its last use.
        if system.isfile(path):  # A name such as "data [1].csv" is no pattern.
            return [File(system, path)]
        if system.isdir(path):
            raise InputError(
                f"{shown(name)} is a folder. Name its files with a glob, such as "
                f"{shown(name).rstrip('/') + '/*.parquet'!r}."
            )
        found = [
            p for p, info in system.glob(path, detail=True).items() if info["type"] != "directory"
        ]
    # Excel and macOS keep files of their own beside a user's.
    found = [path for path in found if not PurePath(path).name.startswith(("~$", "._"))]
    if not found:
        raise InputError(f"No file is found at {shown(name)}. Check the path.")
    found.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path))
    return [File(system, path) for path in found]
