"""A fit that raises or ends its process fails, and no other does."""

import ctypes
import faulthandler
import os
import sys
from dataclasses import replace
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
import xarray as xr
from distributed import get_worker
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import BaggingRegressor

import dvalid as dv
from dvalid.engine import marks, start
from dvalid.engine.agenda import Agenda
from dvalid.engine.base import Fits, Job
from dvalid.engine.progress import Progress
from dvalid.routes.refit import schedule
from tests.routes.refit.plain import NUMBERS, X

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # Workers cannot import the tests.
pytestmark = pytest.mark.usefixtures("untrusted")
DATA, CV = (X, NUMBERS), dv.KFold(2, order="blocked")


class Brittle(RegressorMixin, BaseEstimator):
    """With a `way` to fail, it does so on rows that include the first, and notes that in `log`."""

    def __init__(self, way="", log="", shift=0):
        self.way, self.log, self.shift = way, log, shift

    def fit(self, X, y):
        if self.way and NUMBERS[0] in y:
            with Path(self.log).open("a") as file:
                file.write(".")
            if self.way == "raises":
                raise ValueError("It raises.")
            if self.way == "segfault":
                faulthandler.disable()
                ctypes.string_at(0)
            (sys.exit if self.way == "sys.exit" else os._exit)(7)
        self.mean_ = y.mean() + self.shift
        return self

    partial_fit = fit

    def predict(self, X):
        return np.full(len(X), self.mean_)


@pytest.fixture
def client(request, monkeypatch):
    monkeypatch.setattr(start, "CPU_COUNT", 1)  # Each process that starts takes seconds.
    if request.param == "local":
        return None
    fleet = request.getfixturevalue("fleet")
    fleet.reset(*{"cluster": (2, 1), "threads": (1, 3)}[request.param])
    return fleet.client


def assert_only_one_failed(result, clean, text):
    assert text in result.failure[1, 1].item()
    assert (result.failure != "").sum() == 1
    assert result.score[1].isnull().all()
    xr.testing.assert_equal(
        result.score[[0, 2]], clean.score[[0, 2]].assign_coords(result.score[[0, 2]].coords)
    )
    np.testing.assert_array_equal(result.fold_score[1, 0], clean.fold_score[1, 0])


@pytest.mark.parametrize(
    ("client", "way", "text", "n_tries"),
    [
        ("cluster", "raises", "ValueError: It raises.", 1),
        ("cluster", "sys.exit", "SystemExit(7)", 4),
        ("cluster", "os._exit", "its worker died", 4),
        ("threads", "segfault", "its worker died", 4),
        ("local", "raises", "ValueError: It raises.", 1),
        ("local", "sys.exit", "SystemExit(7)", 3),
        ("local", "os._exit", "a worker process died", 3),
    ],
    indirect=["client"],
)
def test_a_sweep_fails_that_fit_alone(client, monkeypatch, tmp_path, way, text, n_tries):
    monkeypatch.setattr(schedule, "_JOBS_IN_MEMORY", 1)  # So that it shares its job.

    def sweep(way):
        grid = [{"shift": -1}, {"way": way}, {"shift": 1}]
        return dv.sweep(Brittle(log=str(tmp_path / "log")), DATA, grid=grid, cv=CV, client=client)

    clean = sweep("")
    assert_only_one_failed(sweep(way), clean, text)
    unmarked = client is not None and "died" in text  # The first death on a cluster may be so.
    assert len((tmp_path / "log").read_text()) in (n_tries, n_tries + unmarked)


def test_a_worker_that_comes_back_at_its_address_leaves_marks(cluster):
    def waivers(anchor):
        mark = marks.Mark((anchor, "0"), "token", get_worker().address)
        before = [mark.is_waived(), mark.is_waived(), replace(mark, waived_on="").is_waived()]
        marks._is_first.cache_clear()  # As in a new process.
        return before, mark.is_waived()

    assert cluster.submit(waivers, "a study").result() == ([True, True, False], False)


@pytest.mark.parametrize("client", ["cluster"], indirect=True)
def test_a_streamed_model_is_blamed_even_if_it_takes_the_data_with_it(
    client, monkeypatch, tmp_path
):
    monkeypatch.setattr("dvalid.engine.cluster._SMALL", X.nbytes)

    def sweep(way):
        model = dv.Incremental(Brittle(log=str(tmp_path / "log")), epochs=1)
        grid = [{"model__shift": -1}, {"model__way": way}, {"model__shift": 1}]
        return dv.sweep(model, DATA, grid=grid, cv=CV, client=client)

    assert_only_one_failed(sweep("os._exit"), sweep(""), "its worker died")


@pytest.mark.parametrize("client", ["cluster", "local"], indirect=True)
@pytest.mark.parametrize(("way", "text"), [("raises", "It raises"), ("os._exit", "CrashError")])
def test_a_bagged_model_fails_and_the_next_goes_on(client, tmp_path, way, text):
    def sweep(*ways):
        model = BaggingRegressor(Brittle(log=str(tmp_path / "log")), 20)
        return dv.sweep(model, DATA, grid={"estimator__way": ways}, cv="oob", client=client)

    result = sweep(way, "")
    assert (tmp_path / "log").exists()
    assert text in result.failure[0, 0].item()
    np.testing.assert_array_equal(result.score[1], sweep("").score[0])


def job_of(candidates, folds):
    def failed(candidate, fold, error):
        return {(candidate, fold): str(error)}

    return Job("fold", dict, fits=Fits(candidates, folds, lambda c, f: job_of([c], [f]), failed))


def outcomes_of(jobs, dies):
    """Return each fit's failure, and how many processes died."""
    outcomes, n_deaths = [], 0
    agenda = Agenda(jobs, lambda _, own: outcomes.extend(own.items()), Progress(False), 3)
    while attempt := agenda.take(2):
        fits = [(c, f) for c in attempt.job.fits.candidates for f in attempt.job.fits.folds]
        if dies(fits, n_deaths):
            agenda.died(attempt, "it died")
            n_deaths += 1
        else:
            agenda.finished(attempt, dict.fromkeys(fits, ""))
    assert len(dict(outcomes)) == len(outcomes)
    return dict(outcomes), n_deaths


def test_a_killer_of_a_thousand_folds_costs_few_processes():
    jobs = (job_of("ab", range(first, first + 10)) for first in range(0, 1000, 10))
    outcomes, n_deaths = outcomes_of(jobs, lambda fits, _: "b" in dict(fits))
    assert [bool(outcomes[c, f]) for c in "ab" for f in range(1000)] == [False] * 1000 + [
        True
    ] * 1000
    assert n_deaths < 20


def test_a_run_of_pre_emptions_blames_nobody():
    jobs = [job_of("a", [fold]) for fold in range(5)]
    assert outcomes_of(jobs, lambda _, n: n < 7) == ({("a", f): "" for f in range(5)}, 7)
