import os
import re
import resource
import signal
import threading
import time

import dask
import numpy as np
import pytest
import xarray as xr
from distributed import get_task_stream
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import dvalid as dv
from dvalid.data import source
from dvalid.engine.budget import RESERVE
from dvalid.routes.bagging import binning, counting, grower
from dvalid.trees import pieces, streamed
from tests.clusters import two_workers
from tests.memory import traced
from tests.routes.bagging.examples import example, forest_for

TIGHT = {"memory_limit": "1MB"}


@pytest.fixture
def scratch(tmp_path):
    (folder := tmp_path / "scratch").mkdir()
    with dask.config.set({"temporary-directory": str(folder)}):
        yield folder
    assert not list(folder.iterdir())


@pytest.fixture
def on_disk(monkeypatch):
    """The sizes of the nodes that were split on disk. There must be some."""
    sizes, split = [], pieces.split_or_leaf
    monkeypatch.setattr(
        pieces,
        "split_or_leaf",
        lambda pile, *rest: sizes.append(pile.n_rows) or split(pile, *rest),
    )
    yield sizes
    assert sizes


@settings(max_examples=60)
@given(
    seed=st.integers(0, 999),
    target=st.sampled_from([(2, 1), (3, 1), (9, 1), (0, 1), (0, 3)]),
    weighted=st.booleans(),
    grouped=st.booleans(),
    cells=st.sampled_from([1, 2**18]),
    settings=st.fixed_dictionaries(
        {},
        optional={
            "max_features": st.sampled_from([1, None]),
            "min_samples_leaf": st.sampled_from([1, 7, 900]),
            "min_weight_fraction_leaf": st.just(0.02),
            "max_depth": st.sampled_from([1, 4]),
            "max_samples": st.just(0.7),
            "bootstrap": st.just(False),
        },
    ),
)
def test_a_tree_from_disk_is_the_same_bit_for_bit(seed, target, weighted, grouped, cells, settings):
    X, y = example(4000, *target, seed)
    rng = np.random.default_rng(seed)
    y[X["a"] > 0.3] = y[0]  # A large node is pure.
    data = dv.Dataset(
        X,
        y,
        groups=rng.integers(0, 500, len(y)) if grouped else None,
        weights=rng.random(len(y)) * (rng.random(len(y)) < 0.9) if weighted else None,
    )
    balanced = {"class_weight": "balanced"} if target[0] and seed % 2 else {}
    forest = forest_for(y, 1, random_state=seed, **settings, **balanced)
    (expected,) = dv.fit(forest, data).grown().trees
    grafts = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streamed, "_CELLS", cells)
        patch.setattr(grower, "graft", lambda parts: grafts.append(parts) or pieces.graft(parts))
        (tree,) = dv.fit(forest, data, **TIGHT).grown().trees
    assert len(grafts[0]) > 1 or len(tree.nodes) == 1 or settings.get("min_samples_leaf", 0) > 1
    for name, array in vars(expected).items():
        assert_array_equal(getattr(tree, name), array, name, strict=True)


@pytest.mark.parametrize("target", [(2, 1), (5, 1), (0, 1), (0, 2)])
def test_every_study_gives_the_same_from_disk(target, scratch, on_disk, tmp_path, monkeypatch):
    X, y = example(6000, *target)
    monkeypatch.setattr(source, "BLOCK_BYTES", 1 << 16)
    weights = np.random.default_rng(0).random(len(y))
    data = dv.Dataset(X, y, weights=weights).to_zarr(tmp_path / "store", chunk_rows=700)
    forest = forest_for(y, 10, random_state=0)
    metrics = ["error", "roc_auc", "brier"] if target[0] else None
    kept = {"grid": {"n_estimators": [1, 3]}, "train_score": True, "predictions": True}
    for study, model, options in [
        (dv.oob_error, forest, {"metrics": metrics, "in_bag": "skip"}),
        (dv.oob_error, dv.fit(forest, data), {"trees": [9, 2], "tree_weights": [1, 3]}),
        (dv.oob_importance, forest_for(y, 3), {}),
        (dv.sweep, forest, {"cv": 2, **kept}),
        (dv.sweep, forest, {"cv": "oob", **kept}),
    ]:
        results = (study(model, data, **options, **limit) for limit in (TIGHT, {}))
        xr.testing.assert_allclose(
            *(r.drop_vars("fit_time", errors="ignore") for r in results), rtol=1e-9
        )


