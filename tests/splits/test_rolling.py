import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import TimeSeriesSplit

from dvalid.errors import DvalidError
from dvalid.splits.rolling import RollingOrigin
from tests.splits.scans import Blocks, cuts_of

SETTINGS = st.integers(2, 6), st.integers(0, 2), st.none() | st.integers(1, 50)


def listed(pairs):
    return [(train.tolist(), test.tolist()) for train, test in pairs]


@given(st.integers(21, 40), *SETTINGS, cuts_of(21))
def test_it_equals_time_series_split(n, n_splits, gap, window, cuts):
    y, cv = np.arange(n) % 2, RollingOrigin(n_splits, gap=gap, window=window)
    expected = listed(TimeSeriesSplit(n_splits, gap=gap, max_train_size=window).split(y))
    data = Blocks(y, cuts=cuts)
    folds = data.cut(cv).folds
    assert listed(cv.split(y, y)) == list(map(data.rows, folds)) == expected
    assert [fold.sizes for fold in folds] == [tuple(map(len, pair)) for pair in expected]
    assert cv.get_n_splits() == n_splits


@given(*SETTINGS, cuts_of(90))
def test_groups_count_as_one_in_order_of_first_appearance(n_splits, gap, window, cuts):
    groups = np.random.default_rng(0).integers(30, size=90).astype(str)
    units, names = pd.factorize(groups)
    oracle = TimeSeriesSplit(n_splits, gap=gap, max_train_size=window).split(names)
    expected = listed([np.flatnonzero(np.isin(units, side)) for side in pair] for pair in oracle)
    data = Blocks(units, groups, cuts=cuts)
    folds = data.cut(RollingOrigin(n_splits, gap=gap, window=window)).folds
    assert list(map(data.rows, folds)) == expected
    assert [fold.sizes for fold in folds] == [tuple(map(len, pair)) for pair in expected]


def test_rows_without_a_target_are_skipped():
    y = [0, np.nan, 1, 2, np.nan, 3]
    assert listed(RollingOrigin(1).split(y, y)) == [([0, 2], [3, 5])]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_splits": 0}, "n_splits=0 .* 1 or more"),
        ({"gap": -1}, "gap=-1"),
        ({"window": 0}, "window=0"),
        ({"n_splits": 12}, "need 13 rows, and there are 12. Use fewer"),
        ({"gap": 2}, "gap=2 leaves the first fold no rows .* smaller gap"),
    ],
)
def test_refusals_give_the_cause_and_the_remedy(options, message):
    with pytest.raises(DvalidError, match=message):
        next(RollingOrigin(**options).split(range(12)))
