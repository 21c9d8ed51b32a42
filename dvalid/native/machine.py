"""Raw pointers and bits.

An array costs a reference count at each call and a sign test at each index, which in a node of
three rows is most of the work. The Python caller owns the arrays.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

Pointer = Any
_I8, I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call of one of LLVM's intrinsics."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(name, fnty=signature), arguments)


def address_of(context: Any, builder: Any, signature: Any, arguments: Any, item: Any = None) -> Any:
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
    return pointer(pointer, count), address_of


@intrinsic
def prefetch(_: Any, pointer: Any, index: Any) -> Any:
    """Start loading an item into the cache."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = address_of(context, builder, signature, arguments, _I8)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))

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
        address = address_of(context, builder, signature, arguments, vector)
        flags = builder.icmp_signed("<", builder.load(address, align=1, typ=vector), vector(None))
        builder.store(vector(None), address, align=1)
        return builder.bitcast(flags, _I64)

    return types.int64(pointer, index), build
