from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dvalid.block import Block
from dvalid.errors import DvalidError
from dvalid.target import MAX_CLASSES, Census, Target
from tests.splits.scans import Blocks, cuts_of

RNG = np.random.default_rng(0)
WEIGHTS = RNG.random(30) * (np.arange(30) > 9)


def census(y, classifies=True, **fields):
    return Census.take(Blocks(y, cuts=[1], **fields), classifies)


@given(cuts=cuts_of(30), seed=st.integers(0, 99))
def test_counts_do_not_depend_on_the_blocks(cuts, seed):
    rng = np.random.default_rng(seed)
    y, groups = rng.permutation(np.array(["b", "a", None] * 10)), rng.integers(6, size=30)
    kept = np.array([label is not None for label in y])
    found = Census.take(Blocks(y, groups, WEIGHTS, cuts=cuts, seed=seed), True)
    assert found.labels.tolist() == ["a", "b"]
    assert found.totals == pytest.approx([WEIGHTS[y == label].sum() for label in "ab"])
    assert found.starts.tolist() == [kept[:cut].sum() for cut in [0, *cuts, 30]]
    assert list(found.group_sizes.items()) == list(Counter(groups[kept]).items())
    assert found.weight == pytest.approx(WEIGHTS[kept].sum())
    assert (found.n_rows, found.heaviest, found.mean.size) == (20, WEIGHTS[kept].max(), 0)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("shape", [(30,), (30, 2)])
@given(cuts=cuts_of(30), seed=st.integers(0, 99))
def test_the_mean_keeps_its_digits_under_an_offset(weights, shape, cuts, seed):
    y = np.random.default_rng(seed).integers(-99, 99, shape) / 64
    found = Census.take(Blocks(y + 1e7, weights=weights, cuts=cuts, seed=seed), False)
    expected = np.atleast_1d(np.average(y, axis=0, weights=weights))
    assert found.mean - 1e7 == pytest.approx(expected, abs=1e-8)
    assert found.target().classes is None


def test_the_positive_class_is_the_last_unless_named():
    found = census(["yes", "no"])
    for pos_label, expected in [(None, "yes"), ("no", "no")]:
        target = found.target(pos_label)
        assert target.classes[target.positive] == expected


def test_a_fitted_models_classes_join_the_list():
    target = census(["c", "a"]).target("c", also=np.array(["a", "b"]))
    assert (target.classes.tolist(), target.positive) == (["a", "b", "c"], 2)


@pytest.mark.parametrize(
    ("target", "y", "encoded"),
    [
        (Target(np.array(["a", "b"])), ["b", "a"], [1, 0]),
        (Target(np.array([False, True])), [True, False], [1, 0]),
        (Target(), [3, 4], [[3], [4]]),
        (Target(), [[3, 4]], [[3, 4]]),
    ],
)
def test_decode_undoes_encode(target, y, encoded):
    assert target.encode(np.array(y)).tolist() == encoded
    assert target.decode(target.encode(np.array(y))).tolist() == y


def test_too_many_distinct_labels_are_not_classes():
    y = np.arange(MAX_CLASSES + 1)
    assert census(y, None).labels is None
    assert len(census(y[1:]).labels) == MAX_CLASSES
    with pytest.raises(DvalidError, match=r"more than 10,000 classes.* Use a regressor"):
        census(y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: census([np.nan, np.nan]), "No row has a target. Pass"),
        (lambda: census([None, None], False), "No row has a target. Pass"),
        (lambda: Census.take(lambda f, _: f(Block(0, np.arange(2))), False), "no target.* Pass y"),
        (lambda: census([0, 1], weights=np.zeros(2)), "All weights are zero. Give"),
        (lambda: census([0, 1], weights=np.array([1, -2.0])), "row 1 has -2.0. Use 0"),
        (lambda: census([0, 1], weights=np.array([np.nan, 1])), "row 0 has nan. Use 0"),
        (lambda: census([0, 1], groups=["a", None]), "row 1 has None. Give"),
        (lambda: census([0, np.inf], False), "row 1 has inf. Use NaN"),
        (lambda: census([0, 1.5]), "row 1 has 1.5. Use a regressor"),
        (lambda: census(np.eye(2)), "2 columns.* Pass one column"),
        (lambda: census(["a", 1]), "mix types.* Convert"),
        (lambda: census(np.array(["1", "2"]), False), "row 0 has '1'. Use a classifier"),
        (lambda: census([1.5, 2.5, "n/a"], False), "row 2 has 'n/a'. Use a classifier"),
        (lambda: census([0, 1]).target("yes"), r"pos_label='yes' .* one of \[0, 1\]"),
        (lambda: census([0, 1]).target(also=np.array(["0"])), "same type.* Pass labels"),
        (lambda: census([0, 1]).target().encode(np.array([1, 7])), "label 7 .* must predict"),
    ],
)
def test_refusals_give_the_cause_and_the_remedy(call, message):
    with pytest.raises(DvalidError, match=message):
        call()
