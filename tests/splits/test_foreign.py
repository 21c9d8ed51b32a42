import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from sklearn import model_selection as sk

from dvalid.errors import DvalidError
from dvalid.splits.foreign import foreign_split
from tests.splits.scans import Blocks, cuts_of

Y, GROUPS = np.arange(24) % 2, np.arange(24) // 3


def cut(cv, data):
    return foreign_split(cv, data.whole, np.empty((len(data.whole.labelled()), 0)))


def pairs(cv, data):
    """Each fold's rows, the training ones in the order that a model gets them."""
    found = []
    for fold in pickle.loads(pickle.dumps(cut(cv, data))).folds:
        train, test = data.rows(fold)
        assert fold.sizes == (len(train), len(test))
        found.append((train if fold.order is None else np.take(train, fold.order).tolist(), test))
    return found


@pytest.mark.parametrize(
    ("cv", "groups"),
    [
        (sk.KFold(3), None),
        (sk.StratifiedKFold(3, shuffle=True, random_state=0), None),
        (sk.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0), None),
        (sk.ShuffleSplit(3, train_size=9, test_size=5, random_state=0), None),
        (sk.TimeSeriesSplit(3, gap=2), None),
        (sk.PredefinedSplit(np.arange(24) % 3 - 1), None),
        (sk.LeaveOneOut(), None),
        (sk.GroupKFold(3), GROUPS),
        (sk.GroupShuffleSplit(2, random_state=0), GROUPS),
        (sk.LeaveOneGroupOut(), GROUPS),
    ],
)
@settings(max_examples=8)
@given(cuts=cuts_of(24))
def test_scikit_learns_splitters_keep_their_rows_and_training_order(cv, groups, cuts):
    expected = [(train.tolist(), sorted(test)) for train, test in cv.split(Y, Y, groups)]
    assert pairs(cv, Blocks(Y, groups, cuts=cuts)) == expected


def test_a_splitter_blind_to_groups_serves_if_it_keeps_them_whole():
    assert pairs(sk.KFold(4), Blocks(Y, GROUPS)) == pairs(sk.KFold(4), Blocks(Y))


def test_any_object_with_split_gets_the_groups():
    class FirstGroup:
        def split(self, X, y, groups):
            yield np.flatnonzero(groups > 0), np.flatnonzero(groups == 0)

    assert pairs(FirstGroup(), Blocks(Y, GROUPS)) == [(list(range(3, 24)), [0, 1, 2])]


def test_lists_may_hold_copies_masks_and_negative_numbers():
    cv = [([5, 1, 5, 0], [-1, 2]), (Y == 0, Y == 1)]
    expected = [([5, 1, 5, 0], [2, 23]), (list(range(0, 24, 2)), list(range(1, 24, 2)))]
    assert pairs(iter(cv), Blocks(Y, cuts=[3])) == expected


def test_lists_count_all_rows_and_splitters_the_labelled_ones():
    data = Blocks([0, np.nan, 1, 0, 1], cuts=[2])
    assert pairs([([0, 1, 2], [3, 4])], data) == [([0, 2], [3, 4])]
    assert pairs(sk.PredefinedSplit([-1, 0, -1, 0, 0]), data) == [([0, 2], [3, 4])]
    assert pairs(sk.KFold(2), data) == [([3, 4], [0, 2]), ([0, 2], [3, 4])]


def test_a_repeat_starts_when_a_row_is_tested_again():
    split = cut(sk.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0), Blocks(Y))
    assert [fold.repeat for fold in split.folds] == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("cv", "expected"),
    [
        (sk.KFold(3), True),
        (sk.RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0), True),
        (sk.ShuffleSplit(1, train_size=9, test_size=5, random_state=0), True),
        ([(train[::-1], test) for train, test in sk.KFold(3).split(Y)], True),
        (sk.ShuffleSplit(3, random_state=0), False),
        (sk.TimeSeriesSplit(3), False),
        (sk.PredefinedSplit(np.arange(24) % 3 - 1), False),
        ([(train[1:], test) for train, test in sk.KFold(3).split(Y)], False),
        ([([0, 1, 2], [2, 3])], False),
        ([([0, 0, 1], [2, 3])], False),
        ([(range(2, 24), [0, 1, 1])], False),
    ],
)
def test_only_partitions_and_one_plain_holdout_have_an_interval(cv, expected):
    assert cut(cv, Blocks(Y)).has_interval is expected


def test_the_fingerprint_follows_the_rows():
    cvs = [sk.KFold(3), list(sk.KFold(3).split(Y)), sk.KFold(3, shuffle=True, random_state=0)]
    first, same, other = (cut(cv, Blocks(Y)).fingerprint for cv in cvs)
    assert first == same != other


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (sk.KFold(5), GROUPS, "Fold 0 .* group 1 in both .* keeps groups whole"),
        ([([0], [3]), ([6], [7])], GROUPS.astype(str), "Fold 1 .* group '2' in both"),
        (sk.GroupKFold(3), None, "GroupKFold.* cannot split .*groups.* Change"),
        (sk.KFold(30), None, "n_splits=30.* Change"),
        ([], None, "no folds.* pass a list"),
        ([([0], [])], None, "Fold 0 .* no test rows. Leave"),
        ([([0], [24])], None, "row numbers below 24.* Pass"),
        ([([0.5], [1])], None, "not a pair of row numbers.* Pass"),
        ([0, 1, 0], None, "not a pair of row numbers.* Pass"),
        ("loo", None, "cv='loo' .* Pass a number of folds"),
        (0.2, None, "cv=0.2 .* Pass a number of folds"),
        (sk.KFold, None, r"such as KFold\(5\)"),
    ],
)
def test_refusals_give_the_cause_and_the_remedy(cv, groups, message):
    with pytest.raises(DvalidError, match=message):
        cut(cv, Blocks(Y, groups))
