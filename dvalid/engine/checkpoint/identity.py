"""Digests of models and metrics, code included, that are the same in every process.

A library's class or function is known by its name and its package. A user's is known by its
bytecode and by all that it refers to. Any other object is known by what pickle would save of it.
"""

import copyreg
import dataclasses
import io
import logging
import random
import re
import sys
import threading
import types
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache, reduce
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any, TypeAliasType

import numpy as np
import pandas as pd
import xxhash
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from dvalid.engine.checkpoint.code import outline, uses
from dvalid.engine.checkpoint.modules import is_library, stamp
from dvalid.engine.checkpoint.records import attributes
from dvalid.errors import InputError
from dvalid.fingerprint import fingerprint

_PLAIN = frozenset([type(None), type(...), bool, int, float, complex, str, bytes, range])
_LOCKS = (type(threading.Lock()), type(threading.RLock()), threading.Event, threading.Condition)
_OUTPUTS = (logging.Logger, logging.Handler, io.TextIOBase, io.BufferedWriter)
_INERT = (*_LOCKS, threading.Semaphore, *_OUTPUTS)  # They decide no answer.
# The global generators start anywhere in each process, and SciPy's distributions refer to one.
_UNSEEDED = (check_random_state(None), random.random.__self__)  # type: ignore[attr-defined]
_CACHED = type(lru_cache(int))
_LAZY: Any = getattr(types, "LazyImportType", None)  # From Python 3.15 on.
# What Python notes on a class, some of it only once the class has been pickled or inspected.
_BOOKKEEPING = re.compile(
    r"__(dict|weakref|module|doc|slotnames|firstlineno|static_attributes|annotat\w+|dataclass_\w+"
    r"|orig_bases|parameters|abstractmethods|classdictcell)__|_abc_impl"
)


class Identity:
    """Digests values. Code is read once, so a global that a fit changes cannot change a key."""

    def __init__(self) -> None:
        # By id, with the value, which keeps that id from being reused.
        self.known: dict[int, tuple[Any, str, tuple[type, ...]]] = {}
        self.stamp = lru_cache(None)(stamp)

    def digest(self, value: Any) -> str:
        """Return a value's digest."""
        return self.with_classes(value)[0]

    def with_classes(self, value: Any) -> tuple[str, tuple[type, ...]]:
        """Return a value's digest, and the classes that it refers to, in a fixed order."""
        walk = _Walk(self)
        try:
            return _short(walk.text(value)), tuple(walk.classes)
        except RecursionError:
            raise _refusal(value, "it is nested too deeply") from None


