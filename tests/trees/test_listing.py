import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import dvalid as dv
from dvalid.trees import listing


def mostly_zero(seed, n_rows):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 80)).round(1) * (random.random((n_rows, 80)) < 0.02)
    X[:, 0], X[::9, 1], X[:, 2] = random.normal(size=n_rows), np.nan, np.abs(X[:, 2])
    return X, np.nansum(X, axis=1) + random.normal(size=n_rows) / 4


def trees(X, y, is_listed, **options):
    seen, note = [], listing.Listing.__new__
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(listing, "_MOST_LISTED", 1 if is_listed else -1)
        patch.setattr(listing.Listing, "__new__", lambda *given: seen.append(1) or note(*given))
        forest = dv.ForestClassifier(3, random_state=0, **options).fit(X, y)
    assert bool(seen) == is_listed
    return [array for tree in forest.grown().trees for array in vars(tree).values()]


@settings(max_examples=25)
@given(
    st.integers(0, 99),
    st.sampled_from([5, 60, 900]),
    st.sampled_from([2, 3, 7]),
    st.sampled_from([1, 4]),
    st.sampled_from([None, "balanced"]),
)
def test_a_listing_changes_no_tree(seed, n_rows, n_classes, min_leaf, class_weight):
    X, score = mostly_zero(seed, n_rows)
    y = score.argsort().argsort() * n_classes // n_rows
    options = {"min_samples_leaf": min_leaf, "class_weight": class_weight}
    listed, plain = (trees(X, y, is_listed, **options) for is_listed in (True, False))
    for ours, expected in zip(listed, plain, strict=True):
        assert_array_equal(ours, expected)
