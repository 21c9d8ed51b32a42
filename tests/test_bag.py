import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dvalid.bag import Bag


@given(data=st.data(), n=st.integers(1, 40_000), replace=st.booleans())
def test_a_bag_has_its_size_however_it_is_read(data, n, replace):
    bag = Bag(1, 2, n, data.draw(st.integers(1, n)), replace)
    cuts = [0, *sorted(data.draw(st.lists(st.integers(0, n), max_size=5))), n]
    whole = bag.counts(0, n)
    assert whole.sum() == bag.n_draws
    assert replace or whole.max() == 1
    assert np.array_equal(
        np.concatenate(list(map(bag.counts, cuts[:-1], cuts[1:], strict=True))), whole
    )


@pytest.mark.parametrize("n", [50, 20_000])
@pytest.mark.parametrize("replace", [True, False])
def test_every_row_is_as_likely_to_be_drawn(n, replace):
    totals = sum(Bag(0, tree, n, n // 2, replace).counts(0, n) for tree in range(200))
    variance = 100 if replace else 50
    assert 0.001 < stats.chi2(n - 1).cdf(((totals - 100) ** 2).sum() / variance) < 0.999


def test_counts_are_poisson_and_trees_are_independent():
    first, second = (Bag(0, tree, 100_000, 100_000, True).counts(0, 100_000) for tree in (0, 1))
    assert np.bincount(first)[:4] / 1e5 == pytest.approx(stats.poisson(1).pmf(range(4)), abs=0.005)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.01
