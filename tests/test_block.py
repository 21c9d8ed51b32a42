import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dvalid.block import Block, as_labels, check_lengths, positions_in
from dvalid.errors import DvalidError

X = np.arange(12.0).reshape(4, 3)


@pytest.mark.parametrize("kind", [np.array, np.asfortranarray, pd.DataFrame, sparse.csr_array])
def test_take_and_join_keep_the_kind_of_features(kind):
    block = Block(3, np.arange(10, 14), kind(X), np.array(list("abcd")))
    joined = Block.join([block.take(np.array(at, int)) for at in ([3, 1], [], [1])])
    assert type(joined.X) is type(block.X)
    assert np.array_equal(sparse.csr_array(joined.X).toarray(), X[[3, 1, 1]])
    assert (joined.rows.tolist(), joined.y.tolist()) == ([13, 11, 11], ["d", "b", "b"])
    assert (joined.number, joined.weights) == (3, None)


def test_empty_blocks_do_not_change_the_joined_type():
    empty = Block(0, np.arange(0), y=np.empty(0, object))
    assert Block.join([empty, Block(1, np.arange(2), y=np.arange(2))]).y.dtype.kind == "i"
    assert len(Block.join([empty, empty])) == 0


@pytest.mark.parametrize(
    ("y", "kept", "kind"),
    [
        ([1.5, np.nan, 2], [1.5, 2], "f"),
        (["a", np.nan, "b"], ["a", "b"], "O"),
        (np.array(["a", "", "b"]), ["a", "b"], "U"),
        (np.array(["é".encode(), b"", b"b"]), ["é", "b"], "U"),
        (np.array(["a", "", "b"], "T"), ["a", "b"], "O"),
        ([True, None, False], [True, False], "b"),
        ([10**20, None, 1], [10**20, 1], "O"),
        (pd.Series([2**60 + 1, None, 1], dtype="Int64"), [2**60 + 1, 1], "i"),
        (pd.Series([5, None, 1], dtype="category"), [5, 1], "i"),
        (pd.Series(["a", None, "b"], dtype="string"), ["a", "b"], "O"),
        ([[1], [np.nan], [2]], [1, 2], "f"),
        ([[1, 2], [3, np.nan], [5, 6]], [[1, 2], [5, 6]], "f"),
    ],
)
def test_rows_without_a_target_are_dropped_and_labels_keep_their_values(y, kept, kind):
    block = Block(0, np.arange(3), X[:3], as_labels(y)).labelled()
    assert (block.rows.tolist(), block.y.tolist(), block.y.dtype.kind) == ([0, 2], kept, kind)
    assert np.array_equal(block.X, X[[0, 2]])


@pytest.mark.parametrize(
    ("known", "values"),
    [
        ([0, 1, 2], [2, 0, 3, -5]),
        ([0, 1], np.array([1, 0, 200], np.uint8)),
        ([0, 1], [1.0, 0.5, np.nan]),
        ([False, True], [True, False]),
        ([-1, 4], [4, -1, 0, 9]),
        (["a", "bb"], np.array(["bb", "b", "a"], object)),
        ([0, 1], ["0", "1"]),
    ],
)
def test_positions_in_agrees_with_a_list(known, values):
    expected = [known.index(value) if value in known else -1 for value in values]
    assert positions_in(np.array(known), np.array(values)).tolist() == expected


def test_lengths_must_agree():
    assert check_lengths({"X": 3, "y": 3}) == 3
    with pytest.raises(DvalidError, match=r"X has 3, y has 4\. Pass"):
        check_lengths({"X": 3, "y": 4})
