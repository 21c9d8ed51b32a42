import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from dvalid.trees.bins import Bins, Survey


@settings(max_examples=30)
@given(st.integers(0, 99), st.sampled_from([3, 255, 256, 3000]), st.sampled_from([1, 0.5]))
def test_bins_keep_few_values_and_use_every_code_for_many(seed, n_values, share):
    random = np.random.default_rng(seed)
    values = random.lognormal(0, 3, n_values)
    X = random.permutation(np.concatenate([np.resize(values, 3000), [np.nan]]))[:, None]
    middle = random.integers(1, len(X))
    parts = [Survey.of(X[:middle], 0, share, 7), Survey.of(X[middle:], middle, share, 7)]
    bins, whole = Bins.of(Survey.merge(parts)), Bins.of(Survey.of(X, 0, share, 7))
    assert_array_equal(bins.edges, whole.edges)
    codes = bins.encode(np.sort(values)[:, None])[:, 0]
    assert (np.diff(codes.astype(int)) >= 0).all()
    assert_array_equal(np.unique(codes), np.arange(min(n_values, 255)))
    used = bins.centres[0, : codes.max() + 1, None]
    assert_array_equal(bins.encode(used)[:, 0], np.arange(len(used)))
