"""A metric, a splitter and a route each take one new file and one line."""

import inspect
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dvalid as dv
from dvalid.routes.choice import routes
from dvalid.routes.protocol import Route

METRIC = """
from dataclasses import dataclass

from dvalid.metrics.protocol import MergeableMetric, ratio


@dataclass(frozen=True)
class Excess:
    total: float
    weight: float

    @classmethod
    def summarise(cls, p):
        return cls(p.total(p.outputs["predict"] - p.observed).mean(), p.weight)

    def merge(self, other):
        return Excess(self.total + other.total, self.weight + other.weight)

    def bias(self):
        return abs(ratio(self.total, self.weight))


METRICS = (MergeableMetric("bias", Excess, Excess.bias, greater_is_better=False),)
"""

SPLITTER = """
from dataclasses import dataclass
from functools import partial

from dvalid.fingerprint import fingerprint
from dvalid.splits.folds import PartFold, Split
from dvalid.splits.layouts import Deal
from dvalid.splits.protocol import Splitter
from dvalid.splits.units import Units


@dataclass(frozen=True)
class EveryThird(Splitter):
    def cut(self, census, scan):
        units = Units.of(census, scan, stratify=False)
        partition = units.partition(partial(Deal.of, n_parts=3), None)
        return Split([PartFold(partition, 2)], fingerprint(self, units.n), has_interval=True)
"""

ROUTE = """
from functools import partial

import numpy as np
from sklearn.dummy import DummyRegressor

from dvalid.engine.base import Job
from dvalid.metrics.protocol import Predictions
from dvalid.metrics.scoring import merge
from dvalid.results.outcome import Outcome
from dvalid.routes.protocol import Cost

NAME, HOW, IS_SHORTCUT = "constant", "nothing is fitted", True


def declines(model, problem, request):
    return None if type(model) is DummyRegressor and model.strategy == "constant" else ""


def cost(problem, models, request):
    n_jobs = len(models) * len(request.split.folds)
    return Cost(n_jobs, n_jobs, problem.reading_bytes)


def run(problem, models, ledger):
    inputs = problem.data.handle, problem.engine.share(ledger.request)
    jobs = (
        Job("fold", partial(_score, number, model.constant, fold), inputs)
        for number, model in models.items()
        for fold in range(len(ledger.request.split.folds))
    )
    problem.engine.run(jobs, ledger.receive)
    return []


def fit(problem, model):
    return None


def _score(number, constant, fold, source, request):
    scoring, divide = request.scoring, request.split.folds[fold].divide

    def predict(block):
        observed = scoring.target.encode(block.y)
        outputs = {"predict": np.full_like(observed, constant)}
        return Predictions(
            scoring.target, block.rows, observed, outputs, block.weights, block.groups
        )

    sides = [
        [predict(block.take(divide(block)[side])) for block in source.labelled()]
        for side in (1, 0)[: request.n_sides]
    ]
    states = [merge(map(scoring.summarise, side)) for side in sides]
    return [Outcome.of(request, number, fold, 0.0, states, sides[0] * request.predictions)]
"""

# The new file with its text, the file that lists it, and what is put before a text there.
ADDITIONS = [
    ("metrics/bias.py", METRIC, "metrics/scoring.py", '"bias", ', '"classes", "probabilities"'),
    (
        "splits/thirds.py",
        SPLITTER,
        "__init__.pyi",
        "from dvalid.splits.thirds import EveryThird as EveryThird\n",
        "from dvalid.studies.fitted import fit",
    ),
    ("routes/constant.py", ROUTE, "routes/choice.py", '"constant",\n', '"refit.route",'),
]

PROGRAM = """
from functools import partial

import numpy as np
from numpy.testing import assert_allclose
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge

import dvalid as dv

X = np.random.default_rng(0).normal(size=(30, 2))
data = X, (y := X[:, 0] ** 2)
assert next(dv.EveryThird().split(X))[1].tolist() == list(range(2, 30, 3))

ridge = dv.cross_validate(Ridge(), data, cv=dv.EveryThird(), metrics="bias")
errors = Ridge().fit(*(np.delete(v, np.s_[2::3], 0) for v in data)).predict(X[2::3]) - y[2::3]
assert_allclose(ridge.score, abs(errors.mean()))
assert ridge.ci_low < ridge.score < ridge.ci_high

model, grid = DummyRegressor(strategy="constant", constant=0.0), {"constant": [0.0, 1.0]}
assert dv.plan(model, data).routes.index.tolist() == ["constant"]
assert dv.sweep(model, data, grid=grid).route.to_numpy().tolist() == ["constant"] * 2
assert dv.fit(model, data).predict(X[:1]) == 0
for study in [
    partial(dv.sweep, model, grid=grid, predictions=True),
    partial(dv.cross_validate, dv.Search(model, grid, cv=dv.EveryThird(), metric="bias")),
    partial(dv.learning_curve, model, sizes=[5, 10]),
    partial(dv.y_randomization, model, n_permutations=2),
]:
    study = partial(study, data, cv=dv.EveryThird(), metrics=["bias", "mse"])
    expected = study(shortcuts=False).score
    for checkpoint in (None, "kept", "kept"):
        assert_allclose(study(checkpoint=checkpoint).score, expected)
"""


def test_the_additions_work_in_every_study(tmp_path):
    package = shutil.copytree(Path(dv.__file__).parent, tmp_path / "dvalid")
    for name, text, listing, entry, place in ADDITIONS:
        (package / name).write_text(text)
        before, after = (package / listing).read_text().split(place)
        (package / listing).write_text(before + entry + place + after)
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, check=True)


@pytest.mark.parametrize("route", routes(), ids=lambda route: route.NAME)
def test_each_route_follows_the_protocol(route):
    for name, kind in Route.__annotations__.items():
        assert isinstance(getattr(route, name), kind)
    for name in ("declines", "cost", "run", "fit"):
        _, *expected = inspect.signature(getattr(Route, name)).parameters
        assert list(inspect.signature(getattr(route, name)).parameters) == expected
