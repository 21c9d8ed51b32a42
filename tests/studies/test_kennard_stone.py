import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

import dvalid as dv
from dvalid.routes import kennard_stone
from dvalid.splits.kennard_stone import picking, space
from tests.splits.scans import cuts_of

X_IRIS, Y_IRIS = load_iris(return_X_y=True)
ORDER = "kennard_stone"


def brute_force(X, n=None, groups=None, factors=1.0):
    """One pick at a time, against all rows."""
    X = np.asarray(X, float)
    groups = np.arange(len(X)) if groups is None else groups

    def squares(point):
        return sum((((X - point) * factors) ** 2).T)

    mean = [float(sum(map(Fraction, column)) / len(X)) for column in X.T]
    order, nearest = [int(squares(mean).argmax())], np.full(len(X), np.inf)
    while len(order) < (n or len(set(groups))):
        nearest = np.minimum(nearest, squares(X[order[-1]]))
        nearest[groups == groups[order[-1]]] = -1
        order.append(int(nearest.argmax()))
    return order


def features(kind, n_rows, width, seed=0):
    rng = np.random.default_rng(seed)
    normal, grid = rng.normal(size=(n_rows, width)), rng.integers(3, size=(n_rows, width))
    return {
        "normal": normal,
        "ties": grid,
        "decimal ties": grid * 0.1,
        "duplicates": normal[rng.integers(n_rows // 4 + 1, size=n_rows)],
        "offset": normal + 1e9,
        "offset ties": grid + 2.0**40,
        "far clusters": normal + 1e7 * grid[:, :1],
        "near ties": grid + 1e-7 * normal,
        "float32": normal.astype(np.float32),
        "tiny": normal * 1e-30,
        "huge": normal * 1e100,
        "zeros": 0 * grid,
    }[kind]


KINDS = [
    *("normal", "ties", "decimal ties", "duplicates", "offset", "offset ties"),
    *("far clusters", "near ties", "float32", "tiny", "huge", "zeros"),
]


def in_blocks(data, cuts):
    data.source = replace(data.source, bounds=np.unique([0, *cuts, data.n_rows]))
    return data


def rows_of(view):
    return np.concatenate([block.rows for block in view.source.labelled()]).tolist()


def test_iris_gives_the_published_orders():
    assert dv.kennard_stone(X_IRIS, 10).tolist() == [118, 13, 106, 50, 15, 100, 98, 62, 134, 131]
    scaled = dv.kennard_stone((X_IRIS, Y_IRIS), 10, scale=True)
    assert scaled.tolist() == [117, 41, 15, 146, 24, 85, 118, 60, 59, 120]


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=6)
@given(cuts=cuts_of(70), size=st.integers(2, 80), width=st.integers(1, 12), seed=st.integers(0, 99))
def test_it_equals_brute_force_in_any_blocks_and_pools(kind, cuts, size, width, seed):
    X = features(kind, 70, width, seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(picking, "pool_size", lambda *_: size)
        patch.setattr(space, "SLAB_NUMBERS", 200)
        assert dv.kennard_stone(in_blocks(dv.Dataset(X), cuts)).tolist() == brute_force(X)


@pytest.mark.parametrize("kind", ["normal", "near ties", "far clusters"])
def test_it_equals_brute_force_over_many_rounds(kind):
    X = features(kind, 3000, 6)
    assert dv.kennard_stone(X, 2500).tolist() == brute_force(X, 2500)


@pytest.mark.parametrize("kind", KINDS)
def test_it_equals_brute_force_on_wide_rows(kind, monkeypatch):
    monkeypatch.setattr(picking, "pool_size", lambda *_: 40)
    X = features(kind, 90, 60)
    assert dv.kennard_stone(X).tolist() == brute_force(X)


@settings(max_examples=20)
@given(cuts=cuts_of(70), seed=st.integers(0, 99))
def test_jobs_that_share_a_block_miss_no_row(cuts, seed):
    X, y = features("ties", 70, 3, seed), np.random.default_rng(seed).choice([1, np.nan], 70)
    kept = np.flatnonzero(y == 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kennard_stone, "_PART_NUMBERS", 1)
        patch.setattr("dvalid.engine.start.CPU_COUNT", 3)
        picked = dv.kennard_stone(in_blocks(dv.Dataset(X, y), cuts))
    assert picked.tolist() == kept[brute_force(X[kept])].tolist()


def test_a_store_on_a_cluster_gives_the_same_picks(cluster, tmp_path):
    X = features("decimal ties", 6000, 50)
    dv.Dataset(X).to_zarr(tmp_path / "data", chunk_rows=700)
    expected = brute_force(X, 150)
    assert dv.kennard_stone(tmp_path / "data", 150, client=cluster).tolist() == expected
    data = in_blocks(dv.Dataset(X), range(0, 6000, 500))
    assert dv.kennard_stone(data, 150, client=cluster).tolist() == expected


@given(st.lists(st.floats(-1e140, 1e140), min_size=1, max_size=20))
def test_the_mean_is_exact(values):
    points = space.Points(np.array(values)[:, None], np.arange(len(values)), None)
    (mean,) = space.means(space.column_sums(None, [points]), len(values))
    assert mean == float(sum(map(Fraction, values)) / len(values))


def test_scaling_ignores_units_and_constant_features():
    X = features("normal", 200, 4)
    expected = brute_force(X, factors=1 / X.std(axis=0))
    stretched = np.column_stack([X * [1e-9, 1, 30, 1e12], np.full(200, 0.1)])
    assert dv.kennard_stone(stretched, scale=True).tolist() == expected


@pytest.mark.parametrize("form", [pd.DataFrame, sparse.csr_array, np.ndarray.tolist])
def test_any_table_of_numbers_serves(form):
    X = features("ties", 40, 5)
    order = brute_force(X)
    assert dv.kennard_stone(form(X)).tolist() == order
    ((train, _),) = dv.Holdout(order=ORDER).split(form(X))
    assert train.tolist() == sorted(order[:30])


def test_rows_without_a_target_are_left_out_and_groups_ignored(tmp_path):
    y = np.where(np.arange(150) % 3, 1.0, np.nan)
    kept = np.flatnonzero(y == 1)
    expected = kept[brute_force(X_IRIS[kept])].tolist()
    data = dv.Dataset(X_IRIS, y, groups=Y_IRIS, weights=np.arange(150))
    assert dv.kennard_stone(data).tolist() == expected
    data.to_zarr(tmp_path / "data")
    assert dv.kennard_stone(tmp_path / "data").tolist() == expected
    ((train, _),) = dv.Holdout(order=ORDER).split(X_IRIS, y)
    assert train.tolist() == sorted(expected[:75])


@pytest.mark.parametrize("scale", [False, True])
def test_picks_fill_training_then_validation_then_test(scale):
    order = dv.kennard_stone(X_IRIS, scale=scale).tolist()
    data = in_blocks(dv.Dataset(X_IRIS, Y_IRIS), [40, 41])
    parts = dv.train_test_split(data, test=30, validation=20, order=ORDER, scale=scale)
    assert list(map(rows_of, parts)) == [
        sorted(order[:100]),
        *map(sorted, (order[100:120], order[120:])),
    ]
    assert [part.n_rows for part in parts] == [100, 20, 30]
    inner = np.array(rows_of(parts[0]))
    assert dv.kennard_stone(parts[0]).tolist() == inner[brute_force(X_IRIS[inner])].tolist()


def test_stratifying_gives_each_class_its_first_picks():
    order = np.array(brute_force(X_IRIS))
    ((train, _),) = dv.Holdout(0.2, order=ORDER, stratify=True).split(X_IRIS, Y_IRIS)
    assert train.tolist() == sorted(i for c in range(3) for i in order[Y_IRIS[order] == c][:40])


def test_a_pick_brings_its_whole_group():
    groups = np.random.default_rng(0).integers(20, size=150).astype(str)
    trained = groups[brute_force(X_IRIS, 15, groups)]
    expected = np.flatnonzero(np.isin(groups, trained)).tolist()
    ((train, _),) = dv.Holdout(order=ORDER).split(X_IRIS, groups=groups)
    view, _ = dv.train_test_split(in_blocks(dv.Dataset(X_IRIS, groups=groups), [70]), order=ORDER)
    assert train.tolist() == rows_of(view) == expected
    assert view.n_rows == len(expected)


def test_a_study_trains_on_the_picks_and_gives_no_interval():
    X, y, train = X_IRIS[:, 1:], X_IRIS[:, 0], brute_force(X_IRIS[:, 1:], 112)
    errors = np.delete(y - Ridge().fit(X[train], y[train]).predict(X), train)
    result = dv.cross_validate(Ridge(), (X, y), cv=dv.Holdout(order=ORDER), metrics="mse")
    assert result.score.item() == pytest.approx(np.mean(errors**2))
    assert math.isnan(result.ci_low.item())
    other = dv.cross_validate(Ridge(), (X * [9, 1, 1], y), cv=dv.Holdout(order=ORDER))
    assert other.split_fingerprint != result.split_fingerprint


def test_a_search_picks_among_its_own_training_rows():
    X, y, grid = X_IRIS[:, 1:], X_IRIS[:, 0], {"alpha": [0.01, 1, 3, 30]}
    inner, outer, expected = dv.Holdout(order=ORDER), dv.KFold(3), []
    for train, test in outer.split(X):
        search = GridSearchCV(Ridge(), grid, cv=inner).fit(X[train], y[train])
        expected.append(np.mean((search.predict(X[test]) - y[test]) ** 2))
    result = dv.cross_validate(dv.Search(Ridge(), grid, cv=inner), (X, y), cv=outer, metrics="mse")
    assert result.fold_score.to_numpy().ravel() == pytest.approx(expected)


def test_the_bar_counts_the_picks(capsys):
    dv.train_test_split((X_IRIS, Y_IRIS), order=ORDER, progress=True)
    assert "112/112" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (X_IRIS, {"n": 151}, "n=151 is more than the 150 rows"),
        (X_IRIS, {"n": 0}, "n=0 .* 1 or more"),
        (X_IRIS, {"scale": "yes"}, "scale='yes'"),
        (X_IRIS, {"checkpoint": "somewhere"}, "takes no checkpoint"),
        ([[0.0, 1], [2, np.nan]], {}, "row 1 has nan in column 1. Fill"),
        ([[0.0, 1], [-1e200, 1]], {}, r"row 1 has -1e\+200 in column 0"),
        (pd.DataFrame({"a": pd.Categorical([1, 2])}), {}, "'a' is category. Encode"),
        (np.zeros((10**5, 1)), {"memory_limit": "4MB"}, "each of 100,000 rows .* more workers"),
    ],
)
def test_refusals_give_the_cause_and_the_remedy(data, options, message):
    with pytest.raises(dv.DvalidError, match=message):
        dv.kennard_stone(data, **options)


def test_holdout_refuses_what_it_cannot_honour():
    with pytest.raises(dv.DvalidError, match="needs the features"):
        next(dv.Holdout(order=ORDER).split(None, Y_IRIS))
    with pytest.raises(dv.DvalidError, match="scale=True has no effect"):
        dv.Holdout(scale=True)
    with pytest.raises(dv.DvalidError, match="repeat the same folds"):
        dv.Holdout(order=ORDER, repeats=2)
