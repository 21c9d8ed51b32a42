import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics, model_selection
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC, LinearSVC

import dvalid as dv
from dvalid.data import source
from dvalid.results import held_out
from tests.routes.refit.plain import CLASSES, GROUPS, NUMBERS, X, loop

TEXT = np.array(["low", "mid", "high"])[CLASSES]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 23 * 32)


@pytest.fixture(scope="module")
def iris(tmp_path_factory):
    path = tmp_path_factory.mktemp("iris") / "iris.zarr"
    dv.Dataset(*load_iris(return_X_y=True)).to_zarr(path, chunk_rows=80)
    return path


@pytest.mark.parametrize(
    ("model", "cv", "training", "right", "missed"),
    [
        (QuadraticDiscriminantAnalysis(), 5, 587 / 600, 146, [68, 70, 72, 83]),
        (QuadraticDiscriminantAnalysis(), 10, 1324 / 1350, 147, [68, 70, 83]),
        (QuadraticDiscriminantAnalysis(), None, None, 146, None),
        (KNeighborsClassifier(1), None, 1.0, 144, None),
    ],
)
def test_jangs_iris_figures(iris, model, cv, training, right, missed):
    cv = dv.KFold(cv, order="interleaved") if cv else dv.LeaveOneOut()
    result = dv.cross_validate(
        model, iris, cv=cv, metrics="accuracy", train_score=bool(training), predictions=True
    )
    wrong = result.row[result.prediction.squeeze() != result.observed].values.tolist()
    assert result.score.item() == pytest.approx(right / 150)
    assert np.trace(result.confusion) == right == 150 - len(wrong)
    assert missed is None or wrong == missed
    assert training is None or result.train_score.item() == pytest.approx(training)


def test_a_grid_with_repeats_is_pooled_repeat_by_repeat():
    grid, cv = {"fit_intercept": [True, False], "alpha": [0.1, 30]}, dv.KFold(3, repeats=2)
    result = dv.sweep(Ridge(), (X, NUMBERS), grid=grid, cv=cv, train_score=True, predictions=True)
    settings, folds = list(model_selection.ParameterGrid(grid)), list(cv.split(X, NUMBERS))
    assert {name: variable.dims for name, variable in result.items()} == {
        "score": ("candidate", "metric"),
        "ci_low": ("candidate", "metric"),
        "ci_high": ("candidate", "metric"),
        "train_score": ("candidate", "metric"),
        "fold_score": ("candidate", "fold", "metric"),
        "fold_train_score": ("candidate", "fold", "metric"),
        "n_train": ("fold",),
        "n_test": ("fold",),
        "fit_time": ("candidate", "fold"),
        "failure": ("candidate", "fold"),
        "observed": ("row",),
        "tested": ("repeat", "row"),
        "prediction": ("candidate", "repeat", "row"),
    }
    assert list(map(json.loads, result.params.values)) == settings
    assert result.param_alpha.values.tolist() == [0.1, 0.1, 30, 30]
    assert result.param_fit_intercept.values.tolist() == ["True", "False"] * 2
    assert result.fold_repeat.values.tolist() == [0, 0, 0, 1, 1, 1]
    assert result.metric.values.tolist() == ["mse", "rmse", "mae", "r2"]
    assert result.greater_is_better.values.tolist() == [False, False, False, True]
    for number, params in enumerate(settings):
        own, model = result.isel(candidate=number).sel(metric="r2"), Ridge(**params)
        made = [loop(model, X, NUMBERS, folds[start : start + 3]) for start in (0, 3)]
        plain = model_selection.cross_validate(model, X, NUMBERS, cv=folds, return_train_score=True)
        assert_allclose(own.prediction, made)
        assert_allclose(own.score, np.mean([metrics.r2_score(NUMBERS, p) for p in made]))
        assert_allclose(own.fold_score, plain["test_score"])
        assert_allclose(own.fold_train_score, plain["train_score"])


def test_named_models_have_their_own_grids_and_outputs():
    models = {"svm": LinearSVC(), "knn": KNeighborsClassifier()}
    grid = {"knn": ({"n_neighbors": k} for k in (1, 7))}
    result = dv.sweep(models, (X, TEXT), grid=grid, cv=3, predictions=True)
    folds = list(dv.KFold(3).split(X, TEXT))
    assert result.model.values.tolist() == ["svm", "knn", "knn"]
    assert_array_equal(result.param_n_neighbors, [np.nan, 1, 7])
    assert result.label.values.tolist() == result.actual.values.tolist() == ["high", "low", "mid"]
    assert result.probability[0].isnull().all()
    model = KNeighborsClassifier(7)
    assert_allclose(result.probability[2, 0], loop(model, X, TEXT, folds, "predict_proba"))
    assert_array_equal(result.prediction[2, 0], made := loop(model, X, TEXT, folds))
    assert_array_equal(result.confusion[2], metrics.confusion_matrix(TEXT, made))


