"""Arithmetic on a few numbers at a time."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from dvalid.native.machine import I32, address_of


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
            vector = builder.insert_element(vector, builder.extract_value(arguments[0], i), I32(i))
        return vector

    return kind(values), build


@intrinsic(prefer_literal=True)
def load(_: Any, pointer: Any, index: Any, width: Any) -> Any:
    """Return `width` floats from an index on."""
    kind = Lanes(width.literal_value)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = address_of(context, builder, signature, arguments, kind.vector)
        return builder.load(address, align=8, typ=kind.vector)

    return kind(pointer, index, width), build


@intrinsic
def store(_: Any, pointer: Any, index: Any, value: Any) -> Any:
    """Write lanes from an index on."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = address_of(context, builder, signature, arguments, value.vector)
        builder.store(arguments[2], address, align=8)

    return types.void(pointer, index, value), build


@intrinsic
def add_to(_: Any, pointer: Any, index: Any, value: Any) -> Any:
    """Add lanes to the floats from an index on."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = address_of(context, builder, signature, arguments, value.vector)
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
