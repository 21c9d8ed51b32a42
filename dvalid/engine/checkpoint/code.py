"""Read from bytecode what a function does, and which outside names it uses."""

import dis
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import Any

_READS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_LINE = "__firstlineno__"  # Where the body of a class notes its own line.
_LOGGING = ("append", "extend", "add")


@dataclass(frozen=True)
class Uses:
    """What a function, and those defined within it, take from outside."""

    read: frozenset[str]  # Globals,
    appended: frozenset[str]  # and those that are only ever added to.
    names: frozenset[str]  # Every name, attributes included.
    imports: tuple[tuple[str, int, tuple[str, ...]], ...]  # Module, level, and what is taken.


def outline(code: CodeType) -> tuple[Any, ...]:
    """Return what decides a code object's behaviour: not its file, cell or line."""
    arguments = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    # Compiled as a part of a larger function, or under another __future__, it acts the same.
    flags = code.co_flags & 0x3AC
    body: Any = code.co_code
    constants = code.co_consts
    if _LINE in code.co_names:
        steps = pairwise(dis.get_instructions(code))
        body = [(step.opname, step.argval) for step, then in steps if then.argval != _LINE]
        constants = ()  # The steps hold them.
    return body, code.co_exceptiontable, constants, arguments, names, flags


@lru_cache(maxsize=4096)
def uses(code: CodeType) -> Uses:
    """Return what a code object uses."""
    read, appended, names, imports = set[str](), set[str](), set[str](), []
    for own in _nested(code):
        names.update(own.co_names)
        steps = [step for step in dis.get_instructions(own) if step.opname != "EXTENDED_ARG"]
        for position, (step, following) in enumerate(pairwise(steps)):
            if step.opname in _READS:
                logs = following.opname == "LOAD_ATTR" and following.argval in _LOGGING
                (appended if logs else read).add(step.argval)
            elif step.opname == "IMPORT_NAME":
                level, taken = (before.argval for before in steps[position - 2 : position])
                imports.append((step.argval, level, taken or ()))
    return Uses(frozenset(read), frozenset(appended - read), frozenset(names), tuple(imports))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
