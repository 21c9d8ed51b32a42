"""K-fold, holdout, leave-one-out and the inside test."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from dvalid.arrays import Ints
from dvalid.block import Scan
from dvalid.errors import InputError, one_of, whole_number
from dvalid.fingerprint import fingerprint
from dvalid.randomness import random_key, share_of
from dvalid.splits.folds import EveryPart, Fold, InsideFold, PartFold, Partition, Split
from dvalid.splits.layouts import Cut, Deal
from dvalid.splits.protocol import Pick, Splitter, Stratify
from dvalid.splits.units import Units
from dvalid.target import Census


class _Shuffling(Splitter):
    """What `KFold` and `Holdout` share."""

    order: str
    repeats: int
    random_state: int

    def _check(self, *orders: str) -> None:
        one_of("order", self.order, *orders)
        one_of("stratify", self.stratify, "auto", True, False)
        whole_number("random_state", self.random_state, least=0)
        if whole_number("repeats", self.repeats, least=1) > 1 and self.order != "random":
            raise InputError(
                f"repeats={self.repeats} with order={self.order!r} would repeat the same folds. "
                "Pass order='random', or repeats=1."
            )

    def _units(self, census: Census, scan: Scan) -> Units:
        auto = census.labels is not None and self.order in ("random", "interleaved")
        return Units.of(census, scan, auto if self.stratify == "auto" else bool(self.stratify))

    def _key(self, repeat: int) -> int | None:
        return random_key(self.random_state, "split", repeat) if self.order == "random" else None


@dataclass(frozen=True)
class KFold(_Shuffling):
    """Test each of `n_splits` parts in turn, and train on the others.

    Parts differ in size by at most one row, or one group if there are groups.

    Parameters
    ----------
    n_splits : int
    order : {"random", "interleaved", "blocked"}
        Shuffled over the whole dataset, dealt in turn, or contiguous.
    stratify : "auto" or bool
        "auto" stratifies by class, except when blocked. True stratifies a continuous target by
        its deciles.
    repeats : int
        How many times to shuffle and split.
    random_state : int

    Examples
    --------
    >>> [test.tolist() for _, test in KFold(2, order="interleaved").split(range(5))]
    [[0, 2, 4], [1, 3]]
    """

    n_splits: int = 5
    _: KW_ONLY
    order: str = "random"
    stratify: Stratify = "auto"
    repeats: int = 1
    random_state: int = 0

    def __post_init__(self) -> None:
        whole_number("n_splits", self.n_splits, least=2)
        self._check("random", "interleaved", "blocked")

    def cut(self, census: Census, scan: Scan) -> Split:
        """Return the folds."""
        units = self._units(census, scan)
        if self.n_splits > units.n:
            raise InputError(
                f"{self.n_splits} folds cannot be cut from {units.n} {units.noun}. "
                f"Use at most {units.n} folds, or more {units.noun}."
            )
        arrange = partial(Cut.even if self.order == "blocked" else Deal.of, n_parts=self.n_splits)
        folds: list[Fold] = []
        for repeat in range(self.repeats):
            partition = units.partition(arrange, self._key(repeat))
            folds += [PartFold(partition, part, repeat) for part in range(self.n_splits)]
        return Split(folds, fingerprint(self, units.counts.sum(axis=0)), has_interval=True)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.n_splits * self.repeats


@dataclass(frozen=True)
class Holdout(_Shuffling):
    """Test on one part of the rows, and train on the rest.

    Parameters
    ----------
    test : float or int
        The share of rows, rounded up, or their number. With groups, it counts groups.
    order : {"random", "blocked", "kennard_stone"}
        "blocked" tests the last rows. "kennard_stone" trains on the first picks of
        `kennard_stone`; a picked row brings its group, whose other rows are then passed over.
    stratify, repeats, random_state
        As for `KFold`. "auto" stratifies only the random order.
    scale : bool
        Whether Kennard-Stone divides each feature by its standard deviation.

    Examples
    --------
    >>> [test.tolist() for _, test in Holdout(0.4, order="blocked").split(range(5))]
    [[3, 4]]
    """

    test: float = 0.25
    _: KW_ONLY
    order: str = "random"
    stratify: Stratify = "auto"
    repeats: int = 1
    random_state: int = 0
    scale: bool = False

    def __post_init__(self) -> None:
        _amount("test", self.test, 1)
        self._check("random", "blocked", "kennard_stone")
        one_of("scale", self.scale, True, False)
        if self.scale and not self.reads_features:
            raise InputError(
                f"scale=True has no effect with order={self.order!r}. Leave it out, or pass "
                "order='kennard_stone'."
            )

    @property
    def reads_features(self) -> bool:
        """Whether the split depends on X."""
        return self.order == "kennard_stone"

    def partitions(
        self, census: Census, scan: Scan, validation: float = 0.0, pick: Pick | None = None
    ) -> list[Partition]:
        """Return, per repeat, the parts training (0), validation (1) and test (2)."""
        units = self._units(census, scan)
        n_test = _amount("test", self.test, units.n)
        n_validation = _amount("validation", validation, units.n) if validation != 0 else 0
        if n_test + n_validation >= units.n:
            raise InputError(
                f"Holding out {n_test + n_validation} of {units.n} {units.noun} leaves none to "
                f"train on. Hold out fewer, or use more {units.noun}."
            )

        def arrange(key: int | None, sizes: Ints, order: Ints) -> Cut:
            return Cut.proportional(sizes, order, n_validation, n_test, key=key)

        if not self.reads_features:
            keys = map(self._key, range(self.repeats))
            return [units.partition(partial(arrange, key), key) for key in keys]
        assert pick is not None
        # The order of the test units matters only where each stratum has a quota.
        first = pick(units.n if units.strata else units.n - n_test, self.scale)
        sequence = np.concatenate([first, np.delete(np.arange(units.n), first)])
        return [units.partition_in(sequence, partial(arrange, None))]

    def cut(self, census: Census, scan: Scan) -> Split:
        """Return the folds of an order that needs no features."""
        return self.cut_with(census, scan, None)

    def cut_with(self, census: Census, scan: Scan, pick: Pick | None) -> Split:
        """Return the folds. Kennard-Stone's test rows are inner ones, unlike new rows."""
        partitions = self.partitions(census, scan, pick=pick)
        folds = [PartFold(partition, 2, repeat) for repeat, partition in enumerate(partitions)]
        listed = [getattr(partitions[0], "part_of_unit", None)] * self.reads_features
        digest = fingerprint(self, census.n_rows, census.labels, *listed)
        return Split(folds, digest, has_interval=not self.reads_features)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.repeats


