from math import ceil
from unittest.mock import patch

import numpy as np
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

import dvalid as dv
from tests.combinations.cases import each_case
from tests.combinations.checks import assert_is_loop, attempt
from tests.combinations.plain import Loop, folds_of, metrics_for

SHARE = 0.6


def sampled_folds(case):
    """Return the folds with the training rows that a model on the refit route is shown."""
    kind = DummyClassifier if is_classifier(case.estimator) else DummyRegressor
    with patch.object(kind, "fit", autospec=True, side_effect=kind.fit) as fit:
        dv.learning_curve(kind(), case.data, sizes=[SHARE], cv=case.cv)
    rows, folds = case.rows, []
    units = np.arange(len(rows.y)) if rows.groups is None else rows.groups
    for call, (train, test) in zip(fit.call_args_list, folds_of(case.splitter, rows), strict=True):
        shown = (call.args[1][:, :1] == rows.X[:, 0]).argmax(axis=1)
        assert set(shown) < set(train)
        if case.splitter_name != "pairs" or rows.groups is not None:  # Listed copies count singly.
            assert len(set(units[shown])) == ceil(SHARE * len(set(units[train])))
            assert sorted(shown) == sorted(train[np.isin(units[train], units[shown])])
        folds.append((shown, test))
    return folds


@each_case(4)
def test_learning_curve(case):
    model = case.estimator
    options = {"sizes": [SHARE, 1.0], "cv": case.cv, "metrics": metrics_for(model)}
    refusals = ["no training rows to take a sample of"] if case.cv == "oob" else case.refusals
    if curve := attempt(refusals, dv.learning_curve, model, case.data, **options)[0]:
        for size, folds in enumerate([sampled_folds(case), None]):
            result = curve.isel(train_size=size)
            assert result.route == (case.model.route if folds else case.route)
            assert_is_loop(result, Loop.of(model, case.rows, case.splitter, folds))
