"""The targets, held so that any rows can look up theirs under any permutation."""

from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, Self

import numpy as np

from dvalid.arrays import Array, Ints
from dvalid.block import Block
from dvalid.engine.budget import Budget, machine_memory
from dvalid.errors import InputError
from dvalid.randomness import random_key, split_mix
from dvalid.routes.problem import Problem
from dvalid.splits.units import group_numbers
from dvalid.target import Target

_SORTING_BYTES = 32  # For each row, while the rows are put in the order of their groups.
_REMEDY = "Give it more memory, or test a part of the rows from train_test_split."


@dataclass(frozen=True)
class Keys:
    """Numbered permutations. Each depends on the seed and its number alone, and 0 moves nothing."""

    numbers: tuple[int, ...]
    table: Array  # (rounds, permutations)

    @staticmethod
    @lru_cache(maxsize=16)  # Each run of rows asks again.
    def of(seed: int, numbers: tuple[int, ...]) -> Keys:
        """Return the keys of some permutations, in rising order."""
        from dvalid.routes.permuted.kernels import N_ROUNDS

        streams = np.array([random_key(seed, "permutation", n) for n in numbers], np.uint64)
        table = split_mix(streams, np.arange(N_ROUNDS, dtype=np.uint64)[:, None])
        return Keys(numbers, table.astype(np.uint32))

    def __len__(self) -> int:
        return len(self.numbers)


@dataclass(frozen=True, eq=False)
class Shuffle:
    """Targets in slots, and slots in pools. A permutation moves targets within their pool.

    Without groups, each row has a slot in the one pool. If the target is constant within each
    group, a group's rows share a slot. Otherwise each group is a pool.
    """

    values: Array  # By slot: the targets, or the numbers of their classes.
    classes: Array | None
    starts: Ints  # The first slot of each pool, and then how many there are.
    slots: Array | None  # By source row, or -1 if it takes no part. None if it is the row's number.
    moves: str  # "rows", "groups" or "rows within groups".

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """Gather the targets in one pass, if there is room for them and they can change."""
        _require_room(problem)
        groups, n_rows = problem.census.group_sizes, int(problem.source.bounds[-1])
        is_plain = groups is None and problem.census.n_rows == n_rows
        index = None if groups is None else groups.index
        labels = problem.data.scan(partial(_compact, problem.target, index, is_plain), _join)
        rows, values, numbers = labels
        if (values == values[0]).all():
            raise InputError(
                f"Every row has the target {problem.census.example.tolist()[0]!r}, so no "
                "permutation can change y. Pass a target that varies."
            )
        slots: Ints
        if groups is None:
            slots, starts, moves = np.arange(len(rows)), [0, len(values)], "rows"
        else:
            values, slots, starts, moves = _by_group(values, numbers, groups.to_numpy())
        by_row = None
        if not is_plain:
            by_row = np.full(n_rows, -1, _slot_type(problem))
            by_row[rows] = slots
        return cls(values, problem.target.classes, np.array(starts, np.int64), by_row, moves)

    @property
    def n_bytes(self) -> int:
        """The memory that it takes."""
        return sum(own.nbytes for own in (self.values, self.starts, self.slots) if own is not None)

    def drawn(self, rows: Ints, keys: Keys) -> Array:
        """Return the `values` that some rows get, as (rows, permutations) and then any targets."""
        from dvalid.routes.permuted.kernels import draw

        slots = np.ascontiguousarray(rows if self.slots is None else self.slots[rows], np.int64)
        givers = np.empty((len(rows), len(keys)), np.int64)
        draw(slots, self.starts, keys.table, givers)
        if not keys.numbers[0]:
            givers[:, 0] = slots
        return self.values.take(givers, axis=0)

    def targets(self, start: int, stop: int, keys: Keys) -> Array:
        """Return a range of y under one permutation, with NaN for the rows that take no part."""
        rows = np.arange(start, stop)
        rows = rows if self.slots is None else rows[self.slots[start:stop] >= 0]
        drawn = self.drawn(rows, keys)[:, 0]
        drawn = drawn if self.classes is None else self.classes[drawn]
        if len(rows) == stop - start:
            return drawn
        kind = drawn.dtype if drawn.dtype.kind == "f" else object
        targets = np.full((stop - start, *drawn.shape[1:]), np.nan, kind)
        targets[rows - start] = drawn
        return targets


def _compact(target: Target, groups: Any, is_plain: bool, block: Block) -> tuple[Array, ...]:
    """A block's row numbers, targets and group numbers, each only if it is needed."""
    nothing, values = np.empty(0, np.int64), block.y
    if target.n_classes:
        values = target.encode(values).astype(np.min_scalar_type(target.n_classes))
    numbers = nothing if groups is None else group_numbers(groups, block)
    return nothing if is_plain else block.rows, values, numbers


def _join(parts: list[tuple[Array, ...]]) -> tuple[Array, ...]:
    filled = [part for part in parts if len(part[1])] or parts[:1]  # An empty y has any type.
    return tuple(map(np.concatenate, zip(*filled, strict=True)))


def _by_group(values: Array, numbers: Ints, sizes: Ints) -> tuple[Array, Ints, Any, str]:
    """The values by slot, each row's slot, the starts of the pools, and what moves."""
    of_group = np.empty_like(values[: len(sizes)])
    of_group[numbers] = values
    if (of_group[numbers] == values).all():
        return of_group, numbers, [0, len(sizes)], "groups"
    order, slots = np.argsort(numbers, kind="stable"), np.empty_like(numbers)
    slots[order] = np.arange(len(order))
    return values[order], slots, np.append(0, np.cumsum(sizes)), "rows within groups"


def _slot_type(problem: Problem) -> Any:
    return np.min_scalar_type(-problem.census.n_rows)


def _require_room(problem: Problem) -> None:
    census, n_classes = problem.census, problem.target.n_classes
    each = np.min_scalar_type(n_classes).itemsize if n_classes else census.example.nbytes
    held, sorting, n_rows = each * census.n_rows, 0, int(problem.source.bounds[-1])
    if census.group_sizes is not None or census.n_rows < n_rows:
        held += _slot_type(problem).itemsize * n_rows
        sorting = _SORTING_BYTES * census.n_rows
    what = f"Permuting the targets of {census.n_rows:,} rows"
    # A second copy exists while they are joined here, or arrive on a worker.
    problem.engine.budget.require(what, 2 * held, _REMEDY)
    Budget(machine_memory(), 1).require(what, 2 * held + sorting, _REMEDY)


def set_aside(budget: Budget, shuffle: Shuffle) -> Budget:
    """Return the budget that is left for jobs beside the targets."""
    return replace(budget, limit=budget.limit - shuffle.n_bytes * 4 // 3)
