# The public names. Type checkers and editors read this list, and so does __init__.py.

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

__version__: str
