"""The plots of held-out predictions, against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import dvalid as dv
from dvalid.results.plots import curves, reading
from dvalid.results.plots import rows as row_plots
from tests.results.plots.drawn import DIABETES, IRIS, NAMES, TWO, draw, legend, rows, study

FOLDS = KFold(3, shuffle=True, random_state=0)
WEIGHTS = np.random.default_rng(0).uniform(0.1, 3, 300)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_VALUES", 128)


def plain_folds(X, y, weights, column):
    for train, test in FOLDS.split(X):
        model = GaussianNB().fit(X[train], y[train], weights[train])
        yield y[test] == column, model.predict_proba(X[test])[:, column], weights[test]


@pytest.fixture(scope="module")
def weighted(cluster):
    data = dv.Dataset(*TWO, weights=WEIGHTS, pos_label=0)
    return dv.cross_validate(GaussianNB(), data, cv=FOLDS, predictions=True, client=cluster)


def test_roc_has_each_folds_weighted_curve_of_the_positive_class(weighted):
    ax, areas = draw(weighted, "roc"), []
    for line, (truth, scores, weights) in zip(
        ax.lines, plain_folds(*TWO, WEIGHTS, 0), strict=False
    ):
        x, y, _ = metrics.roc_curve(truth, scores, sample_weight=weights, drop_intermediate=False)
        assert_allclose(line.get_xydata().T, [x, y], atol=1e-12)
        areas.append(metrics.auc(x, y))
    assert legend(ax) == [f"Class 0 (AUC = {np.mean(areas):.3f})"]
    assert metrics.auc(*ax.lines[3].get_xydata().T) == pytest.approx(np.mean(areas), abs=1e-3)


def test_precision_and_recall_are_scikit_learns(weighted):
    ax, areas = draw(weighted, "precision_recall", label=1), []
    for line, (truth, scores, weights) in zip(
        ax.lines, plain_folds(*TWO, WEIGHTS, 1), strict=False
    ):
        y, x, _ = metrics.precision_recall_curve(truth, scores, sample_weight=weights)
        assert_allclose(line.get_xydata()[::-1].T, [x, y], atol=1e-12)
        areas.append(metrics.average_precision_score(truth, scores, sample_weight=weights))
    assert legend(ax) == [f"Class 1 (AP = {np.mean(areas):.3f})"]
    x, y = ax.lines[3].get_xydata().T
    assert np.diff(x) @ y[1:] == pytest.approx(np.mean(areas), abs=1e-3)


def test_a_thinned_curve_keeps_only_true_points_and_says_so(weighted, monkeypatch):
    monkeypatch.setattr(curves, "MOST_THRESHOLDS", 20)
    ax = draw(weighted.isel(fold=1), "roc")
    truth, scores, weights = list(plain_folds(*TWO, WEIGHTS, 0))[1]
    x, y, _ = metrics.roc_curve(truth, scores, sample_weight=weights, drop_intermediate=False)
    points = ax.lines[0].get_xydata()
    assert 10 < len(points) <= 41
    assert abs(points[:, None] - np.c_[x, y]).sum(axis=2).min(axis=1).max() < 1e-12
    assert "≈" in legend(ax)[0]


def test_a_result_that_kept_no_folds_is_pooled_and_says_so():
    result = dv.cross_validate(GaussianNB(), TWO, cv=FOLDS, predictions=True)
    ax = draw(result.drop_vars("tested_in"), "roc")
    scores = cross_val_predict(GaussianNB(), *TWO, cv=FOLDS, method="predict_proba")[:, 1]
    expected = metrics.roc_curve(TWO[1], scores, drop_intermediate=False)[:2]
    assert_allclose(ax.lines[0].get_xydata().T, expected)
    assert "pooled" in ax.get_title()


def test_each_of_the_commonest_classes_is_drawn_against_the_rest():
    X, y = IRIS[0][20:, :2], IRIS[1][20:]
    result = dv.cross_validate(GaussianNB(), (X, NAMES[y]), cv=FOLDS, predictions=True)
    areas = [
        np.mean([metrics.roc_auc_score(*fold[:2]) for fold in plain_folds(X, y, np.ones(130), k)])
        for k in (1, 2)
    ]
    expected = [f"{name} (AUC = {area:.3f})" for name, area in zip(NAMES[1:], areas, strict=True)]
    assert legend(draw(result, "roc", top=2)) == expected


def test_the_confusion_matrix_has_actual_classes_down_the_side():
    y = NAMES[IRIS[1]]
    counts = metrics.confusion_matrix(
        y, cross_val_predict(GaussianNB(), IRIS[0][:, :2], y, cv=FOLDS)
    )
    ax = draw(dv.cross_validate(GaussianNB(), (IRIS[0][:, :2], y), cv=FOLDS), "confusion")
    assert_allclose(ax.images[0].get_array(), counts / 50)
    assert {t.get_position()[::-1]: int(t.get_text()) for t in ax.texts} == dict(
        np.ndenumerate(counts)
    )
    assert rows(ax) == NAMES.tolist()


def test_many_classes_are_cut_to_the_most_confused():
    X, y = np.arange(400.0)[:, None] // 10, np.arange(400) // 10
    model = KNeighborsClassifier(1).fit(X, y)
    X[:6], X[70:75], X[200] = 7, 30, 7
    ax = draw(dv.score(model, (X, y)), top=2)
    assert rows(ax) == ["0", "7", "(all others)"]
    drawn = {text.get_position()[::-1]: int(text.get_text()) for text in ax.texts}
    assert list(drawn.values()) == [4, 6, 0, 0, 5, 5, 0, 1]


def test_predictions_are_the_best_candidates_unless_another_is_named():
    result = dv.sweep(Ridge(), DIABETES, grid={"alpha": [9, 0.1]}, cv=FOLDS, predictions=True)
    for options, alpha in (({}, 0.1), ({"candidate": 0}, 9)):
        made = cross_val_predict(Ridge(alpha), *DIABETES, cv=FOLDS)
        ax = draw(result, "predictions", **options)
        assert_allclose(ax.collections[0].get_offsets(), np.c_[DIABETES[1], made])
        assert ax.get_title().endswith(f"alpha={alpha}")


def test_many_predictions_become_a_density_of_the_tested_rows(monkeypatch):
    monkeypatch.setattr(row_plots, "MOST_POINTS", 50)
    X, Y = DIABETES[0][:, 2:], DIABETES[0][:, :2]
    result = dv.cross_validate(
        Ridge(), (X, Y), cv=dv.Holdout(100, order="blocked"), predictions=True
    )
    (image,) = draw(result, "predictions", target=1).images
    made = Ridge().fit(X[:-100], Y[:-100]).predict(X[-100:])
    limits = np.reshape(image.get_extent(), (2, 2))
    expected = np.histogram2d(made[:, 1], Y[-100:, 1], image.get_array().shape, limits)[0]
    assert_array_equal(image.get_array().filled(0), expected)
    assert expected.sum() == 100


@pytest.mark.parametrize("form", ["array", "table", "sparse", "store"])
def test_the_books_missed_rows_are_crossed_out(form, tmp_path):
    X, y = IRIS
    table = pd.DataFrame(X, columns=list("abcd")).assign(text="t")
    data, features = {
        "array": lambda: (IRIS, (2, 3)),
        "table": lambda: ((table, y), ["c", "d"]),
        "sparse": lambda: ((sparse.csr_array(X), y), ("x2", 3)),
        "store": lambda: (dv.Dataset(X, y).to_zarr(tmp_path / "s", chunk_rows=40), (2, 3)),
    }[form]()
    *classes, crosses = draw(
        study("jang"), "misclassified", data=data, features=features
    ).collections
    assert_array_equal(crosses.get_offsets(), X[[68, 70, 72, 83], 2:])
    assert_array_equal(np.vstack([dots.get_offsets() for dots in classes]), X[:, 2:])


def test_a_sample_keeps_rows_aligned_where_some_have_no_target(monkeypatch):
    monkeypatch.setattr(row_plots, "MOST_MARKED", 100)
    X, y = TWO[0][:, :1], np.where(np.arange(300) % 7, TWO[1], np.nan)
    result = dv.cross_validate(GaussianNB(), (X, y), cv=dv.Holdout(0.5), predictions=True)
    ax = draw(result, "misclassified", data=(X, y))
    *classes, crosses = (np.asarray(dots.get_offsets()).T for dots in ax.collections)
    for label, (numbers, values) in enumerate(classes):
        assert_array_equal(values, X[numbers.astype(int), 0])
        assert (y[numbers.astype(int)] == label).all()
    own = result.isel(repeat=0).sel(row=np.hstack(classes)[0].astype(int))
    assert own.tested.all()
    assert set(crosses[0]) == set(own.row[own.prediction != own.observed].to_numpy())
    assert "sample" in ax.get_title()


@pytest.mark.parametrize("data", [(IRIS[0][:99], IRIS[1][:99]), (IRIS[0], IRIS[1][::-1])])
def test_other_data_than_the_studys_is_refused(data):
    with pytest.raises(dv.DvalidError, match="not the result's"):
        draw(study("jang"), "misclassified", data=data)
