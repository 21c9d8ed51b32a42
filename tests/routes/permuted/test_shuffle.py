import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import dvalid as dv
from dvalid.routes.permuted.shuffle import Keys, Shuffle
from tests.routes.permuted.plain import permutations


def drawn(sizes, numbers, seed=0):
    """Return (slots, permutations): where each is sent, within pools of these sizes."""
    slots = np.arange(sum(sizes))
    shuffle = Shuffle(slots, None, np.cumsum([0, *sizes]), None, "")
    return shuffle.drawn(slots, Keys.of(seed, tuple(numbers)))


@given(st.lists(st.integers(1, 40) | st.integers(4000, 4200), min_size=1, max_size=4))
def test_each_pool_is_permuted_within_itself(sizes):
    table, pools = drawn(sizes, range(4)), np.repeat(np.arange(len(sizes)), sizes)
    assert (np.sort(table, axis=0) == table[:, :1]).all()
    assert (table[:, 0] == np.arange(len(table))).all()
    assert (pools[table] == pools[:, None]).all()
    assert (drawn(sizes, [3])[:, 0] == table[:, 3]).all()


@pytest.mark.parametrize("size", [2, 3, 16, 17, 26, 250, 4096, 100_000])
def test_pairs_of_rows_land_anywhere_alike(size):
    shuffle = Shuffle(np.arange(size), None, np.array([0, size]), None, "")
    table = shuffle.drawn(np.array([0, 1, size // 2]), Keys.of(0, tuple(range(1, 20_001))))
    n_bins = min(size, 32) if size != 250 else 25
    for other in table[1:]:
        gaps = (other - table[0]) % size - 1
        if size <= 32:
            cells = np.bincount(table[0] * (size - 1) + gaps, minlength=size * (size - 1))
            assert chisquare(cells).pvalue > 1e-4
        else:  # Neighbours stay neighbours no more often than by chance.
            assert np.isin(gaps, [0, size - 2]).sum() < 8 + 1.5 * len(gaps) * 2 / size
            assert chisquare(np.bincount(other * n_bins // size)).pvalue > 1e-4
            assert abs(np.corrcoef(table[0], other)[0, 1]) < 0.03


def test_pools_are_permuted_independently():
    orders = drawn([3] * 6000, [1])[:, 0].reshape(-1, 3) % 3
    codes = np.unique(orders, axis=0, return_inverse=True)[1].ravel()
    assert chisquare(np.bincount(6 * codes[::2] + codes[1::2], minlength=36)).pvalue > 1e-4


def test_groups_move_whole_if_their_targets_are_constant():
    groups = np.array(list("abcdefgh"))[np.random.default_rng(0).integers(8, size=50)]
    y = np.array([ord(group) for group in groups], float)
    for moved in permutations(dv.Dataset(np.zeros((50, 1)), y, groups=groups), 3)[1:]:
        assert len(set(zip(groups, moved, strict=True))) == 8
        assert set(moved) == set(y)
        assert (moved != y).any()


def test_otherwise_rows_move_within_their_groups():
    groups, y = np.arange(60) % 5, np.arange(120.0).reshape(60, 2)
    for moved in permutations(dv.Dataset(np.zeros((60, 1)), y, groups=groups), 3)[1:]:
        assert (moved[:, 0] // 2 % 5 == groups).all()
        np.testing.assert_array_equal(moved[moved[:, 0].argsort()], y)
        assert (moved != y).mean() > 0.5
