import pandas as pd
import pytest
import xarray as xr
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import dvalid as dv
from tests.routes.refit.plain import NUMBERS, X

TABLE = pd.DataFrame(X, columns=list("abcd"))
LISTS = TABLE.assign(tags=[[1, 2], [3]] * 30)
PICKING = make_pipeline(make_column_transformer(("passthrough", ["a"])), Ridge())


@pytest.mark.parametrize(
    "call",
    [
        lambda data: dv.cross_validate(Ridge(), data),
        lambda data: dv.learning_curve(KNeighborsRegressor(), data, sizes=[9]),
        lambda data: dv.sweep(dv.named_models(["ridge", "boosting"], data), data),
        lambda data: dv.oob_error(dv.ForestRegressor(2), data),
        lambda data: dv.ForestRegressor(2).fit(*data),
    ],
)
def test_a_column_of_lists_is_named(call):
    with pytest.raises(dv.DvalidError, match=r"The column 'tags' holds .* such as \[1, 2\]"):
        call((LISTS, NUMBERS))


def test_a_target_of_lists_is_named():
    with pytest.raises(dv.DvalidError, match="The target holds several values"):
        dv.cross_validate(RidgeClassifier(), (TABLE, LISTS.tags))


def test_a_model_that_picks_its_columns_may_have_any_others():
    fitted = dv.fit(PICKING, (LISTS, NUMBERS))
    assert (dv.predict(fitted, TABLE[list("cba")]) == fitted.predict(LISTS)).all()
    with pytest.raises(ValueError, match="contains NaN"):
        dv.cross_validate(PICKING, (LISTS.assign(a=None), NUMBERS))


@pytest.mark.parametrize("model", [Ridge(), dv.ForestRegressor(2)], ids=str)
@pytest.mark.parametrize(
    ("names", "words"),
    [
        ("dcba", r"in the order \['d', 'c'"),
        ("abc", r"lacks \['d'\]"),
        ("abcde", r"also has \['e'\]"),
    ],
)
def test_other_columns_than_the_fitted_ones_are_named(model, names, words):
    fitted, data = dv.fit(model, (TABLE, NUMBERS)), (TABLE.assign(e=0)[list(names)], NUMBERS)
    for call in dv.predict, dv.score:
        with pytest.raises(dv.DvalidError, match=words):
            call(fitted, data)


@pytest.mark.parametrize(
    ("features", "names"), [(xr.Dataset(TABLE), list("abcd")), (pd.DataFrame(X), [0, 1, 2, 3])]
)
def test_features_that_a_model_takes_by_position_must_keep_their_order(features, names):
    fitted = dv.fit(Ridge(), (features, NUMBERS))
    for same in features, X:
        assert dv.predict(fitted, same).to_numpy() == pytest.approx(fitted.predict(X))
    for call in dv.predict, dv.score:
        with pytest.raises(dv.DvalidError, match="has them in the order"):
            call(fitted, (features[names[::-1]], NUMBERS))
