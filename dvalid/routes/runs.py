"""Cut work into even runs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

_Item = TypeVar("_Item")


def even_runs(n_items: int, n_runs: int) -> list[range]:
    """Cut items into runs whose lengths differ by one at most."""
    return [range(*ends) for ends in pairwise(n_items * i // n_runs for i in range(n_runs + 1))]


def ranges(n_items: int, size: int) -> list[range]:
    """Cut items into even runs of at most `size`."""
    return even_runs(n_items, -(-n_items // int(size))) if n_items else []


def runs(items: Sequence[_Item], size: int) -> list[Sequence[_Item]]:
    """Return the items themselves, in even runs of at most `size`."""
    return [items[run.start : run.stop] for run in ranges(len(items), size)]
