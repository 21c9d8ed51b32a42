"""How good a model really is, on data of any size, from a laptop or a Dask cluster."""

import ast
from importlib import import_module
from pkgutil import get_data

__version__ = "0.3.0"

# Each name is imported on first use, because the libraries behind it take seconds to load.
_HOMES = {
    alias.name: line.module
    for line in ast.parse(get_data(__name__, "__init__.pyi")).body
    if isinstance(line, ast.ImportFrom)
    for alias in line.names
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'dvalid' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
