"""What dvalid raises when it refuses something."""

from numbers import Integral
from typing import Any


class DvalidError(Exception):
    """The base of every refusal. The message gives the problem, the value and the remedy."""


class InputError(DvalidError, ValueError):
    """An argument, or the data itself, cannot be used as given."""


class OptionError(DvalidError, TypeError):
    """A call has a keyword that it does not take."""


class StoreError(DvalidError, OSError):
    """A store is missing, damaged or in the way."""


class BudgetError(DvalidError, MemoryError):
    """Some work cannot fit in a worker's memory."""


class WorkerLostError(DvalidError):
    """A worker is gone, with files that only it had."""


class CrashError(DvalidError, RuntimeError):
    """Some work ends every process that runs it."""


class ClusterError(DvalidError):
    """A cluster cannot run a study: it lacks a package, differs in a version, or is gone."""


def whole_number(name: str, value: Any, *, least: int) -> int:
    """Return an argument as an int, refusing anything but a whole number from `least` up."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name}={value!r} is not allowed. Pass a whole number, {least} or more.")
    return int(value)


def one_of(name: str, value: Any, *choices: object) -> None:
    """Refuse an argument that is not among `choices`."""
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        listed = ", ".join(map(repr, choices))
        raise InputError(f"{name}={value!r} is not known. Pass one of {listed}.")
