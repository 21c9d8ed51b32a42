"""How good a model really is, on data of any size, from a laptop or a Dask cluster."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dvalid.data.dataset import Dataset as Dataset
    from dvalid.data.dataset import open_dataset as open_dataset
    from dvalid.data.ingest import ingest as ingest
    from dvalid.engine.doctor import doctor as doctor
    from dvalid.errors import DvalidError as DvalidError
    from dvalid.estimators.forests import ForestClassifier as ForestClassifier
    from dvalid.estimators.forests import ForestRegressor as ForestRegressor
    from dvalid.estimators.presets import named_models as named_models
    from dvalid.estimators.search import Search as Search
    from dvalid.estimators.wrappers import Incremental as Incremental
    from dvalid.estimators.wrappers import Subsample as Subsample
    from dvalid.metrics.foreign import Metric as Metric
    from dvalid.metrics.protocol import MergeableMetric as MergeableMetric
    from dvalid.metrics.protocol import MetricState as MetricState
    from dvalid.metrics.protocol import Predictions as Predictions
    from dvalid.results.choice import best_params as best_params
    from dvalid.results.comparison import compare as compare
    from dvalid.results.plots import plot as plot
    from dvalid.results.report import report as report
    from dvalid.results.saved import open_result as open_result
    from dvalid.results.summary import summary as summary
    from dvalid.splits.bootstrap import Bootstrap as Bootstrap
    from dvalid.splits.rolling import RollingOrigin as RollingOrigin
    from dvalid.splits.splitters import Holdout as Holdout
    from dvalid.splits.splitters import KFold as KFold
    from dvalid.splits.splitters import LeaveOneOut as LeaveOneOut
    from dvalid.splits.splitters import Resubstitution as Resubstitution
    from dvalid.studies.fitted import fit as fit
    from dvalid.studies.fitted import predict as predict
    from dvalid.studies.fitted import score as score
    from dvalid.studies.importance import oob_importance as oob_importance
    from dvalid.studies.kennard_stone import kennard_stone as kennard_stone
    from dvalid.studies.learning import learning_curve as learning_curve
    from dvalid.studies.oob import oob_error as oob_error
    from dvalid.studies.randomization import y_randomization as y_randomization
    from dvalid.studies.sweeps import cross_validate as cross_validate
    from dvalid.studies.sweeps import plan as plan
    from dvalid.studies.sweeps import sweep as sweep
    from dvalid.studies.views import train_test_split as train_test_split

__version__ = "0.2.0"

# Each name is imported on first use, because the libraries behind it take seconds to load.
_MODULES = {
    "data.dataset": ("Dataset", "open_dataset"),
    "data.ingest": ("ingest",),
    "engine.doctor": ("doctor",),
    "errors": ("DvalidError",),
    "estimators.forests": ("ForestClassifier", "ForestRegressor"),
    "estimators.presets": ("named_models",),
    "estimators.search": ("Search",),
    "estimators.wrappers": ("Incremental", "Subsample"),
    "metrics.foreign": ("Metric",),
    "metrics.protocol": ("MergeableMetric", "MetricState", "Predictions"),
    "results.choice": ("best_params",),
    "results.comparison": ("compare",),
    "results.plots": ("plot",),
    "results.report": ("report",),
    "results.saved": ("open_result",),
    "results.summary": ("summary",),
    "splits.bootstrap": ("Bootstrap",),
    "splits.rolling": ("RollingOrigin",),
    "splits.splitters": ("Holdout", "KFold", "LeaveOneOut", "Resubstitution"),
    "studies.fitted": ("fit", "predict", "score"),
    "studies.importance": ("oob_importance",),
    "studies.kennard_stone": ("kennard_stone",),
    "studies.learning": ("learning_curve",),
    "studies.oob": ("oob_error",),
    "studies.randomization": ("y_randomization",),
    "studies.sweeps": ("cross_validate", "plan", "sweep"),
    "studies.views": ("train_test_split",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'dvalid' has no attribute {name!r}")
        return getattr(import_module(f"dvalid.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
