import copy

import numpy as np
import pandas as pd
from scipy import sparse

from dvalid.fingerprint import fingerprint

LONG = np.zeros(5000)
CHANGED = np.where(np.arange(5000) == 2500, 1.0, 0.0)  # It has the same repr as LONG.
DISTINCT = [
    *[(1, 23), (12, 3), ("1", 23), ((1,), 23), ((1, 23),), (None,), ()],
    *[(value,) for array in (LONG, CHANGED) for value in (array, {"a": array}, pd.Index(array))],
    *[(1, [array]) for array in (LONG, CHANGED)],
    (LONG.reshape(50, 100),),
    (LONG.astype(np.int64),),
    (np.array(1.0),),
    (np.empty((0, 3)),),
    (np.array([1, 2], object),),
    (np.array(["1", "2"], object),),
    (np.array(["1", None], object),),
    (np.array(["1", "2"]),),
    (np.array(["1", "2"], "T"),),
    (np.array([1, 2], "datetime64[s]"),),
    (np.array([1, 2], "datetime64[D]"),),
    (pd.DataFrame({"a": [1, 2]}),),
    (pd.DataFrame({"b": [1, 2]}),),
    (pd.DataFrame({"a": [2, 1]}),),
    (pd.DataFrame({"a": [1, None]}, dtype="Int64"),),
    (pd.DataFrame({"a": [1, 0]}, dtype="Int64"),),
    (pd.DataFrame({"a": ["x", "y"]}),),
    (pd.DataFrame({"a": pd.Categorical(["x", "y"])}),),
    (pd.DataFrame({"a": pd.Categorical(["x", "y"], ["y", "x"])}),),
    (sparse.csr_array(np.eye(2)),),
    (sparse.csr_array(np.eye(2)[::-1]),),
    (sparse.coo_array(2 * np.eye(2)),),
]


def test_different_content_has_different_digests():
    seen = {}
    for values in DISTINCT:
        assert seen.setdefault(fingerprint(*values), values) is values


def test_copies_have_the_same_digest():
    for values in DISTINCT:
        assert fingerprint(*copy.deepcopy(values)) == fingerprint(*values)


def test_layout_and_index_are_not_content():
    values = np.random.default_rng(0).normal(size=(600_000, 2))
    assert fingerprint(np.asfortranarray(values)) == fingerprint(values)
    assert fingerprint(pd.Series([1, 2], index=[8, 9])) == fingerprint(pd.Series([1, 2]))
    assert fingerprint(sparse.csc_array(np.tri(3))) == fingerprint(sparse.csr_array(np.tri(3)))


def test_the_last_item_of_a_large_array_counts():
    values = np.zeros(2**20 + 1, np.int8)
    before = fingerprint(values)
    values[-1] = 1
    assert fingerprint(values) != before
