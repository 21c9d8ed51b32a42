"""Every study and route resumes to the clean answer, and computes only what is new."""

from dataclasses import replace
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn
import zarr
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.metrics import median_absolute_error
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

import dvalid as dv
from dvalid.data.columns import MemoryColumn
from dvalid.routes.bagging.footprint import Footprint
from dvalid.routes.bagging.members import _Member
from dvalid.routes.keeping.ledgers import KeptLedger
from tests.checkpoints import cases
from tests.checkpoints.cases import Traced, assert_same, done, entry_files, index_of, n_entries

X, y = DATA = cases.rows(60)
LABELLED = X, np.where(y > 0, "up", "down")


@pytest.fixture
def booked(monkeypatch):
    """The candidate of each fold that a route has computed."""
    add, numbers = KeptLedger.add, []

    def counted(self, outcome):
        numbers.extend([outcome.candidate] * len(outcome.folds))
        add(self, outcome)

    monkeypatch.setattr(KeptLedger, "add", counted)
    return numbers


@pytest.fixture
def trees(tmp_path, monkeypatch):
    """Returns the trees that were grown since it was last called."""
    cases.trace_trees(tmp_path, monkeypatch.setattr)
    return lambda: done(tmp_path)


def tear(checkpoint, position):
    """Flip a byte of one entry."""
    for file in entry_files(checkpoint):
        lengths, content = [length for _, length in index_of(file)], bytearray(file.read_bytes())
        if position < len(lengths):
            content[len(content) - sum(lengths[position:])] ^= 1
            file.write_bytes(content)
            return
        position -= len(lengths)


ROUTES = {
    "refit": (DecisionTreeClassifier(), LABELLED, "max_depth", [1, 3, 2]),
    "moments": (GaussianNB(), LABELLED, "var_smoothing", [1e-9, 0.1, 1.0]),
    "neighbors": (KNeighborsClassifier(), LABELLED, "n_neighbors", [1, 3, 5]),
    "logistic": (LogisticRegression(solver="newton-cholesky"), LABELLED, "tol", [1e-4, 1e-5, 1e-6]),
    "stream": (dv.Incremental(SGDRegressor()), DATA, "epochs", [1, 2, 3]),
    "bagging": (dv.ForestClassifier(3), LABELLED, "max_depth", [1, 2, 3]),
    "search": (dv.Search(Ridge(), {"alpha": [1, 9]}), DATA, "cv", [2, 3, 4]),
}


@pytest.mark.parametrize("predictions", [False, True])
@pytest.mark.parametrize("route", ROUTES)
def test_more_candidates_in_another_order(route, predictions, booked, tmp_path):
    model, data, name, values = ROUTES[route]

    def sweep(values, **options):
        booked.clear()
        cv, grid = dv.KFold(3, repeats=2), {name: values}
        return dv.sweep(
            model, data, grid=grid, cv=cv, predictions=predictions, train_score=True, **options
        )

    clean = sweep(values[::-1])
    sweep(values[:2], checkpoint=tmp_path)
    assert_same(sweep(values[::-1], checkpoint=tmp_path), clean)
    if route != "search":  # Its inner sweeps are booked too.
        is_one_search = route == "neighbors" and predictions
        assert sorted(booked) == sorted([0, 1, 2] * 6 if is_one_search else [0] * 6)
    result = sweep(values[::-1], checkpoint=tmp_path)
    assert_same(result, clean)
    assert not booked
    assert dv.open_result(tmp_path).identical(result)


@pytest.mark.parametrize("route", ROUTES)
def test_torn_predictions_are_made_again(route, tmp_path):
    model, data, *_ = ROUTES[route]
    clean = dv.cross_validate(model, data, cv=2, predictions=True)
    dv.cross_validate(model, data, cv=2, predictions=True, checkpoint=tmp_path / "first")
    for position in range(min(n_entries(tmp_path / "first"), 8)):
        checkpoint = tmp_path / str(position)
        dv.cross_validate(model, data, cv=2, predictions=True, checkpoint=checkpoint)
        tear(checkpoint, position)
        result = dv.cross_validate(model, data, cv=2, predictions=True, checkpoint=checkpoint)
        assert_same(result, clean)