def _amount(name: str, value: Any, n_units: int) -> int:
    if isinstance(value, Integral):
        return whole_number(name, value, least=1)
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(
            f"{name}={value!r} is not allowed. Pass a share between 0 and 1, or a count."
        )
    return share_of(float(value), n_units)


@dataclass(frozen=True)
class LeaveOneOut(Splitter):
    """Test one row at a time, or one group at a time if there are groups.

    Examples
    --------
    >>> [test.tolist() for _, test in LeaveOneOut().split(range(3), groups=["b", "a", "b"])]
    [[0, 2], [1]]
    """

    stratify = False

    def cut(self, census: Census, scan: Scan) -> Split:
        """Return the folds."""
        units = Units.of(census, scan, stratify=False)
        if units.n < 2:
            raise InputError(
                f"Leave-one-out needs 2 or more {units.noun}, and there is 1. Add some."
            )
        folds = EveryPart(units.partition(partial(Deal.of, n_parts=units.n), None), units.n)
        rowwise = not census.is_grouped
        return Split(
            folds,
            fingerprint(self, units.n),
            leaves_one_out=True,
            rowwise=rowwise,
            has_interval=True,
        )


@dataclass(frozen=True)
class Resubstitution(Splitter):
    """Train and test on all rows: the inside test, which flatters any model.

    Examples
    --------
    >>> [test.tolist() for _, test in Resubstitution().split(range(3))]
    [[0, 1, 2]]
    """

    stratify = False

    def cut(self, census: Census, scan: Scan) -> Split:
        """Return the one fold."""
        return Split([InsideFold(census.n_rows)], fingerprint(self, census.n_rows))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return 1."""
        return 1