@pytest.mark.parametrize(
    ("cv", "groups", "n_folds"),
    [
        (dv.LeaveOneOut(), None, None),
        (model_selection.LeaveOneOut(), None, None),
        (dv.LeaveOneOut(), GROUPS, 12),
        (dv.Holdout(), None, 1),
        (dv.Holdout(order="blocked", test=50), None, 1),
        (dv.Resubstitution(), None, 1),
        (dv.KFold(3), GROUPS, 3),
        (model_selection.GroupKFold(4), GROUPS, 4),
        (model_selection.TimeSeriesSplit(3), None, 3),
        ([([9, 3, 3, 40, 59, 1], [50, 2])], None, 1),
    ],
    ids=repr,
)
def test_every_scheme_gives_the_plain_loop(cv, groups, n_folds):
    data = dv.Dataset(X, NUMBERS, groups=groups)
    result = dv.cross_validate(Ridge(), data, cv=cv, metrics="rmse", predictions=True)
    folds = cv if isinstance(cv, list) else list(cv.split(X, NUMBERS, groups))
    tested, made = np.sort(np.concatenate([f[1] for f in folds])), loop(Ridge(), X, NUMBERS, folds)
    assert "candidate" not in result.coords
    assert result.sizes.get("fold") == n_folds
    assert ("fold_score" in result) == bool(n_folds)
    assert_array_equal(result.n_train, [len(train) for train, _ in folds[: n_folds or 1]])
    assert_array_equal(np.flatnonzero(result.tested), tested)
    assert_allclose(result.prediction[0].dropna("row"), made)
    assert_allclose(result.score, metrics.root_mean_squared_error(NUMBERS[tested], made))


TABLE = pd.DataFrame({"size": X[:, 0], "kind": pd.Categorical(TEXT)}, index=np.arange(60)[::-1])
ON_TABLE = make_column_transformer(
    (OneHotEncoder(), lambda table: list(table.select_dtypes("category"))),
    ("passthrough", ["size"]),
)
WORDS = np.array([f"{word} w{i % 7}" for i, word in enumerate(TEXT)], object)


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(
    ("model", "features", "y"),
    [
        (Ridge(), X, np.c_[NUMBERS, X[:, 3]]),
        (Ridge(), X.astype(np.float32), CLASSES),
        (make_pipeline(ON_TABLE, Ridge()), TABLE, NUMBERS),
        (LogisticRegression(), sparse.csr_array(X * (X > 0)), TEXT),
        (make_pipeline(CountVectorizer(), MultinomialNB()), WORDS, CLASSES > 0),
    ],
    ids=["targets", "integers", "table", "sparse", "documents"],
)
def test_estimators_see_the_users_own_kind_of_data(tmp_path, model, features, y, stored):
    data, cv = dv.Dataset(features, y), dv.KFold(3, stratify=False)
    data = data.to_zarr(tmp_path / "data", chunk_rows=32) if stored else data
    result = dv.cross_validate(model, data, cv=cv, predictions=True, shortcuts=False)
    assert_array_equal(result.observed, y)
    assert_array_equal(result.prediction[0], loop(model, features, y, cv.split(features)))


@pytest.mark.parametrize(("y", "gap"), [(NUMBERS, np.nan), (TEXT, None), (CLASSES, None)])
def test_rows_without_a_target_are_left_out_and_counted(y, gap):
    kept = np.flatnonzero((np.arange(60) >= 25) & (np.arange(60) != 50))
    partial = np.full(60, gap)
    partial[kept] = y[kept]
    model = GaussianNB() if gap is None else Ridge()
    result = dv.cross_validate(model, (X, partial), cv=3, predictions=True, shortcuts=False)
    folds = dv.KFold(3).split(X[kept], y[kept])
    assert (result.attrs["n_rows"], result.attrs["n_unlabelled"]) == (34, 26)
    assert_array_equal(result.row, kept)
    assert_array_equal(result.prediction[0], loop(model, X[kept], y[kept], folds))


