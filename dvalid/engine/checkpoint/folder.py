"""The files of a checkpoint, each of which appears whole or not at all."""

import os
import posixpath
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import dask.config
import fsspec
from fsspec.implementations.local import LocalFileSystem

from dvalid.data.stores import driver, explained, remember_of, shown
from dvalid.errors import InputError, StoreError

FORMAT = 1
_OWN = "dvalid-checkpoint"  # Nothing beside this subfolder is ever touched.
_MARK = "format-"  # An empty file has the version in its name, where it cannot be torn.


def locate(place: Any) -> tuple[Any, str]:
    """Return the file system and the absolute path of a path, a URL or an fsspec mapper."""
    if isinstance(place, fsspec.FSMap):
        remember_of(place.fs, place.root)
        return place.fs, place.root
    if not isinstance(place, str | os.PathLike) or not (name := os.fsdecode(place)):
        given = repr(place) if isinstance(place, str | int) else f"A {type(place).__name__}"
        raise InputError(f"{given} is no place for a checkpoint. Pass a folder's path or URL.")
    if "://" not in name:
        return LocalFileSystem(), str(Path(name).expanduser().absolute())
    with driver(name, None):
        return fsspec.url_to_fs(name)  # type: ignore[no-any-return]


@dataclass(frozen=True, repr=False)
class Folder:
    """dvalid's own part of the place that a user names."""

    files: Any
    root: str
    name: str  # For messages.

    @classmethod
    def at(cls, place: Any) -> Self:
        """Return the folder, which need not exist."""
        files, path = locate(place)
        name = shown(path if isinstance(place, fsspec.FSMap) else os.fsdecode(place))
        return cls(files, posixpath.join(path, _OWN), name)

    def is_marked(self) -> bool:
        """Return whether this is a checkpoint, refusing one of a newer format."""
        marks = [name.removeprefix(_MARK) for name in self.sizes("") if name.startswith(_MARK)]
        newest = max(map(int, filter(str.isdecimal, marks)), default=0)
        if newest > FORMAT:
            raise StoreError(
                f"The checkpoint {self.name} has format {newest}, and this dvalid reads up to "
                f"{FORMAT}. Upgrade dvalid, or name another folder."
            )
        return bool(newest)

    def mark(self) -> None:
        """Make this a checkpoint, which also proves before any fit that it can be written."""
        self.is_marked()
        self.write(f"{_MARK}{FORMAT}", [])

    def sizes(self, within: str) -> dict[str, int]:
        """Return the size of each file in a subfolder."""
        with self._reading(), suppress(FileNotFoundError, NotADirectoryError):
            self.files.invalidate_cache()
            listed = self.files.ls(posixpath.join(self.root, within), detail=True)
            return {posixpath.basename(f["name"]): f["size"] for f in listed if f["type"] == "file"}
        return {}

    def heads(self, lengths: Mapping[str, int]) -> list[bytes]:
        """Return so many of each file's first bytes; none if it has been removed."""
        paths = [posixpath.join(self.root, name) for name in lengths]
        with self._reading():
            heads = self.files.cat_ranges(paths, [0] * len(paths), list(lengths.values()))
            for head in heads:
                if isinstance(head, Exception) and not isinstance(head, FileNotFoundError):
                    raise head
        return [b"" if isinstance(head, Exception) else head for head in heads]

    @contextmanager
    def opened(self, name: str) -> Iterator[IO[bytes]]:
        """Yield a file, or its copy, on this machine's disk."""
        path = posixpath.join(self.root, name)
        with self._reading(), _staging() as staged:
            if not isinstance(self.files, LocalFileSystem):
                self.files.get_file(path, path := str(staged))
            file = Path(path).open("rb")  # noqa: SIM115
        with file:
            yield file

    def write(self, name: str, parts: Iterable[Any]) -> None:
        """Write a file, replacing any other of that name at one stroke."""
        with explained(
            f"The checkpoint {self.name} cannot be written",
            "What it already holds is intact. Make room or get the right to write there, and run "
            "the same call again; or name another folder.",
        ):
            write_whole(self.files, posixpath.join(self.root, name), parts)

    def _reading(self) -> AbstractContextManager[None]:
        remedy = "Check the path and the right to read it."
        return explained(f"The checkpoint {self.name} cannot be read", remedy)


def write_whole(files: Any, path: str, parts: Iterable[Any]) -> None:
    """Write a file that no reader can see before it is complete."""
    draft = f"{path}.{uuid.uuid4().hex}.tmp"
    if isinstance(files, LocalFileSystem):
        _write_here(Path(path), Path(draft), parts)
        return
    with _staging() as staged:
        with staged.open("wb") as file:
            file.writelines(parts)
        if files.async_impl:  # An object store shows no object until it is whole.
            files.put_file(str(staged), path)
            return
        files.makedirs(posixpath.dirname(path), exist_ok=True)
        files.put_file(str(staged), draft)
        files.mv(draft, path)


@contextmanager
def _staging() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=dask.config.get("temporary-directory", None)) as folder:
        yield Path(folder, "file")


def _write_here(path: Path, draft: Path, parts: Iterable[Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("xb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
