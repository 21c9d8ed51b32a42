"""Blocks: any chunking gives the same rows."""

import pickle
from dataclasses import dataclass
from unittest.mock import patch

import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from dvalid import Dataset
from dvalid.block import Block
from dvalid.data import source
from dvalid.splits.folds import OnePart

N = 20
X = np.arange(N * 3.0).reshape(N, 3) + 1
Y = np.where(np.arange(N) % 5 == 4, np.nan, np.arange(N) + 1.0)


@st.composite
def chunked(draw, values):
    """The values in memory, in zarr or in Dask, cut in any way."""
    kind = draw(st.sampled_from(["memory", "v2", "v3", "sharded", "dask", "unsized"]))
    chunks = tuple(draw(st.integers(1, size + 1)) for size in values.shape)
    if kind == "memory":
        return values
    if kind in ("dask", "unsized"):
        cuts = sorted(draw(st.lists(st.integers(0, N), max_size=5)))
        rows = tuple(np.diff([0, *cuts, N]).tolist())
        array = da.from_array(values, chunks=(rows, *chunks[1:]))
        return array if kind == "dask" else array[da.from_array(np.ones(N, bool), chunks=(rows,))]
    return zarr.create_array(
        {},
        data=values,
        chunks=chunks,
        shards=tuple(2 * size for size in chunks) if kind == "sharded" else None,
        zarr_format=2 if kind == "v2" else 3,
    )


@settings(max_examples=50)
@given(chunked(X), chunked(Y), st.integers(1, N), st.integers(1, N))
def test_any_chunking_gives_the_same_rows(features, target, usual, most):
    with patch.multiple(source, BLOCK_BYTES=32 * usual, MOST_BYTES=32 * most):
        data = Dataset(features, target)
        blocks = list(data.source.stream())
        assert_array_equal(data.load()[0], X, strict=True)
    assert all(0 < len(block) <= most for block in blocks)
    whole = Block.join(blocks)
    assert_array_equal(whole.rows, np.arange(N))
    assert_array_equal(whole.X, X, strict=True)
    assert_array_equal(whole.y, Y, strict=True)
    last = blocks[-1]
    for again in (data.source.read(last.number), data.source.defer(last.number).compute()):
        assert_array_equal(again.X, X[last.rows])


@pytest.mark.usefixtures("small_blocks")
def test_a_pass_reads_each_chunk_once(watched):
    store = watched(zarr.storage.MemoryStore())
    array = zarr.create_array(store, name="X", data=X, chunks=(3, 2))
    rows = Dataset(array).source
    store.reads.clear()
    assert len(list(rows.stream())) == 3
    assert sorted(store.reads) == [f"X/c/{i}/{j}" for i in range(7) for j in range(2)]


@pytest.mark.usefixtures("small_blocks")
def test_spans_cover_the_blocks():
    rows = Dataset(X, Y).source
    for at_most in (1, 2, 9):
        spans = rows.spans(at_most)
        assert len(spans) == min(at_most, 3)
        assert [number for span in spans for number in span] == [0, 1, 2]


@pytest.mark.usefixtures("small_blocks")
def test_rows_without_a_target_are_left_out_whatever_is_read():
    whole = Block.join(list(Dataset(X, Y, groups=Y).source.labelled(fields=["X"])))
    assert_array_equal(whole.X, X[~np.isnan(Y)])
    assert whole.groups is None


@dataclass(frozen=True)
class Multiples:
    """Part 1 holds the rows whose number is a multiple of `step`."""

    step: int
    n: int

    def parts(self, block):
        return (block.rows % self.step == 0).astype(int)

    def size(self, part):
        return self.n


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("wrap", [np.asarray, lambda values: da.from_array(values, chunks=4)])
def test_selections_compose(wrap, path):
    data = Dataset(wrap(X), wrap(Y), pos_label=np.float64(1))
    even = data.select(OnePart(Multiples(2, 8), 1, "two"))
    view = even.select(OnePart(Multiples(9, 2), 1, "nine"))
    assert (data.n_rows, even.n_rows, view.n_rows, view.pos_label) == (20, 8, 2, 1.0)
    assert_array_equal(even.load()[0], X[[0, 2, 6, 8, 10, 12, 16, 18]])
    assert len({each.source.fingerprint() for each in (data, even, view)}) == 3
    for each in (view, pickle.loads(pickle.dumps(view)), view.to_zarr(path)):
        assert_array_equal(each.load()[0], X[[0, 18]])
        assert_array_equal(each.load()[1], Y[[0, 18]])


def test_fingerprint_follows_the_content():
    def digest(*arguments, **options):
        return Dataset(*arguments, **options).source.fingerprint()

    assert digest(X, Y) == digest(np.asfortranarray(X), Y.copy())
    others = [digest(X), digest(X + 1, Y), digest(X, Y + 1), digest(X, groups=Y), digest(X, Y)]
    assert len(set(others)) == 5