@pytest.mark.parametrize("y", [TEXT, CLASSES])
def test_large_predictions_are_kept_on_disk(monkeypatch, y):
    def study():
        result = dv.cross_validate(GaussianNB(), (X, y), cv=dv.Holdout(repeats=2), predictions=True)
        return result.drop_vars("fit_time")

    def on_disk(values):
        return isinstance(values, np.memmap) or (values is not None and on_disk(values.base))

    small = study()
    monkeypatch.setattr(held_out, "IN_MEMORY_BYTES", 0)
    large = study()
    assert large.identical(small)
    assert all(on_disk(large[name].data) for name in ("prediction", "probability", "tested"))
    assert not on_disk(small.probability.data)


def test_ranking_metrics_are_averaged_over_folds_and_scorers_keep_their_sign():
    y, model, cv = CLASSES > 0, LogisticRegression(), dv.KFold(3)
    result = dv.cross_validate(model, (X, y), cv=cv, metrics=["roc_auc", "neg_log_loss"])
    areas = model_selection.cross_val_score(model, X, y, cv=cv, scoring="roc_auc")
    loss = metrics.log_loss(y, loop(model, X, y, cv.split(X, y), "predict_proba"))
    assert_allclose(result.score, [areas.mean(), -loss])


def test_the_fingerprints_follow_the_data_and_the_split():
    def prints(y, **options):
        attrs = dv.cross_validate(Ridge(), (X, y), cv=2, **options).attrs
        return np.array([attrs["data_fingerprint"], attrs["split_fingerprint"]])

    assert (prints(NUMBERS) == prints(NUMBERS.copy())).all()
    assert (prints(NUMBERS) == prints(NUMBERS + 1)).tolist() == [False, True]
    assert (prints(NUMBERS) == prints(NUMBERS, random_state=1)).tolist() == [True, False]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": (X, CLASSES[1:])}, "X has 60, y has 59"),
        ({"data": "no/such.zarr"}, "No zarr group.*such.zarr"),
        ({"data": X}, "Pass a Dataset"),
        ({"data": (X, NUMBERS)}, "continuous.*Use a regressor"),
        ({"data": dv.Dataset(X, CLASSES, groups=GROUPS), "cv": 13}, "from 12 groups"),
        ({"data": dv.Dataset(X, CLASSES, groups=GROUPS), "cv": [([0], range(60))]}, "the group"),
        ({"data": dv.Dataset(X, CLASSES, weights=-np.ones(60))}, "not negative"),
        ({"data": dv.Dataset(X, CLASSES, weights=np.ones(60))}, "takes no sample_weight"),
        ({"cv": 61}, "61 folds.*at most 60"),
        ({"cv": 1}, "cv=1"),
        ({"cv": "five"}, "cv='five'"),
        ({"cv": dv.KFold}, "cv="),
        ({"cv": dv.LeaveOneOut(), "metrics": "roc_auc"}, "KFold"),
        ({"metrics": "acuracy"}, "Did you mean 'accuracy'"),
        ({"metrics": "mse"}, "is for regression"),
        ({"metrics": metrics.accuracy_score}, "greater is better"),
        ({"model": LinearSVC(), "metrics": "log_loss"}, "needs predict_proba"),
        ({"model": Ridge(), "data": (X, TEXT)}, "Use a classifier"),
        ({"model": Ridge}, r"instance, such as Ridge\(\)"),
        ({"model": "ridge"}, "is a str"),
        ({"model": [Ridge()]}, "is a list"),
        ({"model": KMeans()}, "neither"),
        ({"model": SVC(kernel="precomputed")}, "precomputed"),
        ({"model": {}}, "empty"),
        ({"model": {"a": Ridge(), "b": SVC()}}, "mix"),
        ({"model": {"a": SVC()}, "grid": {"C": [1]}}, "under the names"),
        ({"grid": {"tols": [1]}}, "tols"),
        ({"grid": {"tol": 1}}, "dict of lists"),
        ({"grid": []}, "no parameters"),
        ({"random_state": None}, "random_state=None"),
        ({"client": "tcp://127.0.0.1:1"}, "distributed.Client"),
        ({"progress": "yes"}, "progress="),
        ({"predictions": "yes"}, "predictions="),
    ],
)
def test_bad_input_is_refused_before_any_fit(monkeypatch, change, message):
    monkeypatch.setattr("dvalid.routes.refit.fitting.Fitter.fit", lambda *_: pytest.fail("fitted"))
    with pytest.raises(dv.DvalidError, match=message):
        dv.sweep(**{"model": LinearDiscriminantAnalysis(), "data": (X, CLASSES)} | change)


def test_an_unknown_option_is_refused_by_name():
    with pytest.raises(TypeError, match=r"n_jobs= is not an argument.* memory_limit") as raised:
        dv.sweep(Ridge(), ([[0], [1]], [0, 1]), n_jobs=2)
    assert isinstance(raised.value, dv.DvalidError)
