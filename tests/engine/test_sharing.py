import warnings

import pytest
from sklearn.utils.parallel import Parallel, delayed

import dvalid as dv
from tests.routes.refit.plain import NUMBERS, Probe, X


def lose_the_race(X, y):
    """Find the filters as another thread's `Parallel` has them for a moment, and leave them so."""
    warnings.resetwarnings()
    warnings.warn("The model's own.", stacklevel=1)
    return Parallel()(delayed(len)(own) for own in [y])[0]


def test_a_study_keeps_the_warning_filters_and_shows_only_true_warnings(monkeypatch):
    monkeypatch.setattr("dvalid.engine.start.CPU_COUNT", 1)
    with pytest.warns(UserWarning, match="The model's own") as shown:  # noqa: PT031
        before = list(warnings.filters)
        dv.cross_validate(Probe(lose_the_race), (X, NUMBERS), cv=dv.Holdout())
        assert warnings.filters == before
    assert len(shown) == 1
