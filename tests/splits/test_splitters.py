import numpy as np
import pytest
from sklearn import model_selection

from dvalid.errors import DvalidError
from dvalid.splits.folds import OnePart
from dvalid.splits.splitters import Holdout, KFold, LeaveOneOut, Resubstitution
from dvalid.target import Census
from tests.splits.scans import Blocks

ORDERS = ["random", "interleaved", "blocked"]
SORTED = np.repeat([0, 1, 2], [601, 302, 100])
SHUFFLED = np.random.default_rng(0).permutation(SORTED)
GROUPS = np.random.default_rng(1).integers(43, size=len(SORTED))


def held_out(splitter, y, groups=None):
    return [test.tolist() for _, test in splitter.split(y, y, groups)]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("stratify", [True, False])
@pytest.mark.parametrize("groups", [None, GROUPS], ids=["rows", "groups"])
def test_folds_test_each_unit_once_and_differ_by_at_most_one(order, stratify, groups):
    units = np.arange(len(SHUFFLED)) if groups is None else groups
    pairs = list(KFold(7, order=order, stratify=stratify).split(SHUFFLED, SHUFFLED, groups))
    assert len(pairs) == 7
    assert sorted(np.concatenate([test for _, test in pairs])) == list(range(len(units)))
    assert np.ptp([len(set(units[test])) for _, test in pairs]) == 1
    for train, test in pairs:
        assert len(train) + len(test) == len(units)
        assert not set(units[train]) & set(units[test])


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("y", [SORTED, SHUFFLED])
def test_stratified_folds_share_out_each_class(order, y):
    counts = [np.bincount(y[test]) for test in held_out(KFold(7, order=order, stratify=True), y)]
    assert np.ptp(counts, axis=0).tolist() == [1, 1, 1]


def test_interleaved_folds_deal_rows_sorted_by_class():
    dealt = sorted(range(len(SHUFFLED)), key=SHUFFLED.__getitem__)
    expected = [sorted(dealt[fold::7]) for fold in range(7)]
    assert held_out(KFold(7, order="interleaved"), SHUFFLED) == expected


def test_unstratified_interleaved_folds_deal_rows_as_they_come():
    expected = [list(range(fold, len(SHUFFLED), 7)) for fold in range(7)]
    assert held_out(KFold(7, order="interleaved", stratify=False), SHUFFLED) == expected


def test_blocked_folds_are_scikit_learns():
    expected = held_out(model_selection.KFold(7), SHUFFLED)
    assert held_out(KFold(7, order="blocked"), SHUFFLED) == expected
    expected = held_out(model_selection.StratifiedKFold(7), SORTED)
    assert held_out(KFold(7, order="blocked", stratify=True), SORTED) == expected


def test_groups_are_dealt_in_order_of_first_appearance():
    folds = held_out(KFold(2, order="interleaved"), np.zeros(5), ["z", "a", "z", "m", "a"])
    assert folds == [[0, 2, 3], [1, 4]]


def test_unstratified_folds_mix_label_sorted_blocks():
    data = Blocks(SORTED, cuts=[601, 903])
    for fold in data.cut(KFold(stratify=False)).folds:
        _, test = data.rows(fold)
        assert np.bincount(SORTED[test]) / len(test) == pytest.approx([0.6, 0.3, 0.1], abs=0.1)


@pytest.mark.parametrize(
    ("y", "classifies", "stratified"),
    [
        (SHUFFLED, None, True),
        (SHUFFLED.astype(str), None, True),
        (SHUFFLED * 1.0, None, False),
        (SHUFFLED * 1.0, True, True),
        (SHUFFLED, False, False),
    ],
)
def test_auto_stratifies_classes_only(y, classifies, stratified):
    data = Blocks(y)
    auto, forced = (data.cut(KFold(stratify=s), classifies).folds[0] for s in ("auto", True))
    assert (data.rows(auto) == data.rows(forced)) == stratified


def test_a_continuous_target_is_stratified_by_its_deciles():
    y = np.random.default_rng(0).lognormal(size=500)
    decile = y.argsort().argsort() // 50
    for test in held_out(KFold(stratify=True), y):
        assert np.bincount(decile[test]).tolist() == [10] * 10


def test_groups_that_hold_a_rare_class_are_spread_over_the_folds():
    groups, y = np.repeat(np.arange(50), 6), np.zeros(300, int)
    y[np.arange(5) * 30] = 1
    for seed in range(5):
        assert [y[test].sum() for test in held_out(KFold(random_state=seed), y, groups)] == [1] * 5


def test_each_repeat_tests_every_row_in_new_folds():
    data = Blocks(SHUFFLED)
    folds = data.cut(KFold(3, repeats=2)).folds
    tests = [data.rows(fold)[1] for fold in folds]
    assert [fold.repeat for fold in folds] == [0, 0, 0, 1, 1, 1]
    assert sorted(np.concatenate(tests[3:])) == list(range(len(SHUFFLED)))
    assert len(set(tests[0]) & set(tests[3])) == pytest.approx(len(SHUFFLED) / 9, rel=0.25)
    assert tests[:3] == held_out(KFold(3), SHUFFLED)


@pytest.mark.parametrize("splitter", [KFold, Holdout])
def test_the_seed_decides_the_folds_and_the_fingerprint(splitter):
    data = Blocks(SHUFFLED)
    first, again, other = (data.cut(splitter(random_state=seed)) for seed in (1, 1, 2))
    assert data.rows(first.folds[0]) == data.rows(again.folds[0]) != data.rows(other.folds[0])
    assert first.fingerprint == again.fingerprint != other.fingerprint


