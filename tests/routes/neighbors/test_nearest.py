"""The search against a stable sort of all distances."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from dvalid.block import Block
from dvalid.routes.neighbors.nearest import Nearest

KINDS = {
    "normal": lambda random, shape: random.normal(size=shape),
    "offset": lambda random, shape: random.normal(size=shape) + 1e7,
    "ties": lambda random, shape: random.integers(0, 3, shape) + 1e7,
    "decimals": lambda random, shape: random.integers(0, 9, shape) / 10,
    "near ties": lambda r, shape: r.integers(0, 2, shape) + 1e-12 * r.normal(size=shape),
    "all equal": lambda random, shape: np.full(shape, 0.1),
    "duplicates": lambda r, shape: r.normal(size=(9, shape[1]))[r.integers(0, 9, shape[0])],
    "heavy tails": lambda random, shape: random.standard_cauchy(shape) ** 5,
    "mixed scales": lambda r, shape: r.normal(size=shape) * 10.0 ** r.integers(-9, 9, shape[1]),
    "far clusters": lambda r, shape: r.normal(size=shape) + 1e9 * r.integers(0, 9, (shape[0], 1)),
    "any size": lambda r, shape: (
        r.normal(size=shape) * 10.0 ** r.integers(-170, 130, (shape[0], 1))
    ),
    "tiny": lambda random, shape: random.normal(size=shape) * 1e-161,
}


def squared_distances(X):
    return sum((column[:, None] - column) ** 2 for column in X.T)


@pytest.mark.parametrize("kind", KINDS)
@given(
    n_rows=st.sampled_from([2, 30, 64, 65, 300, 600]),
    n_features=st.sampled_from([1, 2, 3, 7, 12, 19, 70]),
    k=st.sampled_from([1, 2, 7, 80]),
    n_slabs=st.integers(1, 4),
    n_groups=st.sampled_from([2, 5, 1000]),
    seed=st.integers(0, 99),
)
def test_neighbours_are_those_of_a_stable_sort(
    kind, n_rows, n_features, k, n_slabs, n_groups, seed
):
    X = KINDS[kind](np.random.default_rng(seed), (n_rows, n_features))
    numbers = np.arange(n_rows)
    rows, k = Block(0, 3 * numbers, X, -numbers, numbers % n_groups), min(k, n_rows // 2)
    slabs = filter(len, map(rows.take, np.array_split(numbers, n_slabs)))
    nearest = Nearest.of(rows, slabs, k)
    squares = np.where(rows.groups[:, None] == rows.groups, np.inf, squared_distances(X))
    expected = np.argsort(squares, axis=1, kind="stable")[:, :k]
    assert_array_equal(nearest.rows, 3 * expected)
    assert_array_equal(nearest.targets.T, -expected)
    assert_array_equal(nearest.squares, np.take_along_axis(squares, expected, axis=1))
