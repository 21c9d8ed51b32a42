"""A scikit-learn estimator from the moments of any number of rows.

Each step is first fitted on a few rows with the same moments, which sets up whatever scikit-learn
keeps in private. Its public attributes then get the values for the real rows.
"""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from dvalid.arrays import Array, Floats
from dvalid.routes.moments.gathering import Cells
from dvalid.routes.moments.recipes import Step
from dvalid.routes.moments.rules import Linear
from dvalid.routes.moments.samples import Cloud, Sample
from dvalid.routes.moments.solving import SOLVERS, Solver
from dvalid.routes.moments.transformers import transform
from dvalid.routes.steps import estimators


def build(model: Any, names: Any, solver: Solver, cells: Cells) -> Any:
    """Return a fitted copy of a model, whose recipe is the solver's one."""
    (recipe,), whole, model = solver.recipes.values(), cells[0][-1], clone(model)
    sample = Sample.of(whole, solver.n_features, solver.labels, solver.form, shaken=False)
    X, y = _stand_ins(sample)
    if names is not None:
        X = pd.DataFrame(X, columns=names)
    *before, last = estimators(model)
    for estimator, step in zip(before, recipe.steps, strict=True):
        sample, attributes = transform(sample, step)
        _set_up(estimator, X, y, attributes())
        X = estimator.transform(X)
    rule, attributes = SOLVERS[recipe.final.name](sample, recipe.final)
    _set_up(last, X, y, {})
    if isinstance(rule, Linear):
        vars(last).update(_coefficients(rule, sample, recipe.final, last))
    vars(last).update(attributes())
    for name in ("x_scores_", "y_scores_"):  # They would be the stand-ins'.
        vars(last).pop(name, None)
    return model


def _stand_ins(sample: Sample) -> tuple[Any, Array]:
    tables = [_mirrored(cloud) + sample.offset for cloud in sample.clouds]
    table, p = np.concatenate(tables), sample.n_features
    if sample.labels is not None:
        return table, np.repeat(sample.labels, list(map(len, tables)))
    return table[:, :p], table[:, p] if table.shape[1] == p + 1 else table[:, p:]


def _mirrored(cloud: Cloud) -> Floats:
    """Rows on both sides of the mean, with the same unbiased covariance."""
    n_rows = 2 * len(cloud.root)
    spread = cloud.root * np.sqrt((n_rows - 1) / 2 / max(cloud.count - 1, 1))
    spread *= np.sqrt(cloud.count / (cloud.weight or 1))
    return cloud.mean + np.concatenate([spread, -spread])  # type: ignore[no-any-return]


def _set_up(estimator: Any, X: Any, y: Array, attributes: dict[str, Any]) -> None:
    estimator.fit(X.copy(), y.copy())
    vars(estimator).update(attributes)


def _coefficients(rule: Linear, sample: Sample, step: Step, estimator: Any) -> dict[str, Any]:
    p, coef = sample.n_features, rule.coef.T
    intercept = rule.intercept - coef @ sample.offset[:p]
    if sample.labels is None:
        intercept = intercept + sample.offset[p:]
    elif len(coef) == 2:
        coef, intercept = coef[1] - coef[0], intercept[1] - intercept[0]
    fitted = {"coef_": coef.reshape(estimator.coef_.shape)}
    # PLS centres its input, and its intercept is the mean target, which the stand-ins share.
    if step.name != "PLSRegression" and step.params.get("fit_intercept", True):
        fitted["intercept_"] = np.reshape(intercept, np.shape(estimator.intercept_))[()]
    return fitted