def test_every_row_is_as_likely_to_be_held_out():
    y = np.array([0, 0, 0, 1, 2, 2, 3, 3])
    tests = held_out(Holdout(2, repeats=1000), y)
    assert np.bincount(np.concatenate(tests)) / 1000 == pytest.approx([0.25] * 8, abs=0.04)


@pytest.mark.parametrize(("test", "size"), [(0.25, 25), (0.07, 7), (0.251, 26), (1e-12, 1), (9, 9)])
@pytest.mark.parametrize("order", ["random", "blocked"])
def test_holdout_sizes_are_exact(test, size, order):
    (rows,) = held_out(Holdout(test, order=order), SHUFFLED[:100])
    assert len(rows) == size
    assert (rows == list(range(100 - size, 100))) == (order == "blocked")


def test_holdout_counts_groups():
    ((train, test),) = Holdout(0.25).split(SHUFFLED, SHUFFLED, GROUPS)
    assert (len(set(GROUPS[train])), len(set(GROUPS[test]))) == (32, 11)


def three_way(splitter, y, validation):
    data = Blocks(y, cuts=[5])
    (partition,) = splitter.partitions(Census.take(data, None), data, validation)
    views = [OnePart(partition, part, "") for part in range(3)]
    parts = [np.concatenate([b.rows[view.pick(b)] for b in data.blocks]) for view in views]
    assert [partition.size(part) for part in range(3)] == list(map(len, parts))
    return parts


def test_three_way_partitions_are_exact_and_stratified():
    parts = three_way(Holdout(0.2), SORTED, 0.1)
    assert list(map(len, parts)) == [701, 101, 201]
    assert sorted(np.concatenate(parts)) == list(range(len(SORTED)))
    for part in parts:
        fair = np.bincount(SORTED) * len(part) / len(SORTED)
        assert np.bincount(SORTED[part]) == pytest.approx(fair, abs=1.5)


def test_blocked_three_way_partitions_run_training_validation_test():
    parts = three_way(Holdout(2, order="blocked"), SHUFFLED[:8], 3)
    assert [part.tolist() for part in parts] == [[0, 1, 2], [3, 4, 5], [6, 7]]


def test_leave_one_out_takes_rows_or_groups():
    y = SHUFFLED[:4]
    assert held_out(LeaveOneOut(), y) == [[0], [1], [2], [3]]
    assert held_out(LeaveOneOut(), y, [7, 3, 7, 5]) == [[0, 2], [1], [3]]
    rows, groups = Blocks(y).cut(LeaveOneOut()), Blocks(y, [7, 3, 7, 5]).cut(LeaveOneOut())
    assert (rows.leaves_one_out, rows.rowwise) == (True, True)
    assert (groups.leaves_one_out, groups.rowwise) == (True, False)


def test_resubstitution_trains_and_tests_on_all_rows():
    ((train, test),) = Resubstitution().split(range(3))
    assert train.tolist() == test.tolist() == [0, 1, 2]


def test_rows_without_a_target_are_on_neither_side():
    ((train, test),) = Holdout(1, order="blocked").split(range(5), ["a", None, "b", "a", ""])
    assert (train.tolist(), test.tolist()) == ([0, 2], [3])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: KFold(1), "n_splits=1 .* 2 or more"),
        (lambda: KFold(2.5), "n_splits=2.5 .* whole number"),
        (lambda: KFold(order="shuffled"), "order='shuffled' .* 'random'"),
        (lambda: KFold(stratify=1), "stratify=1 .* 'auto', True, False"),
        (lambda: KFold(random_state=None), "random_state=None .* whole number"),
        (lambda: KFold(repeats=0), "repeats=0 .* 1 or more"),
        (lambda: KFold(order="blocked", repeats=2), "same folds. Pass order='random'"),
        (lambda: Holdout(1.0), "test=1.0 .* between 0 and 1"),
        (lambda: Holdout(0), "test=0 .* 1 or more"),
        (lambda: Holdout("half"), "test='half' .* between 0 and 1"),
        (lambda: Holdout(order="interleaved"), "order='interleaved' .* 'blocked'"),
        (lambda: held_out(KFold(), [0, 1, 0]), "5 folds .* 3 rows. Use at most 3"),
        (lambda: held_out(KFold(3), [0] * 4, [1, 1, 2, 2]), "2 groups. Use at most 2"),
        (lambda: held_out(Holdout(3), [0, 1, 0]), "3 of 3 rows .* Hold out fewer"),
        (lambda: three_way(Holdout(), SORTED, -0.1), "validation=-0.1 .* between 0 and 1"),
        (lambda: held_out(LeaveOneOut(), [0, 1], [5, 5]), "2 or more groups.* Add"),
        (lambda: held_out(KFold(2), [0, 1], [1, 2, 3]), "y has 2, groups has 3. Pass"),
        (lambda: held_out(KFold(2), [0, 1], [1, None]), "row 1 has None. Give each row"),
        (lambda: held_out(KFold(2), [0, 1], np.eye(2)), r"shape \(2, 2\). Pass one column"),
        (lambda: held_out(KFold(2, stratify=True), np.eye(4)), "one target .* stratify=False"),
        (lambda: next(KFold(stratify=True).split(range(9))), "one target .* stratify=False"),
        (lambda: LeaveOneOut().get_n_splits(), "depend on the data. Pass X"),
    ],
)
def test_refusals_give_the_cause_and_the_remedy(call, message):
    with pytest.raises(DvalidError, match=message):
        call()
