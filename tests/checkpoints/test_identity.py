"""A digest changes with anything that can change an answer, and with nothing else."""

import importlib
import pickle
import socket
import subprocess
import sys
import threading

import cloudpickle
import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import dvalid as dv
from dvalid.engine.checkpoint.identity import Identity
from tests.checkpoints.cases import rows

CELL = """
import dataclasses, enum, functools, logging, re, threading, typing
import numpy as np, pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

SHIFT, TABLE, WORDS = 1.5, np.arange(5000), {"alpha", "beta", "gamma"}
LOOKUP, PATTERN = pd.Series([10, 20], ["p", "q"]), re.compile("a+")
CALLS, LOCK, LOG, UNUSED = [], threading.Lock(), logging.getLogger("cell"), 111

class Kind(enum.Enum):
    ONE = "first"

@dataclasses.dataclass
class Settings:
    depth: int = 33

type Side = typing.Literal["left"]

class Span(typing.NamedTuple):
    width: OnlyForTypeCheckers = 55

def local():
    class Inner:
        LIMIT = 66
    return Inner, Span(), Side.__value__

@functools.cache
def even(n):
    return n == 0 or odd(n - 1)

def odd(n):
    return n != 0 and even(n - 1)

def scaled(factor):
    return lambda X, power=3: np.tanh(X) ** power * factor

class Step(TransformerMixin, BaseEstimator):
    def transform(self, X):
        return X + 0.25

class Base(BaseEstimator):
    RATE = 0.75
    SETTINGS, KIND, LAW = Settings(), Kind.ONE, stats.norm(0, 7)

    @property
    def offset(self):
        return SHIFT + 100

    @staticmethod
    def pick():
        return [TABLE[2500] + LOOKUP["p"] for word in WORDS if word in {"x", "y"}]

class Model(RegressorMixin, Base):
    def __init__(self, then=None):
        self.then = then

    def fit(self, X, y):
        CALLS.append(len(X))
        with LOCK:
            LOG.debug(even(4), PATTERN, local())
        return self

model = make_pipeline(FunctionTransformer(scaled(2.5)), Step(), Model(functools.partial(max, 44)))
"""


def digest(value):
    return Identity().digest(value)


def notebook(cell):
    scope = {"__name__": "__main__"}
    exec(cell, scope)
    return scope


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("1.5", "1.6"),
        ("np.arange(5000)", "np.arange(5000) * (np.arange(5000) != 2500)"),
        ('"gamma"', '"delta"'),
        ('["p", "q"]', '["q", "p"]'),
        ("a+", "b+"),
        ('"first"', '"second"'),
        ("33", "34"),
        ("n != 0", "n > 0"),
        ("power=3", "power=4"),
        ("np.tanh", "np.sinh"),
        ("2.5", "2.6"),
        ("0.25", "0.26"),
        ("0.75", "0.76"),
        ("norm(0, 7)", "norm(0, 8)"),
        ("+ 100", "- 100"),
        ('"y"}', '"z"}'),
        ("44", "45"),
        ("55", "56"),
        ("66", "67"),
        ('"left"', '"right"'),
        ("(max,", "(min,"),
    ],
)
def test_an_edit_is_noticed(old, new):
    assert CELL.count(old) == 1
    assert digest(notebook(CELL.replace(old, new))["model"]) != digest(notebook(CELL)["model"])


def test_what_decides_nothing_is_not():
    scope = notebook("\n\n# Moved down.\n" + CELL.replace("111", "112"))
    scope["model"][-1].fit([1], [1])
    scope["model"][-1].__reduce_ex__(4)
    assert digest(scope["model"]) == digest(notebook(CELL)["model"])
    assert digest(RandomForestRegressor(n_jobs=2)) == digest(RandomForestRegressor())


def test_a_class_that_has_been_to_a_worker_and_back():
    portable = CELL.replace("threading.Lock()", "None").replace("stats.norm(0, 7)", "None")
    portable = portable.replace(", local())", ")")
    model = notebook(portable.replace("@functools.cache", ""))["model"]
    before = digest(model)
    pickle.loads(cloudpickle.dumps(model))
    assert digest(model) == before


