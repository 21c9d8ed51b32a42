"""The few machine-level operations that the kernels need and Numba does not spell.

Kernels work on raw pointers: an array costs a reference count at each call and a sign test at
each index, which in a node of three rows is most of the work. The Python caller owns the arrays.
"""

import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic, models, overload, register_model

from dvalid.fingerprint import fingerprint
from dvalid.randomness import split_mix

Pointer = Any
F = TypeVar("F", bound=Callable[..., Any])
_I8, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_SOURCES = fingerprint(*(p.read_bytes() for p in sorted(Path(__file__).parent.glob("*.py"))))[:8]


def kernel(*arguments: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile an entry point: for one signature, cached on disk and free of the GIL."""
    options = {"nogil": True, "cache": True, "error_model": "numpy", "no_cfunc_wrapper": True}

    def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
        # Numba names its cache after the function, and sees no change to a part in another file.
        function.__qualname__ += _SOURCES
        return njit(arguments, **options)(function)  # type: ignore[no-any-return]

    return compiled


def inlined(function: F) -> F:
    """Compile a part of a kernel."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return njit(error_model="numpy", **options)(function)  # type: ignore[no-any-return]


def reads(dtype: Any, ndim: int = 1) -> Any:
    """The type of an input array. It admits read-only arrays, as deserialised ones are."""
    return types.Array(dtype, ndim, "C", readonly=True)


def writes(dtype: Any, ndim: int = 1) -> Any:
    """The type of an output array."""
    return types.Array(dtype, ndim, "C")


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(name, fnty=signature), arguments)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, item: Any = None) -> Any:
    """The address that an intrinsic's first two arguments, a pointer and an index, stand for."""
    index = context.cast(builder, arguments[1], signature.args[1], types.int64)
    address = builder.gep(arguments[0], [index])
    return address if item is None else builder.bitcast(address, item.as_pointer())


@intrinsic
def pointers(_: Any, fields: Any) -> Any:
    """Return a tuple, named or not, with each array replaced by a pointer to its data."""
    kinds = [types.CPointer(f.dtype) if isinstance(f, types.Array) else f for f in fields]
    result = types.BaseTuple.from_types(kinds, getattr(fields, "instance_class", None))

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [builder.extract_value(arguments[0], i) for i in range(len(fields))]
        for i, field in enumerate(fields):
            if isinstance(field, types.Array):
                values[i] = context.make_array(field)(context, builder, values[i]).data
        return context.make_tuple(builder, result, values)

    return result(fields), build


@intrinsic
def advance(_: Any, pointer: Any, count: Any) -> Any:
    """Return the pointer `count` items on."""
    return pointer(pointer, count), _address


@intrinsic
def prefetch(_: Any, pointer: Any, index: Any) -> Any:
    """Start loading an item into the cache."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, _I8)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))

    return types.void(pointer, index), build


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """Return the position of the lowest set bit, or 64 if there is none."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), build


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    """Return the number of set bits."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), build


@intrinsic
def take_flags(_: Any, pointer: Any, index: Any) -> Any:
    """Pack the top bits of 64 bytes into a word, and clear the bytes."""
    vector = ir.VectorType(_I8, 64)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, vector)
        flags = builder.icmp_signed("<", builder.load(address, align=1, typ=vector), vector(None))
        builder.store(vector(None), address, align=1)
        return builder.bitcast(flags, _I64)

    return types.int64(pointer, index), build


class Lanes(types.Type):
    """A few float64 in one register. The width is ours, so every processor rounds alike."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.vector = ir.VectorType(ir.DoubleType(), width)
        super().__init__(f"Lanes({width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, kind.vector)


@intrinsic
def lanes(_: Any, values: Any) -> Any:
    """Return the lanes that hold a tuple of floats."""
    kind = Lanes(len(values))

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = kind.vector(None)
        for i in range(kind.width):
            vector = builder.insert_element(vector, builder.extract_value(arguments[0], i), _I32(i))
        return vector

    return kind(values), build


@intrinsic(prefer_literal=True)
def load(_: Any, pointer: Any, index: Any, width: Any) -> Any:
    """Return `width` floats from an index on."""
    kind = Lanes(width.literal_value)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, kind.vector)
        return builder.load(address, align=8, typ=kind.vector)

    return kind(pointer, index, width), build


@intrinsic
def store(_: Any, pointer: Any, index: Any, value: Any) -> Any:
    """Write lanes from an index on."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, value.vector)
        builder.store(arguments[2], address, align=8)

    return types.void(pointer, index, value), build


@intrinsic
def add_to(_: Any, pointer: Any, index: Any, value: Any) -> Any:
    """Add lanes to the floats from an index on."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, value.vector)
        before = builder.load(address, align=8, typ=value.vector)
        builder.store(builder.fadd(before, arguments[2]), address, align=8)

    return types.void(pointer, index, value), build


@intrinsic
def lane(_: Any, value: Any, index: Any) -> Any:
    """Return one lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return types.float64(value, types.int64), build


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return left(left, right), lambda c, builder, s, pair: getattr(builder, instruction)(*pair)

    @overload(symbol)
    def _(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if isinstance(left, Lanes) and left == right else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


_split_mix = inlined(split_mix)


@inlined
def scramble(key: int, number: int) -> int:
    """Return one entry of a key's random stream, as a signed number."""
    return np.int64(_split_mix(np.uint64(key), np.uint64(number)))  # type: ignore[return-value]