@pytest.mark.parametrize(
    "cv", [dv.LeaveOneOut(), dv.Holdout(), dv.Bootstrap(4), dv.RollingOrigin(3)], ids=repr
)
@pytest.mark.parametrize("route", ["refit", "moments", "neighbors"])
def test_every_scheme_with_groups_and_weights(route, cv, booked, tmp_path):
    extra = (
        {"groups": np.arange(60) // 4} if route == "neighbors" else {"weights": 1 + X[:, 0] ** 2}
    )
    model, data = ROUTES[route][0], dv.Dataset(pd.DataFrame(X), LABELLED[1], **extra)
    metrics = ["error", "log_loss", "f1_macro"]
    clean = dv.cross_validate(model, data, cv=cv, metrics=metrics, checkpoint=tmp_path)
    booked.clear()
    assert_same(dv.cross_validate(model, data, cv=cv, metrics=metrics, checkpoint=tmp_path), clean)
    assert not booked
    tear(tmp_path, 0)
    assert_same(dv.cross_validate(model, data, cv=cv, metrics=metrics, checkpoint=tmp_path), clean)
    assert booked


def worst(quantile):
    class Errors:
        def __init__(self, values):
            self.values = values

        @classmethod
        def summarise(cls, p):
            return cls(abs(p.observed - p.outputs["predict"]).ravel().tolist())

        def merge(self, other):
            return Errors(self.values + other.values)

        def finish(self):
            return np.quantile(self.values, quantile)

    return dv.MergeableMetric(f"q{quantile}", Errors, lambda s: s.finish(), greater_is_better=False)


def test_a_users_own_states(tmp_path):
    def sweep():
        median = dv.Metric("median", median_absolute_error, greater_is_better=False)
        metrics = [worst(0.5), worst(0.9), median]
        return cases.sweep(tmp_path, DATA, 2, metrics=metrics, checkpoint=tmp_path)

    clean, work = sweep(), done(tmp_path)
    assert_same(sweep(), clean)
    assert (len(work), done(tmp_path)) == (6, [])


CHANGES = {
    "a cell": {"data": (np.where(X[7, 1] == X, 0, X), y)},
    "the target": {"data": (X, -y)},
    "the folds": {"cv": dv.KFold(3, random_state=1)},
    "listed folds": {"cv": [(np.arange(9, 60), np.arange(k, k + 3)) for k in (0, 3, 6)]},
    "the metrics": {"metrics": "mae"},
    "the seed": {"random_state": 1},
    "train_score": {"train_score": True},
    "predictions": {"predictions": True},
}


@pytest.mark.parametrize("change", [*CHANGES, "a setting", "a version"])
def test_what_changed_is_not_served(change, tmp_path, monkeypatch):
    call = {"data": DATA, "cv": dv.KFold(3), "checkpoint": tmp_path}
    dv.cross_validate(Traced(str(tmp_path)), **call)
    if change == "a version":
        monkeypatch.setattr(sklearn, "__version__", f"{sklearn.__version__}.post1")
    with sklearn.config_context(assume_finite=change == "a setting"):
        dv.cross_validate(Traced(str(tmp_path)), **call | CHANGES.get(change, {}))
    assert len(done(tmp_path)) == 6


def test_an_upgrade_that_changes_no_result_resumes(tmp_path, monkeypatch):
    call = {"data": DATA, "cv": dv.KFold(3), "checkpoint": tmp_path}
    dv.cross_validate(Traced(str(tmp_path)), **call)
    monkeypatch.setattr(dv, "__version__", f"{dv.__version__}.post1")
    dv.cross_validate(Traced(str(tmp_path)), **call)
    assert len(done(tmp_path)) == 3


@pytest.mark.parametrize(
    "table", [lambda X: X, lambda X: dd.from_pandas(X, 2)], ids=["pandas", "dask"]
)
def test_a_table_with_another_index_is_other_data(table, tmp_path):
    model = make_pipeline(FunctionTransformer(lambda X: X.assign(at=X.index)), Ridge())
    for at in (np.arange(60), np.arange(60) ** 2):
        data = table(pd.DataFrame(X, at, list("abcd"))), np.arange(60.0)
        result = dv.cross_validate(model, data, cv=2, metrics="mse", checkpoint=tmp_path)
        assert (result.score < 1e-3) == (at[-1] == 59)


@pytest.mark.parametrize("cv", [KFold(3, shuffle=True), ShuffleSplit(3)], ids=repr)
def test_a_splitter_with_no_seed_resumes(cv, tmp_path):
    model = Traced(str(tmp_path))
    first, again = (dv.cross_validate(model, DATA, cv=cv, checkpoint=tmp_path) for _ in range(2))
    assert done(tmp_path) == [0, 0, 0]
    assert again.identical(first)
    assert cv.random_state is None


@pytest.mark.parametrize("n_rows", [60, 3], ids=["whole folds", "trees"])
def test_labels_may_be_any_objects(n_rows, booked, tmp_path, monkeypatch):
    monkeypatch.setattr("dvalid.routes.bagging.route._SMALL_ROWS", n_rows)
    model, data = dv.ForestClassifier(3), (X, pd.cut(pd.Series(y), 2))
    clean = dv.cross_validate(model, data, cv=4, predictions=True)
    for _ in range(2):
        result = dv.cross_validate(model, data, cv=4, predictions=True, checkpoint=tmp_path)
        assert_same(result, clean)
    assert booked == [0] * 4


def test_a_failure_is_tried_again(tmp_path):
    (broken := tmp_path / "broken.1").touch()
    cases.sweep(tmp_path, DATA, 3, checkpoint=tmp_path)
    assert (dv.open_result(tmp_path).failure[1] == "ValueError: Not now.").all()
    broken.unlink()
    done(tmp_path)
    result = cases.sweep(tmp_path, DATA, 3, checkpoint=tmp_path)
    assert done(tmp_path) == [1, 1, 1]
    assert_same(result, cases.sweep(tmp_path, DATA, 3))


def test_a_choice_that_a_failure_forced_is_made_again(tmp_path):
    search = dv.Search(Traced(str(tmp_path)), {"number": [1, 900]}, cv=2)
    (broken := tmp_path / "broken.1").touch()
    forced = dv.cross_validate(search, DATA, cv=2, checkpoint=tmp_path)
    broken.unlink()
    free = dv.cross_validate(search, DATA, cv=2, checkpoint=tmp_path)
    assert (forced.chosen == '{"number": 900}').all()
    assert (free.chosen == '{"number": 1}').all()


@pytest.mark.parametrize("depth", [1, 2])
def test_a_permutation_that_a_failure_swayed_is_run_again(depth, tmp_path, monkeypatch):
    monkeypatch.setattr("dvalid.engine.start.CPU_COUNT", 1)
    search = dv.Search(Traced(str(tmp_path)), {"number": [1, 900]}, cv=2)
    search = dv.Search(search, {"rule": ["best"]}, cv=2) if depth == 2 else search
    study = partial(dv.y_randomization, search, DATA, n_permutations=2, cv=2)
    (broken := tmp_path / "broken.1").touch()
    forced = study(checkpoint=tmp_path)
    broken.unlink()
    assert_same(free := study(checkpoint=tmp_path), study())
    assert free.score[0] < forced.score[0]


def test_an_edited_metric_is_not_served(tmp_path):
    def study(power):
        metric = dv.Metric(
            "loss", lambda a, b: np.mean(abs(a - b) ** power), greater_is_better=False
        )
        return dv.cross_validate(Ridge(), DATA, metrics=metric, checkpoint=tmp_path).score.item()

    study(1)
    assert study(2) == pytest.approx(dv.cross_validate(Ridge(), DATA, metrics="mse").score.item())


def test_more_permutations_and_the_data_is_hashed_once(tmp_path, monkeypatch):
    def study(n, **options):
        done(tmp_path)
        return dv.y_randomization(Traced(str(tmp_path)), DATA, n_permutations=n, cv=3, **options)

    clean, digest, hashed = study(5), MemoryColumn.fingerprint, []
    study(3, checkpoint=tmp_path)
    monkeypatch.setattr(MemoryColumn, "fingerprint", lambda c: hashed.append(c) or digest(c))
    result = study(5, checkpoint=tmp_path)
    assert len(done(tmp_path)) == 2 * 3
    assert sum(column.values.ndim == 2 for column in hashed) == 1
    assert_same(result, clean)
    assert dv.open_result(tmp_path).identical(result)


def test_more_sizes_of_a_learning_curve(tmp_path):
    def curve(sizes, **options):
        done(tmp_path)
        return dv.learning_curve(Traced(str(tmp_path)), DATA, sizes=sizes, cv=3, **options)

    clean = curve([10, 20, 30])
    curve([10, 30], checkpoint=tmp_path)
    assert_same(curve([10, 20, 30], checkpoint=tmp_path), clean)
    assert len(done(tmp_path)) == 3
    assert_same(dv.open_result(tmp_path), clean)


def test_a_larger_search_fits_only_its_new_candidates(tmp_path):
    def nested(numbers, **options):
        done(tmp_path)
        search = dv.Search(Traced(str(tmp_path)), {"number": numbers}, cv=2)
        return dv.cross_validate(search, DATA, cv=3, **options)

    clean = nested([0, 50, 90])
    nested([0, 50], checkpoint=tmp_path)
    assert_same(nested([0, 50, 90], checkpoint=tmp_path), clean)
    assert done(tmp_path) == [0] * 3 + [90] * 6  # The choice is tested again on each outer fold.


FOREST_STUDIES = {
    "error": (dv.oob_error, {}, 1),
    "importance": (dv.oob_importance, {}, 1),
    "small folds": (dv.cross_validate, {"cv": 3, "predictions": True}, 3),
    "one fold": (dv.cross_validate, {"cv": dv.Holdout(), "predictions": True}, 1),
    "out of bag": (dv.cross_validate, {"cv": "oob", "train_score": True}, 1),
}


@pytest.mark.parametrize("name", FOREST_STUDIES)
def test_more_trees(name, trees, tmp_path):
    study, options, n_folds = FOREST_STUDIES[name]
    clean = study(dv.ForestClassifier(7), LABELLED, **options)
    study(dv.ForestClassifier(4), LABELLED, **options, checkpoint=tmp_path)
    trees()
    assert_same(study(dv.ForestClassifier(7), LABELLED, **options, checkpoint=tmp_path), clean)
    assert trees() == sorted([4, 5, 6] * n_folds)
    assert_same(dv.open_result(tmp_path), clean)
    study(dv.ForestClassifier(2, min_samples_leaf=2), LABELLED, **options, checkpoint=tmp_path)
    assert trees() == sorted([0, 1] * n_folds)


@pytest.mark.parametrize("name", ["error", "importance", "out of bag"])
def test_more_members_of_a_scikit_learn_forest(name, tmp_path, monkeypatch):
    (study, options, _), fitted, fits = FOREST_STUDIES[name], _Member.fitted, []
    clean = study(RandomForestRegressor(5), DATA, **options)
    study(RandomForestRegressor(3), DATA, **options, checkpoint=tmp_path)
    monkeypatch.setattr(_Member, "fitted", lambda m, rows: fits.append(m.number) or fitted(m, rows))
    assert_same(study(RandomForestRegressor(5), DATA, **options, checkpoint=tmp_path), clean)
    assert sorted(fits) == [3, 4]


@pytest.mark.parametrize("kind", [dv.ForestRegressor, RandomForestRegressor])
@pytest.mark.parametrize("study", [dv.oob_error, dv.oob_importance])
def test_fitted_forests_are_told_apart(study, kind, tmp_path):
    for seed in (0, 1, 0):
        model = kind(4, random_state=seed).fit(*DATA)
        assert_same(study(model, DATA, checkpoint=tmp_path), study(model, DATA))


def spill(monkeypatch):
    """Make forests work from disk, with trees of many pages."""
    project = Footprint.of.__func__

    def from_disk(cls, *arguments):
        sizes = {"batch_rows": 700, "node_rows": 300, "page_bytes": 9000, "claim": 10**6}
        return replace(project(cls, *arguments), scratch=1, wave=2, cast=4, **sizes)

    monkeypatch.setattr(Footprint, "of", classmethod(from_disk))


def test_trees_from_disk_and_from_memory_serve_each_other(trees, tmp_path, monkeypatch):
    def error(n_trees, **options):
        trees()
        return dv.oob_error(dv.ForestRegressor(n_trees), cases.rows(3000), **options)

    clean = error(6)
    error(2, checkpoint=tmp_path / "run")
    with monkeypatch.context() as patch:
        spill(patch)
        error(4, checkpoint=tmp_path / "run")
        assert trees() == [2, 3]
        assert n_entries(tmp_path / "run") > 4 + 2 * 2
        paged = [
            f
            for f in entry_files(tmp_path / "run")
            if any(k.count("/") > 1 for k, _ in index_of(f))
        ]
        content = bytearray(paged[0].read_bytes())
        lengths = [n for _, n in index_of(paged[0])]
        first = next(i for i, (key, _) in enumerate(index_of(paged[0])) if key.count("/") > 1)
        content[-sum(lengths[first:])] ^= 1
        paged[0].write_bytes(content)
        assert_same(error(6, checkpoint=tmp_path / "run"), clean)
        assert trees() in ([2, 4, 5], [3, 4, 5])
    assert_same(error(6, checkpoint=tmp_path / "run"), clean)
    assert trees() == []


@pytest.mark.parametrize("spills", [False, True])
def test_forests_on_a_cluster(spills, cluster, tmp_path, monkeypatch):
    data = cases.rows(3000)
    clean = dv.oob_error(dv.ForestRegressor(6), data)
    if spills:
        spill(monkeypatch)
    for n_trees in (3, 6):
        cube = dv.oob_error(dv.ForestRegressor(n_trees), data, client=cluster, checkpoint=tmp_path)
    assert_same(cube, clean)
    keys = [key for file in entry_files(tmp_path) for key, _ in index_of(file)]
    assert sum(key.count("/") == 1 for key in keys) == 6


def test_a_partial_cube_has_the_trees_that_were_scored(tmp_path, monkeypatch):
    def interrupted(folder, tree):
        if tree == 9:
            raise KeyboardInterrupt

    data = cases.rows(26_000)
    clean = cases.forest(tmp_path, data)
    cases.trace_trees(tmp_path, monkeypatch.setattr)
    monkeypatch.setattr(cases, "note", interrupted)
    with pytest.raises(KeyboardInterrupt):
        cases.forest(tmp_path, data, checkpoint=tmp_path)
    partial = dv.open_result(tmp_path)
    np.testing.assert_allclose(partial[:2, :4], clean[:2, :4])
    assert partial[:, 9:].isnull().all()


def test_a_store_that_lists_only_when_files_were_created_is_known_by_its_content(tmp_path):
    url, X = f"memory://{tmp_path.name}", np.arange(40.0)[:, None]
    group = zarr.open_group(url, mode="w")
    for name, values in {"X": X, "y": X[:, 0]}.items():
        group.create_array(name, data=values, compressors=None)
    before = dv.cross_validate(Ridge(), url, checkpoint=tmp_path)
    group["X"][:] = X % 7
    after, expected = (dv.cross_validate(Ridge(), url, checkpoint=to) for to in (tmp_path, None))
    assert after.score.equals(expected.score)
    assert not after.score.equals(before.score)
