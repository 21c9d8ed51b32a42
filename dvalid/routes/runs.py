"""Cut work into even runs."""

from collections.abc import Sequence
from itertools import pairwise


def even_runs(n_items: int, n_runs: int) -> list[range]:
    """Cut items into runs whose lengths differ by one at most."""
    return [range(*ends) for ends in pairwise(n_items * i // n_runs for i in range(n_runs + 1))]


def ranges(n_items: int, size: int) -> list[range]:
    """Cut items into even runs of at most `size`."""
    return even_runs(n_items, -(-n_items // int(size))) if n_items else []


def runs[Item](items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    """Return the items themselves, in even runs of at most `size`."""
    return [items[run.start : run.stop] for run in ranges(len(items), size)]
