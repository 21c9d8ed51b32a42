import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from dvalid.metrics import ranking
from tests.metrics.cases import given_as, scoring_of, states_of
from tests.splits.scans import cuts_of


def ranked(y, scores, weights=None, cuts=(), seed=0):
    """Return both metrics, their error bound and the number of cells kept."""
    p = given_as(y, {"decision_function": np.column_stack([-scores, scores])}, 2, weights)
    scoring = scoring_of(["roc_auc", "average_precision"], p)
    states = states_of(scoring, p, cuts, seed)
    return scoring.finish(states), scoring.error_bound(states), len(states[0].runs[0].keys)


def exact(y, scores, weights=None):
    return [f(y, scores, sample_weight=weights) for f in (roc_auc_score, average_precision_score)]


def test_signed_zeros_tie_and_extremes_keep_their_order():
    scores = np.array([-np.inf, -1e300, -1.0, -5e-324, -0.0, 0.0, 5e-324, 1e300, np.inf])
    y = np.array([0, 1, 0, 1, 0, 1, 0, 0, 1])
    values, bound, _ = ranked(y, scores, cuts=[5])
    assert values == pytest.approx(exact(y, [0, 1, 2, 3, 4, 4, 5, 6, 7]))
    assert bound == 0


@given(
    limit=st.sampled_from([2, 16, 128, 299, 300]),
    power=st.sampled_from([1, 15]),
    cuts=cuts_of(300),
    seed=st.integers(0, 99),
)
def test_past_the_limit_the_bound_holds_whatever_the_blocks(limit, power, cuts, seed):
    rng = np.random.default_rng(seed)
    y, weights = rng.integers(2, size=300), rng.random(300) * (rng.random(300) < 0.9)
    scores = (rng.normal(size=300) + y) ** power
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranking, "MAX_SCORES", limit)
        values, bound, cells = ranked(y, scores, weights, cuts, seed)
        at_once = ranked(y, scores, weights)
    assert cells == at_once[2] <= limit
    assert (bound == 0) == (limit == 300)
    assert values == pytest.approx(exact(y, scores, weights), abs=bound + 1e-12)
    assert [*values, bound] == pytest.approx([*at_once[0], at_once[1]])


def test_at_the_real_limit_the_bound_is_small():
    rng, n = np.random.default_rng(0), ranking.MAX_SCORES + 200_000
    y = rng.integers(2, size=n)
    scores = rng.normal(size=n) + y
    values, bound, cells = ranked(y, scores, cuts=[n // 2])
    assert cells <= ranking.MAX_SCORES
    assert 0 < bound < 1e-4
    assert values == pytest.approx(exact(y, scores), abs=bound)
