"""Match the names in the arguments, and in later files, to the first file's columns."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Self

from dvalid.data.ingest.cells import Table
from dvalid.data.ingest.header import folded, tidy
from dvalid.data.ingest.options import Options
from dvalid.data.ingest.parquet import is_flat
from dvalid.errors import InputError

_NO_NAME = "it has no name"
_INDEX = "a saved index"
_NAMING = ("target", "groups", "weights", "features", "categories", "numbers", "drop")


def _key(name: str) -> str | float:
    """The wavelength 850 may be written 850.0 or 850,0."""
    with suppress(ValueError):
        if name[:1].isdigit():
            return float(name.replace(",", "."))
    return folded(name)


class Names:
    """A file's column names. One that matches exactly goes before one in another case."""

    def __init__(self, table: Table, file: str) -> None:
        self.file = file
        self.all = [tidy(name) or f"column {i}" for i, name in enumerate(table.names, 1)]
        self._alike = defaultdict(list)
        for i, name in enumerate(self.all):
            self._alike[_key(name)].append(i)

    def find(self, name: str) -> list[int]:
        """Return the positions of the columns that a name may mean."""
        alike = self._alike.get(_key(name), [])
        return [i for i in alike if self.all[i] == tidy(name)] or alike

    def positions(
        self, names: Iterable[str], wanted_by: str, *, several: bool = False
    ) -> list[int]:
        """Return the position of each name, refusing one that is absent or unclear."""
        positions = []
        for name in names:
            if not (found := self.find(name)):
                near = get_close_matches(name, self.all[:5000], 1)
                raise InputError(
                    f"{wanted_by} {name!r}, which is not a column of {self.file}. "
                    + (f"Did you mean {near[0]!r}? " if near else "")
                    + f"Its columns begin with {[name[:40] for name in self.all[:20]]}. "
                    "If those are not the names, pass header_row=, delimiter= or encoding=."
                )
            if len(found) > 1 and not several:
                raise self.repeated(name)
            positions += found
        return list(dict.fromkeys(positions))

    def repeated(self, name: str) -> InputError:
        """Return the refusal of a name that several columns have."""
        return InputError(
            f"Columns {[i + 1 for i in self.find(name)]} of {self.file} are all named {name!r}. "
            f"Rename them, or leave them out with drop=[{name!r}]."
        )


@dataclass(frozen=True, eq=False)
class Roles:
    """What each column is for, by its position."""

    names: list[str]
    target: list[int]
    groups: list[int]
    weights: list[int]
    features: list[int]
    categories: frozenset[int]
    numbers: frozenset[int]
    insisted: frozenset[int]  # These stay, even if they look like identifiers.
    left_out: dict[int, str]

    @property
    def labels(self) -> list[int]:
        """The columns of the target, the groups and the weights."""
        return list(dict.fromkeys([*self.target, *self.groups, *self.weights]))

    @property
    def used(self) -> list[int]:
        """Every column that is read."""
        return sorted({*self.features, *self.labels})

    @classmethod
    def of(cls, table: Table, file: str, options: Options) -> Self:
        """Settle all that the header alone can."""
        names = Names(table, file)
        target, groups, weights, features, categories, numbers, drop = (
            names.positions(getattr(options, option), f"{option}= names", several=option == "drop")
            for option in _NAMING
        )
        labels = [*target, *groups, *weights]
        _check_apart(names, target, [*features, *weights], "the target and a feature or weight")
        _check_apart(names, drop, [*labels, *features], "dropped and used")
        _check_apart(names, categories, [*numbers, *weights], "categories and numbers")
        insisted = frozenset([*labels, *features, *categories, *numbers])
        left_out = _unusable(table, names, insisted) | dict.fromkeys(drop, "named in drop")
        others = sorted(set(range(len(names.all))) - {*labels, *features, *left_out})
        if features:
            left_out |= dict.fromkeys(others, "not named in features")
        features = features or others
        for name, count in Counter(names.all[i] for i in features).items():
            if count > 1:
                raise names.repeated(name)
        kinds = frozenset(categories), frozenset(numbers)
        return cls(names.all, target, groups, weights, features, *kinds, insisted, left_out)


def _check_apart(names: Names, some: Sequence[int], others: Sequence[int], both: str) -> None:
    if shared := set(some) & set(others):
        raise InputError(
            f"The column {names.all[min(shared)]!r} cannot be both {both}. Choose one."
        )


def _unusable(table: Table, names: Names, insisted: frozenset[int]) -> dict[int, str]:
    reasons = {}
    for i, name in enumerate(table.names):
        if table.types and not is_flat(table.types[name]):
            reasons[i] = f"it holds {table.types[name]}"
            if i in insisted:
                raise InputError(
                    f"The column {name!r} of {names.file} holds {table.types[name]}. Convert it to "
                    "columns of numbers, dates or text."
                )
        elif i in insisted:
            continue
        elif name in table.index or name.strip().startswith(("Unnamed: 0", "__index_level_")):
            reasons[i] = _INDEX
        elif not name.strip():
            reasons[i] = _NO_NAME if i else _INDEX
    return reasons
