from collections import Counter, defaultdict, namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import dvalid as dv
from dvalid.engine.checkpoint.records import Codec, Unreadable

Pair = namedtuple("Pair", "left right")


@dataclass(frozen=True, slots=True)
class Slotted:
    value: object


CODEC = Codec([Pair, Slotted])
LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(),
    st.binary(),
    st.builds(range, st.integers(0, 9)),
    st.builds(np.float32, st.integers(0, 9)),
    st.builds(Counter, st.text()),
    st.builds(defaultdict, st.just(float), st.dictionaries(st.integers(), st.floats())),
    st.lists(st.text() | st.none()).map(lambda items: np.array(items, object)),
    arrays.arrays(
        st.sampled_from(["?", "u1", ">i4", "f8", "U3", "M8[s]"]),
        arrays.array_shapes(min_dims=0, min_side=0),
    ).map(np.transpose),
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        st.lists(inner),
        st.tuples(inner),
        st.dictionaries(st.text() | st.tuples(st.integers()), inner),
        st.builds(Pair, inner, inner),
        st.builds(Slotted, inner),
    ),
    max_leaves=8,
)


def written(value):
    return bytearray(b"".join(CODEC.write("key", value)))


@given(VALUES)
def test_a_value_comes_back(value):
    assert repr(CODEC.read("key", memoryview(written(value)))) == repr(value)


def test_any_damage_is_noticed():
    record = written({"values": np.arange(3), "more": Pair(1, "a")})
    for position in range(len(record)):
        flipped = record.copy()
        flipped[position] ^= 4
        for damaged in (flipped, record[:position]):
            with pytest.raises(Unreadable):
                CODEC.read("key", memoryview(damaged))
    with pytest.raises(Unreadable):
        CODEC.read("another key", memoryview(record))


def test_only_known_classes_are_built():
    with pytest.raises(Unreadable):
        Codec().read("key", memoryview(written(Slotted(1))))
    with pytest.raises(dv.DvalidError, match="cannot hold a function"):
        written([written])
