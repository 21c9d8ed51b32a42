"""N-D xarray variables, in memory and in stores. The oracle is xarray's own data frame."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, LogisticRegression
from zarr.storage import MemoryStore

import dvalid as dv
from dvalid.data import source
from dvalid.data.grids import _boxes

pytestmark = pytest.mark.usefixtures("small_blocks")
GRID, FEATURES = ("time", "lat", "lon"), ["depth", "heat", "salt"]
PACKED = {"dtype": "int16", "scale_factor": 0.25, "_FillValue": -9999}


@pytest.fixture
def sea():
    """One variable is static and one transposed. Land, and the whole first day, are masked."""
    random = np.random.default_rng(0)
    heat, salt, noise = random.integers(1, 80, (3, 6, 4, 5)) / 4
    for values in (heat, salt):
        values[0], values[:, 1, 2:] = np.nan, np.nan
    variables = {
        "depth": (GRID[1:], random.uniform(1, 9, (4, 5))),
        "heat": (GRID, heat),
        "salt": (GRID[::-1], salt.T),
        "fish": (GRID, heat - 2 * salt + noise),
    }
    times = pd.date_range("2020-01-01", periods=6, freq="200D").as_unit("ns")
    coordinates = {"time": times, "lat": [10.0, 20, 30, 40], "lon": np.arange(5) + 1}
    return xr.Dataset(variables, coordinates | {"area": ("lat", [4.0, 3, 2, 1])})


def table(sea):
    return sea.to_dataframe(GRID).reset_index()


def stored(sea, store, zarr_format=3):
    encoding = {"heat": PACKED | {"chunks": (2, 3, 2)}, "fish": PACKED}
    options = {"consolidated": False, "write_empty_chunks": True, "zarr_format": zarr_format}
    sea.to_zarr(store, encoding=encoding, **options)
    return store


@pytest.fixture(params=["memory", "dask", "unread", "raw", 2, 3])
def data(request, sea, path, monkeypatch):
    monkeypatch.setattr(source, "MOST_BYTES", 32 * 13)  # Blocks end in the middle of a line.
    if request.param in (2, 3):
        names = {"features": FEATURES, "target": "fish", "groups": "time", "weights": "area"}
        return dv.open_dataset(stored(sea, path, request.param), **names)
    if request.param == "dask":
        sea = sea.chunk(time=4, lon=2)
    elif request.param in ("unread", "raw"):
        options = {"mask_and_scale": request.param != "raw", "chunks": None, "consolidated": False}
        sea = xr.open_zarr(stored(sea, path), **options)
    return dv.Dataset(sea[FEATURES], sea.fish, groups="time", weights=sea.area)


def test_cells_are_rows(data, sea):
    rows, expected = source.Block.join(list(data.source.stream())), table(sea)
    assert data.feature_names == FEATURES
    assert_array_equal(rows.X, expected[FEATURES])
    assert_array_equal(rows.y, expected.fish)
    assert_array_equal(rows.groups, expected.time)
    assert_array_equal(rows.weights, expected.area)


def test_predictions_return_to_the_grid(data, sea):
    known = table(sea).dropna()
    model = LinearRegression().fit(known[FEATURES].to_numpy(), known.fish)
    expected = model.intercept_ + sum(
        c * sea[n] for c, n in zip(model.coef_, FEATURES, strict=True)
    )
    predictions = dv.predict(model, data)
    assert predictions.chunks
    xr.testing.assert_allclose(predictions, expected.transpose(*GRID))


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_study_leaves_out_masked_cells(sea, path, on_cluster, request):
    client = request.getfixturevalue("cluster") if on_cluster else None
    known = table(sea).dropna()
    plain = dv.Dataset(known[FEATURES].to_numpy(), known.fish, groups=known.time)
    expected = dv.cross_validate(LinearRegression(), plain).score
    for data in (
        dv.open_dataset(stored(sea, path), features=FEATURES, target="fish", groups="time"),
        dv.Dataset(sea[FEATURES].chunk(time=2), sea.fish, groups=sea.time),
    ):
        result = dv.cross_validate(LinearRegression(), data, client=client)
        assert_allclose(result.score, expected)
        assert result.n_unlabelled == 120 - len(known)


def test_classes_on_a_view(sea):
    kind = xr.where(sea.fish > -5, "many", "few").where(sea.fish.notnull(), "")
    data = dv.Dataset(sea[FEATURES], kind, groups="time.year")
    train, test = dv.train_test_split(data, test=1)
    model = dv.fit(LogisticRegression(), train)
    classes = dv.predict(model, test).compute()
    assert_array_equal(classes.to_numpy()[classes != ""], model.predict(test.load()[0]))
    assert len(set(sea.time.dt.year[(classes != "").any(GRID[1:])].to_numpy())) == 1
    shares = dv.predict(model, sea[FEATURES], method="predict_proba")
    assert (shares.dims, shares.label.to_numpy().tolist()) == ((*GRID, "label"), ["few", "many"])
    assert_array_equal(shares.isnull().all("label"), sea.heat.isnull())


def test_one_array_with_a_dimension_of_features(sea):
    X = sea[["heat", "salt"]].to_dataarray("band").transpose("time", "band", "lat", "lon")
    for data in (dv.Dataset(X), dv.Dataset(X.rename(band="kind"), sea.fish)):
        assert data.feature_names == ["heat", "salt"]
        assert_array_equal(data.load()[0], table(sea)[["heat", "salt"]])


def test_several_targets_and_plain_arrays(sea):
    data = dv.Dataset(sea[["heat"]], sea[["fish", "salt"]], weights=sea.heat.to_numpy())
    assert_array_equal(data.load()[1], table(sea)[["fish", "salt"]])
    assert_array_equal(data.source.columns["weights"].read(0, 120), table(sea).heat)


def test_opening_reads_no_variable(sea, watched):
    store = stored(sea, watched(MemoryStore()))
    opened = xr.open_zarr(store, chunks=None, consolidated=False)
    store.reads.clear()
    dv.open_dataset(store, features=FEATURES, target="fish")
    dv.Dataset(opened[FEATURES], opened.fish, groups="lat")
    assert {key.split("/")[0] for key in store.reads} <= set(sea.coords)


def test_a_grid_far_beyond_memory(monkeypatch):
    monkeypatch.undo()  # The bounds of small blocks would themselves take gigabytes.
    heat = xr.DataArray(da.ones((4000, 1000, 1000), chunks=(10, -1, -1)), dims=GRID)
    depth = xr.DataArray(np.arange(1e6).reshape(1000, 1000), dims=GRID[1:])
    sea = xr.Dataset({"heat": heat, "depth": depth}, {"time": np.arange(4000)})
    columns = dv.Dataset(sea, heat, groups="time").source.columns
    assert_array_equal(columns["X"].read(10**6 - 1, 10**6 + 1), [[1, 999_999], [1, 0]])
    assert_array_equal(columns["groups"].read(10**6 - 1, 10**6 + 1), [0, 1])


def test_a_lost_chunk(sea, path):
    data = dv.open_dataset(stored(sea, path), features="heat", target="fish")
    (path / "heat/c/1/0/1").unlink()
    with pytest.raises(dv.DvalidError, match=r"heat/c/1/0/1.*cannot be found"):
        data.load()


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.data())
def test_boxes_cover_a_range(shape, draws):
    cells = np.arange(np.prod(shape)).reshape(shape)
    start = draws.draw(st.integers(0, cells.size - 1))
    stop = draws.draw(st.integers(start + 1, cells.size))
    covered = [cells[box].ravel() for box in _boxes(start, stop, tuple(shape))]
    assert_array_equal(np.concatenate(covered), np.arange(start, stop))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda s: dv.Dataset(s[["heat"]], s.depth), r"lacks the features' dimensions \['time'\]"),
        (lambda s: dv.Dataset(s[FEATURES], s.fish[:, ::-1]), "y is not on the grid.*reindex_like"),
        (lambda s: dv.Dataset(s[FEATURES], groups="day"), "'day' is not a coordinate"),
        (lambda s: dv.Dataset(s[["depth"]], groups=s.time), "groups has the dimensions"),
        (lambda s: dv.Dataset(s, s.fish), "'fish' is among the features"),
        (lambda s: dv.Dataset(s[["heat", "fish"]], "fish"), "'fish' is among the features"),
        (lambda s: dv.Dataset(s, s[["fish"]]), "'fish' is among the features"),
        (lambda s: dv.Dataset(s.heat, s.fish), "exactly one that y lacks"),
        (lambda s: dv.Dataset(s.assign(extra=("z", [1]))), "'extra' has the dimensions"),
        (lambda s: dv.predict(LinearRegression().fit([[0]], [0]), s[["heat"]] * np.nan), "masked"),
    ],
)
def test_bad_variables(sea, make, message):
    with pytest.raises(dv.DvalidError, match=message):
        make(sea)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"features": []}, "one or more"),
        ({"features": ["heat", "heat"]}, "each once"),
        ({"features": ["heat", "wind"]}, "no array 'wind'"),
        ({"features": ["heat", "time"]}, "'time' is not a number"),
        ({"features": ["depth"]}, "'fish' has the dimensions"),
        ({"features": ["heat", "fish"]}, "'fish' is among the features"),
        ({"features": ["heat"], "target": "depth"}, "lacks the features' dimensions"),
    ],
)
def test_bad_names(sea, names, message):
    with pytest.raises(dv.DvalidError, match=message):
        dv.open_dataset(
            stored(sea, MemoryStore()), **{"features": FEATURES, "target": "fish"} | names
        )
