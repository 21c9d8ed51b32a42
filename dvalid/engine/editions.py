"""Which edition of a user's own module a process runs.

A worker keeps a module as it first imported it, however often the client edits and reloads it.
"""

import ast
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from dvalid.engine.checkpoint.modules import file_of, is_library
from dvalid.fingerprint import fingerprint

_first_seen: dict[str, tuple[Any, str]] = {}  # A module gets a new spec when it is reloaded.


def edition(name: str) -> str:
    """Return a digest of a loaded module's source, comments aside; "" if there is none."""
    if not (file := file_of(name)) or not file.endswith(".py"):
        return ""
    spec = sys.modules[name].__spec__
    if name not in _first_seen or _first_seen[name][0] is not spec:
        _first_seen[name] = spec, ""
        with suppress(OSError, SyntaxError, ValueError):
            source = ast.dump(ast.parse(Path(file).read_bytes()))
            _first_seen[name] = spec, fingerprint(source)[:8]
    return _first_seen[name][1]


def is_imported(name: Any) -> bool:
    """Return whether a module is the user's own, and one that workers import for themselves."""
    if not isinstance(name, str) or name == "__main__" or not file_of(name) or is_library(name):
        return False
    sent = cloudpickle.list_registry_pickle_by_value()
    return not any(f"{name}.".startswith(f"{own}.") for own in sent)


def own_modules(names: Iterable[str]) -> list[str]:
    """Return the user's own among some modules, and among those that they refer to."""
    found, waiting = set[str](), set(names)
    while waiting:
        if (name := waiting.pop()) not in found and is_imported(name):
            found.add(name)
            waiting.update(map(_home, list(vars(sys.modules[name]).values())))
    return sorted(found)


def _home(value: Any) -> str:
    # Asking a proxy object for its class or its module could run any code.
    if issubclass(type(value), ModuleType):
        return str(value.__name__)
    is_definition = issubclass(type(value), type | FunctionType)
    return str(getattr(value if is_definition else type(value), "__module__", ""))