def test_the_order_of_candidates_is_free():
    scope, first, second = notebook(CELL), Identity(), Identity()
    values = [scope["even"], scope["odd"], scope["model"]]
    assert [*map(first.digest, values)] == [*map(second.digest, values[::-1])][::-1]


def test_a_fresh_process_agrees(monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "12345")
    ending = (
        "from dvalid.engine.checkpoint.identity import Identity\nprint(Identity().digest(model))"
    )
    printed = subprocess.check_output([sys.executable, "-c", CELL + ending], text=True)
    assert printed.strip() == digest(notebook(CELL)["model"])


@pytest.mark.parametrize("folder", ["project", "site-packages"])
@pytest.mark.parametrize(
    "cell",
    [
        "import edited\ndef f(): return edited.g()",
        "from edited import g\ndef f(): return g()",
        "def f():\n    from edited import g\n    return g()",
    ],
)
def test_an_edited_module(cell, folder, tmp_path, monkeypatch):
    (tmp_path / folder).mkdir()
    monkeypatch.syspath_prepend(tmp_path / folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    digests = []
    for constant in (1, 2, 1):
        (tmp_path / folder / "edited.py").write_text(f"N = {constant}\ndef g(): return N")
        importlib.invalidate_caches()
        digests.append(digest(notebook(cell)["f"]))
        del sys.modules["edited"]
    assert digests[0] == digests[2] != digests[1]


def test_a_package_that_is_built_again_under_the_same_version(tmp_path, monkeypatch):
    (package := tmp_path / "site-packages" / "rebuilt").mkdir(parents=True)
    (package / "__init__.py").write_text("def f(): pass")
    monkeypatch.syspath_prepend(package.parent)
    function, digests = importlib.import_module("rebuilt").f, []
    for constant in (1, 2, 1):
        (package / "kernel.so").write_bytes(bytes([constant]))
        digests.append(digest(function))
    del sys.modules["rebuilt"]
    assert digests[0] == digests[2] != digests[1]


def test_what_a_repr_leaves_out():
    def frozen(seed):
        return FrozenEstimator(RandomForestRegressor(2, random_state=0).fit(*rows(30, seed)))

    assert digest(frozen(0)) == digest(frozen(0)) != digest(frozen(1))
    assert digest(StandardScaler()) != digest(StandardScaler().set_output(transform="pandas"))
    assert len({digest(Ridge(alpha)) for alpha in (1, 1.0, True, "1", np.float32(1), [1])}) == 6
    seeded = [digest(Ridge(random_state=np.random.RandomState(seed))) for seed in (0, 0, 1)]
    assert seeded[0] == seeded[1] != seeded[2]


def test_what_cannot_be_digested_is_refused_before_any_fit(tmp_path):
    fits = threading.Event()
    with socket.socket() as unconnected:

        class Reporting(Ridge):
            def fit(self, X, y):
                fits.set()
                return unconnected

        with pytest.raises(dv.DvalidError, match="refers to a socket"):
            dv.cross_validate(Reporting(), rows(30), checkpoint=tmp_path)
    assert not fits.is_set()


@pytest.mark.skipif(sys.version_info < (3, 15), reason="Lazy imports came with Python 3.15.")
@pytest.mark.parametrize(
    ("statement", "call"),
    [
        ("import tardy.deep", "tardy.deep.answer()"),
        ("from tardy.deep import answer", "answer()"),
        ("import tardy", "tardy.relayed()"),
    ],
)
def test_a_lazy_import_is_followed(statement, call, tmp_path):
    (package := tmp_path / "tardy").mkdir()
    (package / "__init__.py").write_text("lazy from tardy.inner import answer as relayed")
    script = f"""
from dvalid.engine.checkpoint.identity import Identity
lazy {statement}
lazy import absent
def use(fails=False):
    return absent.answer() if fails else {call}
print(Identity().digest(use), use(), Identity().digest(use))
"""
    runs = []
    for answer in "12":
        for name in ("deep", "inner"):
            (package / f"{name}.py").write_text(f"def answer(): return {answer}")
        printed = subprocess.check_output([sys.executable, "-Bc", script], cwd=tmp_path, text=True)
        before, given, after = printed.split()
        assert (given, after) == (answer, before)
        runs.append(before)
    assert runs[0] != runs[1]
