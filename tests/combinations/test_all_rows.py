"""The studies that take no splitter."""

from itertools import permutations, product
from unittest.mock import patch

import numpy as np
import pytest
from sklearn.base import is_classifier

import dvalid as dv
from dvalid.routes.refit import route as refit
from tests.combinations.cases import KINDS, LABELLED, MODELS, Case, dataset
from tests.combinations.checks import assert_close, attempt
from tests.combinations.plain import fit, member_outputs, metrics_for, outputs
from tests.studies.plain_cube import CLASS_METRICS, REGRESSION_METRICS, plain_cube


def each_model(splitter_name):
    cases = [Case(name, splitter_name, kind) for name, kind in product(MODELS, KINDS)]
    return pytest.mark.parametrize("case", cases, ids=lambda own: f"{own.model_name}, {own.kind}")


@each_model("resubstitution")
def test_fit_predict_and_score(case, monkeypatch):
    monkeypatch.setattr("dvalid.routes.moments.route.SMALL_FIT_BYTES", 0)
    model, rows, metrics = case.estimator, case.rows, metrics_for(case.estimator)
    with patch.object(refit, "fit", side_effect=refit.fit) as refitted:
        fitted, _ = attempt(case.refusals, dv.fit, model, case.data)
    if fitted is None:
        return
    assert refitted.called == (case.route in ("refit", "neighbors"))
    made = outputs(fit(model, rows), rows.X)
    assert_close(dv.predict(fitted, case.data)[LABELLED], made[:, 0])
    if is_classifier(model):
        assert_close(dv.predict(fitted, case.data, method="predict_proba")[LABELLED], made[:, 1:])
    assert_close(dv.score(fitted, case.data, metrics=metrics).score, rows.score(made, metrics))


@each_model("oob")
def test_oob_error(case):
    model, rows = case.estimator, case.rows
    metrics = list(CLASS_METRICS if is_classifier(model) else REGRESSION_METRICS)
    cube, _ = attempt(case.refusals, dv.oob_error, model, case.data, metrics=metrics)
    if cube is None:
        return
    fitted, y = fit(model, rows), rows.y if is_classifier(model) else rows.y[:, None]
    votes, bags = member_outputs(fitted, rows.X), fitted.estimators_samples_
    values, coverage = plain_cube(votes, bags, y, rows.weights)
    for own in cube, dv.oob_error(fitted, case.data, metrics=metrics):
        assert_close(own, values)
        assert_close(own.coverage, coverage)


@each_model("oob")
def test_oob_importance_is_the_rise_under_some_permutation(case):
    model, rows = case.estimator, case.rows[:12]
    result, _ = attempt(case.refusals, dv.oob_importance, model, dataset(rows))
    if result is None:
        return
    fitted = fit(model, rows)
    members = zip(fitted.estimators_, fitted.estimators_samples_, result.delta.values, strict=True)
    for member, bag, rises in members:
        left_out = rows[np.setdiff1d(range(12), bag)]
        orders = np.array(list(permutations(range(len(left_out.y)))))
        for feature, rise in enumerate(rises):
            mixed = np.tile(left_out.X, (len(orders), 1))
            mixed[:, feature] = left_out.X[orders.ravel(), feature]
            gaps = member.predict(mixed).reshape(orders.shape) - left_out.y
            losses = np.average(gaps != 0 if is_classifier(model) else gaps**2, 1, left_out.weights)
            assert np.isclose(losses - losses[0], rise).any()
    assert result.delta.any()