class _Walk:
    """Describes a value as text."""

    def __init__(self, identity: Identity, in_code: bool = False) -> None:
        self._identity, self._in_code = identity, in_code
        self._around: dict[int, int] = {}  # The depth of each value that is being described.
        self._met: dict[int, tuple[Any, int]] = {}  # Definitions, which refer to each other.
        self.classes: dict[type, None] = {}

    def text(self, value: Any) -> str:
        kind = type(value)
        if kind in _PLAIN:
            return repr(value)
        if kind is FunctionType or isinstance(value, type):
            return self._definition(value)
        if (own := id(value)) in self._around:
            return f"<up {len(self._around) - self._around[own]}>"
        self._around[own] = len(self._around)
        try:
            return self._content(value)
        finally:
            del self._around[own]

    def _all(self, values: Any) -> str:
        return ",".join([repr(v) if type(v) in _PLAIN else self.text(v) for v in values])

    def _named(self, values: Any) -> str:
        return ",".join([f"{name}={self.text(values[name])}" for name in sorted(values)])

    def _content(self, value: Any) -> str:
        kind = type(value)
        if kind is tuple or kind is list:
            return f"{kind.__name__}({self._all(value)})"
        if kind is dict or kind is MappingProxyType:
            return f"dict({self._all(value)}:{self._all(value.values())})"
        if kind is set or kind is frozenset:  # Their order differs from process to process.
            return f"set({sorted(_Walk(self._identity).text(item) for item in value)})"
        if isinstance(value, BaseEstimator):
            # The cores that a fit is given follow the machine.
            state = {k: v for k, v in attributes(value).items() if k != "n_jobs"}
            return f"{self._definition(kind)}({self._named(state)})"
        if kind in (np.ndarray, np.memmap, pd.DataFrame, pd.Series) or sparse.issparse(value):
            return self._once(value, _Walk._table)
        if isinstance(value, np.generic):
            return f"{value.dtype}:{value.tobytes().hex()}"
        if kind.__module__.startswith("dvalid.") and dataclasses.is_dataclass(value):
            state = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return f"{self._definition(kind)}({self._named(state)})"
        if isinstance(value, ModuleType):
            return self._module(value, None)
        if isinstance(value, _INERT) or any(value is own for own in _UNSEEDED):
            return kind.__name__
        return _short(f"{kind.__name__}({self._all(_parts(value))})")

    def _table(self, value: Any) -> str:
        if sparse.issparse(value):
            return fingerprint(type(value).__name__, value)
        if isinstance(value, pd.DataFrame | pd.Series):
            return fingerprint(value, value.index.to_frame(), getattr(value, "name", None))
        if value.dtype.names:  # The padding between fields holds anything.
            return self._named({name: value[name].copy() for name in value.dtype.names})
        if value.dtype.kind == "O":
            return _short(f"{value.shape}{self._all(value.flat)}")
        return fingerprint(value)

    def _once(self, value: Any, describe: Callable[[_Walk, Any], str]) -> str:
        """Describe a value apart from what led to it, so that the order of candidates is free."""
        known = self._identity.known
        if id(value) not in known:
            walk = _Walk(self._identity, in_code=True)
            known[id(value)] = value, _short(describe(walk, value)), tuple(walk.classes)
        _, text, classes = known[id(value)]
        for kind in classes:
            self.classes[kind] = None
        return text

    def _definition(self, value: Any) -> str:
        if not self._in_code:
            return self._once(value, _Walk._definition)
        if id(value) in self._met:
            return f"<definition {self._met[id(value)][1]}>"
        self._met[id(value)] = value, len(self._met)
        around, self._around = self._around, {}
        try:
            return self._class(value) if isinstance(value, type) else self._function(value)
        finally:
            self._around = around

    def _class(self, kind: type) -> str:
        self.classes[kind] = None
        name = self._title(kind.__module__, kind.__qualname__)
        is_compiled = not kind.__flags__ & 2**9
        if is_compiled or (is_library(kind.__module__) and _is_importable(kind)):
            return name
        own = {k: v for k, v in vars(kind).items() if not _BOOKKEEPING.fullmatch(k)}
        return _short(f"class {name}({self._all(kind.__bases__)}){self._named(own)}")

    def _function(self, function: FunctionType) -> str:
        module, code = function.__globals__.get("__name__"), function.__code__
        name = self._title(module, code.co_qualname)
        if is_library(function.__module__) and _is_importable(function):
            return name + self._title(function.__module__, function.__qualname__)
        used, cells = uses(code), {}
        for free, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # It is empty.
                cells[free] = cell.cell_contents
        outside = {} if is_library(module) else _outside(function)
        values = [
            f"{key}={self._module(v, used.names) if isinstance(v, ModuleType) else self.text(v)}"
            for key, v in (*cells.items(), *sorted(outside.items()))
        ]
        own = (code, function.__defaults__, function.__kwdefaults__)
        return _short(f"def {name}({self._all(own)}){values}{self._named(vars(function))}")

    def _module(self, module: ModuleType, names: Any, within: tuple[Any, ...] = ()) -> str:
        """Describe a module, with those of a user's `names` in it that code may look up."""
        title = self._title(module.__name__, "")
        if is_library(module.__name__) or module in within:
            return title
        names = [n for n in vars(module) if not n.startswith("__")] if names is None else names
        held = {}
        for name in sorted(names):
            with suppress(Exception):  # Asking, unlike `vars`, carries out a lazy import.
                held[name] = getattr(module, name)
        return title + ",".join(
            self._module(own, names, (*within, module))
            if isinstance(own := held[name], ModuleType)
            else f"{name}={self.text(own)}"
            for name in sorted(held.keys() & vars(module))
        )

    def _title(self, module: Any, name: str) -> str:
        return f"{module}.{name}@{self._identity.stamp(str(module))}"


def _outside(function: FunctionType) -> dict[str, Any]:
    """Return the globals that a user's function reads, and the modules that it imports."""
    used, scope = uses(function.__code__), function.__globals__
    found = {name: scope[name] for name in used.read | used.appended if name in scope}
    for name in [name for name, value in found.items() if type(value) is _LAZY]:
        with suppress(Exception):
            found[name] = found.pop(name).resolve()
    for name in used.appended & found.keys():
        if type(found[name]) in (list, set):  # A log of calls, which no call depends on.
            del found[name]
    for name, level, taken in used.imports:
        with suppress(Exception):  # Then the function would fail there too, if it got so far.
            found[f"import {level} {name}"] = __import__(name, scope, None, taken, level)
    return found


def _parts(value: Any) -> Any:
    """Return what an object consists of."""
    kind = type(value)
    if isinstance(value, CodeType):
        return outline(value)
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, cached_property):
        return [value.func]
    if kind is TypeAliasType:
        with suppress(NameError):
            return value.__name__, value.__value__
    if kind is _CACHED:
        return [value.__wrapped__]
    if kind.__module__.startswith("numba.") and hasattr(value, "__wrapped__"):
        return value.__wrapped__, str(getattr(value, "targetoptions", ""))
    try:
        reducer = copyreg.dispatch_table.get(kind)
        recipe: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception as error:
        raise _refusal(value, "it cannot be pickled") from error
    if isinstance(recipe, str):  # A global, such as a compiled function.
        module = sys.modules.get(getattr(value, "__module__", None) or "builtins")
        wrapped = getattr(value, "__wrapped__", None)
        return recipe, module if module and is_library(module.__name__) else None, wrapped
    return [list(part) if i in (3, 4) and part else part for i, part in enumerate(recipe)]


def _is_importable(definition: Any) -> bool:
    with suppress(AttributeError, KeyError):
        module = sys.modules[definition.__module__]
        return reduce(getattr, definition.__qualname__.split("."), module) is definition
    return False


def _short(text: str) -> str:
    return xxhash.xxh3_128_hexdigest(text.encode(errors="backslashreplace"))


def _refusal(value: Any, reason: str) -> InputError:
    return InputError(
        f"A model or metric refers to a {type(value).__qualname__}, and since {reason}, a "
        "checkpoint could not tell when it changes. Make it inside the method that uses it, or "
        "leave checkpoint= out."
    )
