import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from dvalid.trees.bins import Bins
from dvalid.trees.survey import Survey
from tests.memory import traced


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


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_rows_get_the_bins_of_dense_ones(form):
    values, features = np.array([2, 1, -4, 0, np.nan, 1, -1], "f4"), [2, 2, 0, 1, 1, 0, 0]
    X = form(sparse.csr_array((values, features, [0, 3, 3, 5, 7]), shape=(4, 3)))
    bins = Bins.of(Survey.of(np.arange(-15.0, 15).reshape(10, 3) / 3, 0, 1, 7))
    assert_array_equal(bins.encode(X), bins.encode(X.toarray()))
    assert X.nnz == len(values)  # Its repeated entries are summed in a copy.


@given(
    st.integers(0, 99),
    st.sampled_from([3, 254, 255, 256, 3000]),
    st.sampled_from([1, 0.5, 0]),
    st.sampled_from(["f8", "f4", "i2", "?"]),
)
def test_a_survey_of_sparse_rows_gives_the_bins_of_dense_ones(seed, n_values, share, dtype):
    random, densities = np.random.default_rng(seed), [0, 0.01, 0.3, 0.9, 1]
    X = (random.integers(n_values, size=(3000, 5)) - 7) * (random.random((3000, 5)) < densities)
    X = X.astype(dtype)
    if X.dtype.kind == "f":
        X[::7, 1], X[1, 2] = np.nan, np.inf
    middle, rows = random.choice([0, 9, 1700]), sparse.csr_array(X)
    parts = [Survey.of(rows[:middle], 0, share, 7), Survey.of(rows[middle:], middle, share, 7)]
    bins, dense = Bins.of(Survey.merge(parts)), Bins.of(Survey.of(X, 0, share, 7))
    assert_array_equal(bins.edges, dense.edges)
    assert_array_equal(bins.centres, dense.centres)


def test_a_full_sparse_matrix_is_binned_in_less_memory_than_it_takes():
    dense = np.random.default_rng(0).integers(9, size=(20_000, 150)) * 1.0
    dense[:50] = dense[-50:] = 0
    X = sparse.csr_array(dense)
    bins = Bins.of(Survey.of(X[:999], 0, 1, 7))
    codes, peak = traced(lambda: (Survey.of(X, 0, 0.01, 7), bins.encode(X))[1], X.data.nbytes)
    assert peak < X.data.nbytes
    assert_array_equal(codes, dense)
