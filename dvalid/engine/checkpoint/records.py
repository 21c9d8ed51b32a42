"""Values as checksummed bytes: JSON, then raw arrays. Reading one imports and calls nothing."""

import dataclasses
import json
import math
import struct
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
import xxhash

from dvalid.errors import InputError
from dvalid.target import Target

_HEAD = struct.Struct("<QQ")  # The checksum, and the length of the JSON.
_ALIGNMENT = 16
_PLAIN = frozenset([type(None), bool, int, float, str])
_SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (tuple, list, set, frozenset, deque)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, Counter, OrderedDict)}
_FACTORIES = {kind.__name__: kind for kind in (int, float, list, set, dict, Counter)}
_NAMES: dict[Any, str] = {kind: name for name, kind in (_SEQUENCES | _MAPPINGS).items()}
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Unreadable(Exception):
    """A record is torn, or holds a class that is not known here."""


class Codec:
    """Writes and reads numbers, text, arrays, containers, and objects that consist of those.

    An object's class must be one of dvalid's own records, or among the given `classes`. A study's
    `target` is not written, since labels may be any objects: the reader supplies it again.
    """

    def __init__(self, classes: Iterable[type] = (), target: Target | None = None) -> None:
        self._target = target
        others = (kind for kind in classes if _own_fields(kind) is None)
        # A factory gives its classes one name, so their order must tell them apart.
        self._classes = {f"{kind.__qualname__}#{i}": kind for i, kind in enumerate(others)}
        self._names = {kind: name for name, kind in self._classes.items()}

    def write(self, key: str, value: Any) -> list[Any]:
        """Return a record in parts, which share the memory of the value's arrays."""
        arrays: list[Any] = []
        text = _to_json(self._outline(value, arrays)).encode()
        parts, checksum = [], xxhash.xxh3_64(key.encode())
        for part in (text, *arrays):
            parts += [part, bytes(-len(part) % _ALIGNMENT)]
            checksum.update(part)
            checksum.update(parts[-1])
        return [_HEAD.pack(checksum.intdigest(), len(text)), *parts]

    def read(self, key: str, record: memoryview) -> Any:
        """Return a record's value, whose arrays share its memory."""
        checksum, body = xxhash.xxh3_64(key.encode()), record[_HEAD.size :]
        checksum.update(body)
        try:
            expected, length = _HEAD.unpack_from(record)
            if expected != checksum.intdigest():
                raise Unreadable
            return self._value(json.loads(bytes(body[:length])), _Arrays(body, length))
        except (struct.error, LookupError, TypeError, ValueError) as error:
            raise Unreadable from error

    def _outline(self, value: Any, arrays: list[Any]) -> Any:
        kind: Any = type(value)
        if kind in _PLAIN:
            return value
        if name := _NAMES.get(kind):
            items = value.items() if name in _MAPPINGS else value
            return [name, *[v if type(v) in _PLAIN else self._outline(v, arrays) for v in items]]
        if kind is np.ndarray or kind is np.memmap:
            return self._outline_array(value, arrays)
        if kind is Target and self._target:
            return ["target"]
        if (fields := _own_fields(kind)) is not None:
            state = {field: self._outline(getattr(value, field), arrays) for field in fields}
            return ["own", kind.__module__, kind.__qualname__, state]
        if kind is range:
            return ["range", value.start, value.stop, value.step]
        if isinstance(value, np.generic):
            return ["scalar", self._outline_array(np.asarray(value), arrays)]
        if kind is bytes:
            return ["bytes", value.hex()]
        if kind is defaultdict and value.default_factory in _FACTORIES.values():
            items = self._outline(dict(value), arrays)
            return ["defaultdict", value.default_factory.__name__, items]
        if kind in self._names and (held := _state(value)) is not None:
            state = {field: self._outline(part, arrays) for field, part in held.items()}
            return ["object", self._names[kind], state]
        raise InputError(
            f"A checkpoint cannot hold a {kind.__qualname__}, which is in a metric's state. Build "
            "states from numbers, text, arrays, containers and plain classes of your own, or "
            "leave checkpoint= out."
        )

    def _outline_array(self, array: Any, arrays: list[Any]) -> Any:
        if array.dtype.hasobject:
            return ["objects", array.shape, self._outline(array.ravel().tolist(), arrays)]
        arrays.append(array.ravel().view(np.uint8).data if array.nbytes else b"")
        return ["array", array.shape, array.dtype.descr if array.dtype.names else array.dtype.str]

    def _value(self, outline: Any, arrays: _Arrays) -> Any:
        if type(outline) is not list:
            return outline
        tag, *parts = outline
        if kind := _SEQUENCES.get(tag):
            return kind([self._value(v, arrays) if type(v) is list else v for v in parts])
        if kind := _MAPPINGS.get(tag):
            return kind(dict(self._value(item, arrays) for item in parts))
        match tag:
            case "array":
                return arrays.next(*parts)
            case "own" | "object":
                kind = _own_class(*parts[:2]) if tag == "own" else self._classes[parts[0]]
                return _built(kind, {k: self._value(v, arrays) for k, v in parts[-1].items()})
            case "target" if self._target:
                return self._target
            case "range":
                return range(*parts)
            case "scalar":
                return self._value(parts[0], arrays)[()]
            case "objects":
                return np.fromiter(self._value(parts[1], arrays), object).reshape(parts[0])
            case "bytes":
                return bytes.fromhex(parts[0])
            case "defaultdict":
                return defaultdict(_FACTORIES[parts[0]], self._value(parts[1], arrays))
        raise Unreadable


@dataclasses.dataclass
class _Arrays:
    body: memoryview
    position: int

    def next(self, shape: list[int], described: Any) -> Any:
        dtype = np.dtype(described if isinstance(described, str) else list(map(tuple, described)))
        start = self.position + -self.position % _ALIGNMENT
        array = np.frombuffer(self.body, dtype, math.prod(shape), start)  # It refuses objects.
        self.position = start + array.nbytes
        return array.reshape(shape)


@cache
def _own_fields(kind: Any) -> tuple[str, ...] | None:
    """Return the fields of one of dvalid's dataclasses or named tuples."""
    if not kind.__module__.startswith("dvalid."):
        return None
    if dataclasses.is_dataclass(kind):
        return tuple(field.name for field in dataclasses.fields(kind))
    return getattr(kind, "_fields", None)


def _own_class(module: str, name: str) -> Any:
    kind = vars(sys.modules[module])[name]
    if not isinstance(kind, type) or _own_fields(kind) is None:
        raise Unreadable
    return kind


def _state(value: Any) -> dict[str, Any] | None:
    """Return an object's attributes, or None if it has content beyond them."""
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return dict(value._asdict())
    try:
        object.__new__(type(value))
    except TypeError:
        return None
    return attributes(value)


def attributes(value: Any) -> dict[str, Any]:
    """Return what is in an object's `__dict__` and its slots."""
    state: Any = object.__getstate__(value) or {}
    return (state[0] or {}) | state[1] if isinstance(state, tuple) else state  # type: ignore[no-any-return]


def _built(kind: Any, state: dict[str, Any]) -> Any:
    if _own_fields(kind) not in (None, tuple(state)):
        raise Unreadable
    if issubclass(kind, tuple):
        return tuple.__new__(kind, state.values())
    value = object.__new__(kind)
    for name, part in state.items():
        object.__setattr__(value, name, part)
    return value
