from dataclasses import replace

import numpy as np
from sklearn.base import is_classifier

import dvalid as dv
from tests.combinations.cases import each_case
from tests.combinations.checks import assert_close, attempt
from tests.combinations.plain import Loop, metrics_for
from tests.routes.permuted.plain import permutations


@each_case(5)
def test_y_randomization(case):
    model, metrics = case.estimator, metrics_for(case.estimator)
    options = {"n_permutations": 1, "cv": case.cv, "metrics": metrics}
    result, routes = attempt(case.refusals, dv.y_randomization, model, case.data, **options)
    if result:
        is_linear = case.model_name in ("ridge", "search regressor") and case.route != "refit"
        # Their permutations share the passes, and so are booked under no route.
        assert not routes if is_linear else case.route in routes
        for y, prefix in zip(
            permutations(case.data, 1, is_classifier(model)), ["", "null_"], strict=True
        ):
            loop = Loop.of(model, replace(case.rows, y=y.astype(case.rows.y.dtype)), case.splitter)
            for side, name in enumerate(["score", "train_score"]):
                assert_close(np.squeeze(result[prefix + name]), loop.score(metrics, side))
