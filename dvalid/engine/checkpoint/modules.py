"""Tell installed libraries from a user's own modules, and identify the code of each."""

import platform
import sys
import sysconfig
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from dvalid.fingerprint import fingerprint

CORE = ("dvalid", "dask", "numpy", "pandas", "scipy", "sklearn", "xarray", "zarr")
RESULTS_SINCE = "0.2.0"
"""The last release that changed a result. Raising it makes checkpoints redo their work."""

_INSTALLED = {"site-packages", "dist-packages"}
_MOST_READ = 2**25  # A larger file is known by its size.


def versions() -> dict[str, str]:
    """Return the versions of the packages that every study uses."""
    return {name: import_module(name).__version__ for name in CORE}


def environment() -> dict[str, str]:
    """Return the versions on which saved work depends."""
    return versions() | {"dvalid": RESULTS_SINCE, "python": platform.python_version()}


def is_library(name: Any) -> bool:
    """Return whether a module is installed, and so is known by its package's stamp."""
    if not isinstance(name, str) or name == "__main__":
        return False
    package = name.partition(".")[0]
    if package in CORE:
        return True
    place = file_of(name) or file_of(package)
    return _is_installed(place) if place else package in sys.stdlib_module_names


def stamp(name: str) -> Any:
    """Return what changes when a library is replaced, or when a user's module is edited.

    Worker processes import a module's file, which need not be what this process once loaded.
    """
    package = name.partition(".")[0]
    if not is_library(name):
        place = None if name == "__main__" else file_of(name)
        return _content(Path(place)) if place else None
    if package in CORE or package in sys.stdlib_module_names:
        return None  # The environment has these.
    module = sys.modules.get(package)
    # A package of one's own is often installed again under the same version.
    folders = getattr(module, "__path__", None)
    paths = [p for f in folders for p in Path(f).rglob("*")] if folders else [file_of(package)]
    files = sorted(Path(path) for path in paths if path and "__pycache__" not in str(path))
    return str(getattr(module, "__version__", "")), fingerprint(list(map(_content, files)))


def file_of(name: str) -> str | None:
    """Return the file of a module that is loaded."""
    module = sys.modules.get(name)
    place = getattr(module, "__dict__", {}).get("__file__")
    return place if isinstance(place, str) else None


@cache
def _is_installed(place: str) -> bool:
    path = Path(place)
    return not _INSTALLED.isdisjoint(path.parts) or path.is_relative_to(
        sysconfig.get_path("stdlib")
    )


def _content(path: Path) -> Any:
    if not path.is_file():
        return None
    size = path.stat().st_size
    return size if size > _MOST_READ else fingerprint(np.fromfile(path, np.uint8))
