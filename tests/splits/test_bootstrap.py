import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from scipy import stats
from sklearn import model_selection as sk

import dvalid as dv
from dvalid.block import Block
from dvalid.splits.foreign import foreign_split
from dvalid.target import Census
from tests.splits.scans import Blocks, cuts_of


def listed(pairs):
    return [(train.tolist(), test.tolist()) for train, test in pairs]


@pytest.mark.parametrize("grouped", [False, True])
@settings(max_examples=5)
@given(cuts=cuts_of(20_000))
def test_a_sample_is_the_same_in_any_blocks(grouped, cuts):
    y, cv = np.arange(20_000) % 2, dv.Bootstrap(2, random_state=3)
    groups = np.random.default_rng(0).integers(12_000, size=len(y)) if grouped else None
    data, expected = Blocks(y, groups, cuts=cuts), listed(cv.split(y, y, groups))
    folds = pickle.loads(pickle.dumps(data.cut(cv))).folds
    assert list(map(data.rows, folds)) == expected
    assert [fold.sizes for fold in folds] == [tuple(map(len, pair)) for pair in expected]


def test_rows_are_drawn_evenly_and_the_rest_are_tested():
    totals, n_tested = np.zeros(300), 0
    for train, test in dv.Bootstrap(200).split(range(300)):
        counts = np.bincount(train, minlength=300)
        assert len(train) == 300
        assert test.tolist() == np.flatnonzero(counts == 0).tolist()
        totals, n_tested = totals + counts, n_tested + len(test)
    assert 0.001 < stats.chisquare(totals).pvalue < 0.999
    assert n_tested / totals.sum() == pytest.approx((1 - 1 / 300) ** 300, abs=0.005)


def test_whole_groups_are_drawn_and_one_is_always_left_out():
    groups = np.array(list("abacbbc"))
    for train, test in dv.Bootstrap(40).split(groups, groups=groups):
        counts = np.bincount(train, minlength=7)
        assert counts.tolist() == counts[[0, 1, 0, 3, 1, 1, 3]].tolist()
        assert counts[[0, 1, 3]].sum() == 3
        assert len(test)


def test_seeds_differ_and_more_repeats_extend_fewer():
    few, more, other = (
        listed(dv.Bootstrap(n, random_state=seed).split(range(50)))
        for n, seed in [(2, 0), (3, 0), (2, 1)]
    )
    assert few == more[:2] != other


def test_the_folds_hold_nothing_per_row():
    split = Blocks(np.zeros(300_000), cuts=[100_000]).cut(dv.Bootstrap(3))
    assert len(pickle.dumps(split)) < 5000


def copies(cuts):
    """A sample in blocks, whose groups are its row numbers."""
    y = np.random.default_rng(0).integers(3, size=60)
    data = Blocks(y, np.arange(60), cuts=cuts)
    fold = Blocks(y, cuts=cuts).cut(dv.Bootstrap(1)).folds[0]
    data.blocks = [block.take(fold.divide(block)[0]) for block in data.blocks]
    return data, Block.join(data.blocks)


@pytest.mark.parametrize(
    "cv",
    [
        dv.KFold(3, repeats=2),
        dv.KFold(3, order="blocked"),
        dv.Holdout(),
        dv.LeaveOneOut(),
        dv.RollingOrigin(2),
        dv.Bootstrap(2),
    ],
)
@settings(max_examples=5)
@given(cuts=cuts_of(60))
def test_unlisted_copies_are_split_as_listed_groups_are(cv, cuts):
    data, whole = copies(cuts)
    census = Census.take(data, True, copies=True)
    assert census.group_sizes is None
    split, listed_split = cv.cut(census, data), data.cut(cv, True)
    assert list(map(data.rows, split.folds)) == list(map(data.rows, listed_split.folds))
    pairs = list(cv.split(None, whole.y, whole.groups))
    assert [fold.sizes for fold in split.folds] == [tuple(map(len, pair)) for pair in pairs]
    assert not split.rowwise


def test_a_foreign_splitter_leaves_no_copy_of_a_test_row_in_training():
    data, whole = copies([20])
    split = foreign_split(sk.GroupKFold(3), whole, whole.y)
    pairs = sk.GroupKFold(3).split(whole.y, groups=whole.rows)
    expected = listed((whole.rows[train], whole.rows[test]) for train, test in pairs)
    assert list(map(data.rows, split.folds)) == expected


def test_refusals_give_the_cause_and_the_remedy():
    with pytest.raises(dv.DvalidError, match=r"repeats=0 .* 1 or more"):
        dv.Bootstrap(0)
    with pytest.raises(dv.DvalidError, match="random_state=None"):
        dv.Bootstrap(random_state=None)
    with pytest.raises(dv.DvalidError, match="2 or more groups"):
        next(dv.Bootstrap().split(range(3), groups=[1, 1, 1]))
