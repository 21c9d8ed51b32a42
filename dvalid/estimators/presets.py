"""Common models by name, behind whatever steps a dataset's columns call for."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from dvalid.data.dataset import as_dataset
from dvalid.errors import InputError, one_of
from dvalid.estimators.preparation import Columns, coded, numeric
from dvalid.routes.problem import Problem
from dvalid.studies.run import Run

_MOST_CLASSES = 20  # A target of whole numbers with more values than this is a quantity.


@dataclass(frozen=True)
class _Preset:
    module: str
    classifier: str | None
    regressor: str | None
    settings: dict[str, Any] = field(default_factory=dict)
    scales: bool = False
    task: str | None = None  # What a target of numbers is taken for.

    def build(self, name: str, task: str) -> Any:
        if not (kind := self.classifier if task == "classes" else self.regressor):
            other = "regression" if task == "classes" else "classes"
            raise InputError(
                f"The model {name!r} is for {other}, and the target is taken for {task}. Choose "
                "another model, or pass task=."
            )
        return getattr(import_module(self.module), kind)(**self.settings)


_LINEAR, _GAUSSIAN = "sklearn.linear_model", "sklearn.discriminant_analysis"
PRESETS = {
    "ridge": _Preset(_LINEAR, "RidgeClassifier", "Ridge", scales=True, task="regression"),
    "pls": _Preset(
        "sklearn.cross_decomposition", None, "PLSRegression", {"scale": False}, task="regression"
    ),
    "lasso": _Preset(_LINEAR, None, "Lasso", scales=True, task="regression"),
    "logistic": _Preset(
        _LINEAR, "LogisticRegression", None, {"solver": "newton-cholesky"}, True, "classes"
    ),
    "lda": _Preset(_GAUSSIAN, "LinearDiscriminantAnalysis", None, task="classes"),
    "qda": _Preset(_GAUSSIAN, "QuadraticDiscriminantAnalysis", None, task="classes"),
    "knn": _Preset("sklearn.neighbors", "KNeighborsClassifier", "KNeighborsRegressor", scales=True),
    "forest": _Preset("dvalid.estimators.forests", "ForestClassifier", "ForestRegressor"),
    "boosting": _Preset(
        "sklearn.ensemble", "HistGradientBoostingClassifier", "HistGradientBoostingRegressor"
    ),
}


def named_models(
    names: Any,
    data: Any,
    *,
    task: str | None = None,
    scale: bool | None = None,
    client: Any = None,
) -> dict[str, Any]:
    """Return unfitted models that can take a dataset's categories, dates and missing values.

    A model that needs steps before it comes as a pipeline whose last step is named "model". The
    steps are fitted within each fold. The features may be read once, to look for missing values.

    Parameters
    ----------
    names : str or list of str
        "ridge", "pls", "lasso", "logistic", "lda", "qda", "knn", "forest" or "boosting".
    data : Dataset, store or (X, y)
    task : {"classes", "regression"}, optional
        By default text is classes, and numbers are what the models are for; failing that, up to 20
        different whole numbers are classes, if there are at least twice as many rows.
    scale : bool, optional
        Whether to standardise numeric features. By default for ridge, lasso, logistic and knn.
    client : distributed.Client, optional

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> named_models(["lda", "forest"], load_iris(return_X_y=True))
    {'lda': LinearDiscriminantAnalysis(), 'forest': ForestClassifier()}
    """
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        one_of("model", name, *PRESETS)
    one_of("task", task, None, "classes", "regression")
    one_of("scale", scale, None, True, False)
    with Run(client=client, progress=False).start(as_dataset(data, client=client), None) as problem:
        task, columns = task or _task(names, problem), Columns(problem.data)
        return {name: _prepared(name, task, scale, columns) for name in names}


def _task(names: list[str], problem: Problem) -> str:
    example, meant = problem.census.example, {PRESETS[name].task for name in names}
    if example.dtype.kind not in "iuf" or "classes" in meant:
        return "classes"
    if example.ndim > 1 or "regression" in meant:
        return "regression"
    values = problem.data.scan(lambda block: _few(block.y), lambda parts: _few(*parts))
    is_few = len(values) <= min(_MOST_CLASSES, problem.census.n_rows // 2)
    return "classes" if is_few and not (values % 1).any() else "regression"


def _few(*parts: Any) -> Any:
    return np.unique(np.concatenate(parts))[: _MOST_CLASSES + 1]


def _prepared(name: str, task: str, scale: bool | None, columns: Columns) -> Any:
    model = PRESETS[name].build(name, task)
    if name == "forest":
        return model
    if name == "boosting":
        steps = coded(columns)
        model.set_params(categorical_features=[*range(len(columns.categories))] or None)
    else:
        is_collinear = name == "qda" and not columns.are_complete_numbers
        if is_collinear:  # An indicator is often constant within a class.
            model.set_params(reg_param=0.01)
        scales = (PRESETS[name].scales or is_collinear) if scale is None else scale
        steps = numeric(columns, [("scale", StandardScaler())] if scales else [])
    return Pipeline([*steps, ("model", model)]) if steps else model
