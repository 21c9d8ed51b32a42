"""Estimators that dvalid can only refit, beside scikit-learn's own loops."""

from sklearn import model_selection
from sklearn.datasets import load_iris, make_classification
from sklearn.decomposition import KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from benchmarks.harness import against, apart, timed

# The model, its grid, the number of rows and the floor.
CASES = {
    "trees, 10,000 x 20": (DecisionTreeClassifier(), {"max_depth": [4, 8, 12, 16]}, 10_000, 0.95),
    "AdaBoost (holds the GIL), 500 x 20": (
        AdaBoostClassifier(),
        {"n_estimators": range(40, 46)},
        500,
        0.95,
    ),
    "scaler and SVC, 4,000 x 20": (
        make_pipeline(StandardScaler(), SVC()),
        {"svc__C": [0.1, 1, 10], "svc__gamma": [0.01, 0.1]},
        4_000,
        0.95,
    ),
    "shared kernel PCA, 2,000 x 20": (
        make_pipeline(StandardScaler(), KernelPCA(30, kernel="rbf"), LogisticRegression()),
        {"logisticregression__alpha": [2.0**-i for i in range(-6, 6)]},
        2_000,
        2,
    ),
}


def grid(name, is_ours):
    import dvalid as dv

    model, values, n_rows, _ = CASES[name]
    X, y = make_classification(n_rows, random_state=0)
    search = model_selection.GridSearchCV(model, values, n_jobs=-1, refit=False)
    if is_ours:
        return timed(lambda: dv.sweep(model, (X, y), grid=values, progress=False))[0]
    return timed(lambda: search.fit(X, y))[0]


def iris(is_ours):
    import dvalid as dv

    model, data = LinearDiscriminantAnalysis(), load_iris(return_X_y=True)
    if is_ours:
        return timed(lambda: dv.cross_validate(model, data, shortcuts=False, progress=False), 21)[0]
    return timed(lambda: model_selection.cross_validate(model, *data), 21)[0]


def run():
    for name, (*_, floor) in CASES.items():
        ours, theirs = apart(grid, name, True), apart(grid, name, False)
        yield against(f"grid: {name}", ours, "GridSearchCV", theirs, floor)
    yield against("iris, 5 folds", apart(iris, True), "cross_validate", apart(iris, False), 0.25)