def test_a_bag_without_weight_or_without_rows_left_out_is_no_obstacle(scratch):
    X, y = example(6000, 2)
    data = dv.Dataset(X, y, groups=np.arange(6000) // 3000, weights=np.arange(6000) < 3000)
    cubes = [dv.oob_error(dv.ForestClassifier(9), data, **limit) for limit in (TIGHT, {})]
    assert set(cubes[0]["coverage"].sel(mode="individual").to_numpy()) == {0, 1}
    xr.testing.assert_allclose(*cubes)


@pytest.mark.parametrize("n_features", [2, 12])
def test_memory_is_flat_and_as_planned(n_features, tmp_path, monkeypatch, on_disk):
    monkeypatch.setattr(source, "BLOCK_BYTES", 1 << 18)
    monkeypatch.setattr(binning, "sample_share", lambda n, _: 1000 / n)  # Both are in the reserve.
    monkeypatch.setattr("dvalid.engine.start.CPU_COUNT", 1)  # Two threads' peaks meet by chance.
    forest, options = dv.ForestRegressor(2, max_features=1), {"memory_limit": "16MB"}

    def store(n):
        X = np.random.default_rng(0).integers(0, 250, (n, n_features), np.uint8)
        y = X[:, 0] + np.random.default_rng(1).normal(size=n)
        return dv.Dataset(X, y).to_zarr(tmp_path / str(n), chunk_rows=2**15 // n_features)

    dv.oob_error(forest, store(4000), **TIGHT)  # Compiling is slow while it is traced.
    small, large = store(60_000), store(300_000)  # Each fills what a job is allowed.
    planned = dv.plan(forest, large, cv="oob", **options).memory - RESERVE
    _, base = traced(lambda: dv.oob_error(forest, small, **options), 0)
    bound = min(planned, 1.3 * base)  # Four bytes for each row would exceed it.
    assert traced(lambda: dv.oob_error(forest, large, **options), bound)[1] < bound


def test_fit_refuses_a_forest_past_the_budget_but_not_a_small_one(scratch, on_disk):
    data = example(30_000)
    with pytest.raises(MemoryError, match=r"min_samples_leaf.*max_depth, max_samples") as refusal:
        dv.fit(dv.ForestRegressor(50), data, memory_limit="4MB")
    assert isinstance(refusal.value, dv.DvalidError)
    needed = dask.utils.parse_bytes(re.search(r"about (\S+ \S+)", str(refusal.value))[1])
    (tree,) = dv.fit(dv.ForestRegressor(1), data).grown().trees
    assert needed == pytest.approx(50 * tree.nbytes, rel=0.2)
    assert dv.fit(dv.ForestRegressor(5, max_depth=3), data, memory_limit="4MB").n_nodes_ == 75


@pytest.mark.parametrize(
    ("metric", "message"),
    [("f1_macro", "Gathering 99,000 predictions"), ("roc_auc", "Ranking 99,000")],
)
def test_a_metric_that_holds_all_rows_is_refused_past_the_budget(metric, message):
    with pytest.raises(MemoryError, match=message):
        dv.oob_error(dv.ForestClassifier(), example(99_000, 3), metrics=metric, **TIGHT)


def test_a_full_disk_is_a_clear_error_and_leaves_nothing(scratch):
    data, before = example(30_000), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, before[1]))
    try:
        with pytest.raises(dv.DvalidError, match=f"written in {scratch}.*temporary-directory"):
            dv.oob_error(dv.ForestRegressor(2), data, **TIGHT)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def once_there_are_files(folder, pattern, act):
    def watch():
        while not any(folder.glob(pattern)):
            time.sleep(0.01)
        act()

    threading.Thread(target=watch, daemon=True).start()


def test_an_interrupt_leaves_nothing(scratch, request):
    main = threading.main_thread().ident
    if threading.get_ident() != main:
        pytest.skip("Only the main thread can be interrupted.")
    # A shell's background job starts with interrupts ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    once_there_are_files(scratch, "*/*", lambda: signal.pthread_kill(main, signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        dv.oob_error(dv.ForestRegressor(5000), example(30_000), **TIGHT)


def test_workers_keep_scratch_in_their_own_folders_and_one_may_be_killed(tmp_path, monkeypatch):
    data = dv.Dataset(*example(30_000, 3)).to_zarr(tmp_path / "store", chunk_rows=5000)
    forest, folder = dv.ForestClassifier(12), tmp_path / "workers"
    with two_workers(local_directory=folder, silence_logs=50) as client:
        with get_task_stream(client) as stream:
            clean = dv.oob_error(forest, data, client=client, memory_limit="16MB")
        for name in ("tree-", "slice-", "count-"):
            assert (
                len({task["worker"] for task in stream.data if task["key"].startswith(name)}) == 2
            )
        assert not list(folder.rglob("dvalid-*"))
        pid, waves, count = client.run(os.getpid).popitem()[1], [], counting._OnDisk.count

        def kill_before_the_second_wave(self, turns):
            waves.append(turns[0].tree)
            if len(waves) == 2:
                assert len(list(folder.glob("**/worker-*/dvalid-*"))) == 2
                os.kill(pid, signal.SIGKILL)
            return count(self, turns)

        monkeypatch.setattr(counting._OnDisk, "count", kill_before_the_second_wave)
        cube = dv.oob_error(forest, data, client=client, memory_limit="16MB")
        assert waves[:3] == [0, 8, 0]
    xr.testing.assert_allclose(clean, dv.oob_error(forest, data), rtol=1e-12)
    xr.testing.assert_allclose(cube, clean, rtol=1e-12)
