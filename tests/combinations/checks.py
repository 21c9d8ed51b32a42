"""Run a study, and hold it to the plain loop."""

import json
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dvalid as dv
from dvalid.results.ledger import Ledger
from tests.combinations.cases import LABELLED


def attempt(refusals, study, *arguments, **options):
    """Return a study's result and the routes that it took, inner ones too; or None if refused."""
    if refusals:
        with pytest.raises(dv.DvalidError, match="|".join(refusals)):
            study(*arguments, **options)
        return None, None
    with patch.object(Ledger, "__init__", autospec=True, side_effect=Ledger.__init__) as opened:
        result = study(*arguments, **options)
    return result, {name for call in opened.call_args_list for name in call.args[0].routes}


def assert_close(found, expected):
    assert_allclose(found, expected, rtol=1e-7, atol=1e-9, equal_nan=False)


def assert_is_loop(result, loop, train_score=True):
    """Check all that one candidate's result has of the loop's figures."""
    metrics, rows = result.metric.to_numpy(), loop.rows
    assert_array_equal(result.failure, "")
    for side, name in enumerate(["score", "train_score"][: 1 + train_score]):
        assert_close(result[name], loop.score(metrics, side))
        if "fold" in result.dims:
            assert_close(result[f"fold_{name}"], loop.fold_scores(metrics, side))
        assert_array_equal(
            result[["n_test", "n_train"][side]], [len(own[side][0]) for own in loop.sides]
        )
    if hasattr(loop.fits[0], "chosen_"):
        assert [*map(json.loads, result.chosen.to_numpy())] == [own.chosen_ for own in loop.fits]
    table = np.zeros((3, 3))
    for repeat in np.unique(loop.repeats):
        tested, made = loop.pooled(np.flatnonzero(loop.repeats == repeat), 0)
        if "confusion" in result:
            weights = 1 if rows.weights is None else rows.weights[tested]
            np.add.at(table, (rows.y[tested], made[:, 0].astype(int)), weights)
        if "prediction" in result:
            assert_array_equal(np.flatnonzero(result.tested.to_numpy()[repeat]), np.sort(tested))
            assert_array_equal(result.row, LABELLED)
            assert_close(result.prediction.to_numpy()[repeat, tested], made[:, 0])
        if "probability" in result:
            assert_close(result.probability.to_numpy()[repeat, tested], made[:, 1:])
    if "confusion" in result:
        assert_close(result.confusion, table / (repeat + 1))
