"""A split is the same however the rows are stored."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dvalid.splits.splitters import Holdout, KFold, LeaveOneOut, Resubstitution
from tests.splits.scans import Blocks, cuts_of

SPLITTERS = [
    KFold(3, repeats=2),
    KFold(3, stratify=True),
    KFold(3, stratify=False),
    KFold(4, order="interleaved"),
    KFold(3, order="blocked"),
    KFold(3, order="blocked", stratify=True),
    Holdout(0.3, stratify=True, repeats=2),
    Holdout(2, order="blocked"),
    LeaveOneOut(),
    Resubstitution(),
]


def target(kind, n, rng):
    codes = rng.choice(3, n, p=[0.6, 0.3, 0.1])
    return {
        "codes": codes,
        "sorted": np.sort(codes) * 5 - 2,
        "flags": codes == 1,
        "text": np.array(["b", "a", ""])[codes],
        "objects": np.array(["b", "a", None])[codes],
        "nullable": np.array([7, 3, None])[codes],
        "continuous": np.where(codes == 2, np.nan, rng.normal(size=n)),
    }[kind]


@pytest.mark.parametrize("splitter", SPLITTERS, ids=repr)
@pytest.mark.parametrize("group_type", [None, int, str])
@settings(max_examples=15)
@given(
    kind=st.sampled_from(["codes", "sorted", "flags", "text", "objects", "nullable", "continuous"]),
    seed=st.integers(0, 99),
    data=st.data(),
)
def test_blocks_and_the_order_of_combining_change_no_split(splitter, group_type, kind, seed, data):
    n = 30 if splitter == LeaveOneOut() else data.draw(st.sampled_from([30, 600]))
    rng = np.random.default_rng(seed)
    y = target(kind, n, rng)
    groups = group_type and rng.integers(12, size=n).astype(group_type)
    blocks = Blocks(y, groups, cuts=data.draw(cuts_of(n)), seed=seed)
    split = pickle.loads(pickle.dumps(blocks.cut(splitter)))

    expected = [(train.tolist(), test.tolist()) for train, test in splitter.split(y, y, groups)]
    assert [blocks.rows(fold) for fold in split.folds] == expected
    assert [fold.sizes for fold in split.folds] == [tuple(map(len, pair)) for pair in expected]
    assert split.fingerprint == Blocks(y, groups).cut(splitter).fingerprint
    assert splitter.get_n_splits(y, y, groups) == len(expected)


def test_deciles_from_a_sample_do_not_depend_on_the_blocks():
    y = np.random.default_rng(0).normal(size=250_000)
    whole, cut = Blocks(y), Blocks(y, cuts=[1, 1, 70_001, 123_457])
    first, second = (data.rows(data.cut(KFold(stratify=True)).folds[0]) for data in (whole, cut))
    assert first == second


@pytest.mark.parametrize("splitter", [KFold(), Holdout(), LeaveOneOut()], ids=repr)
def test_a_split_holds_nothing_per_row(splitter):
    assert len(pickle.dumps(Blocks(np.arange(100_000) % 3).cut(splitter))) < 3000
