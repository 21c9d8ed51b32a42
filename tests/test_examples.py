import json
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import dvalid as dv

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    """Run a script in an empty folder, and return its variables and what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        return runpy.run_path(EXAMPLES / f"{name}.py"), capsys.readouterr().out

    yield run
    plt.close("all")


def test_iris_gives_the_books_rates(example):
    _, printed = example("iris_jang")
    assert "5-fold: training 97.83%, validating 97.33%" in printed
    assert "10-fold: training 98.07%, validating 98.00%" in printed
    assert "1-NN misses 6 rows" in printed


def test_meats_gives_the_double_cross_validated_error(example):
    variables, printed = example("meats_kaneko")
    assert variables["double"].score.item() == pytest.approx(2.85422323)
    assert f"{1 / 31:.6f}" in printed


def test_the_oob_error_falls_with_the_trees(example):
    error = example("oob_curves")[0]["cube"].sel(metric="error", mode="cumulative")
    assert error[-1] < 0.06 < error[0]
    assert Path("oob_error.png").stat().st_size


def test_flights_are_split_by_day_and_every_model_beats_chance(example):
    variables, _ = example("flights_by_day", "50")
    assert len(np.unique(variables["flights"].source.read(0).groups)) == 365
    assert (variables["result"].ci_low.sel(metric="roc_auc") > 0.5).all()
    assert "boosting" in Path("flights.html").read_text()


def test_a_store_that_one_model_cannot_load_is_streamed_by_others(example):
    _, printed = example("larger_than_memory", "200000")
    assert "Refused: Fitting SVR" in printed
    assert " 2.00" in printed  # The noise and the product each add a variance of 1.


def test_the_notebook_runs_on_a_scheduler(cluster, tmp_path, monkeypatch):
    X = np.random.default_rng(0).normal(size=(300, 3))
    dv.Dataset(X, 2 * X[:, 0]).to_zarr(tmp_path / "rows.zarr")
    monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", cluster.scheduler.address)
    monkeypatch.setenv("DVALID_STORE", str(tmp_path / "rows.zarr"))
    notebook = nbformat.read(EXAMPLES / "remote_scheduler.ipynb", 4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert "image/png" in json.dumps(notebook)
    result = dv.open_result(tmp_path / "runs" / "ridge")
    assert result.score[0] < 0.01 < result.score[-1]
    assert (tmp_path / "ridge.html").exists()
