"""The plots of scores, against scikit-learn and the book's figures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import KFold, cross_val_predict, cross_validate

import dvalid as dv
from tests.results.plots.drawn import ALPHAS, DIABETES, IRIS, draw, legend, rows, study


def pooled_mse(**params):
    made = cross_val_predict(Ridge(**params), *DIABETES, cv=KFold(3))
    return mean_squared_error(DIABETES[1], made)


def band(ax):
    corners = ax.collections[0].get_paths()[0].vertices
    heights = [corners[corners[:, 0] == x, 1] for x in np.unique(corners[:, 0])]
    return np.array([(own.min(), own.max()) for own in heights]).T


def test_folds_show_both_rates_and_the_books_pooled_ones():
    folds = dv.KFold(order="interleaved")
    plain = cross_validate(
        QuadraticDiscriminantAnalysis(), *IRIS, cv=folds, return_train_score=True
    )
    test, pooled, train, pooled_train = draw(study("jang"), metric="accuracy").lines
    assert_allclose(test.get_ydata(), plain["test_score"])
    assert_allclose(train.get_ydata(), plain["train_score"])
    assert_allclose([pooled.get_ydata()[0], pooled_train.get_ydata()[0]], [146 / 150, 587 / 600])


def test_the_inside_test_is_not_called_validation():
    result = dv.cross_validate(Ridge(), DIABETES, cv=dv.Resubstitution())
    assert legend(draw(result, "folds"))[0].startswith("Inside test")


def test_a_parameter_is_drawn_in_order_with_its_interval_and_its_best():
    result = dv.sweep(Ridge(), DIABETES, grid={"alpha": ALPHAS[::-1]}, cv=KFold(3))
    ax, expected = draw(result), [pooled_mse(alpha=alpha) for alpha in ALPHAS]
    assert_allclose(ax.lines[0].get_xydata().T, [ALPHAS, expected])
    assert_allclose(ax.lines[-1].get_xydata(), [[ALPHAS[np.argmin(expected)], min(expected)]])
    assert_allclose(band(ax), [result[n].sel(metric="mse")[::-1] for n in ("ci_low", "ci_high")])
    assert (ax.get_xscale(), ax.get_ylabel()) == ("log", "mse, with 95% interval")


@pytest.mark.parametrize(
    ("alphas", "scale"), [(range(1, 41), "linear"), ([0, 0.01, 0.1, 1, 10], "symlog")]
)
def test_the_axis_suits_the_grid(alphas, scale):
    assert draw(dv.sweep(Ridge(), DIABETES, grid={"alpha": alphas})).get_xscale() == scale


def test_other_parameters_get_lines_or_else_their_best_is_shown():
    grid = {"alpha": [0.1, 1, 2], "fit_intercept": [False, True]}
    result = dv.sweep(Ridge(), DIABETES, grid=grid, cv=KFold(3))
    ax = draw(result)
    assert legend(ax)[:2] == ["fit_intercept=False", "fit_intercept=True"]
    for line, fits in zip(ax.lines, grid["fit_intercept"], strict=False):
        expected = [pooled_mse(alpha=alpha, fit_intercept=fits) for alpha in grid["alpha"]]
        assert_allclose(line.get_ydata(), expected)
    named = draw(result, param="fit_intercept")
    assert [text.get_text() for text in named.get_xticklabels()] == ["False", "True"]
    assert_allclose(named.lines[-1].get_xydata()[0], named.lines[0].get_xydata()[1])

    many = dv.sweep(Ridge(), DIABETES, grid=grid | {"alpha": range(9, 0, -1)}, cv=KFold(3))
    ax = draw(many, param="fit_intercept")
    assert "best of the other settings" in ax.get_title()
    expected = [pooled_mse(alpha=1, fit_intercept=fits) for fits in (False, True)]
    assert_allclose(ax.lines[0].get_ydata(), expected)


def test_candidates_are_ranked_by_the_metric_with_failures_last():
    result = study("models")
    ax = draw(result, metric="accuracy")
    assert rows(ax)[2:] == ["bayes, var_smoothing=10", "bayes, var_smoothing=-1"]
    own = result.sel(metric="accuracy").isel(candidate=[0, 1, 3]).sortby("score", ascending=False)
    assert_allclose(ax.lines[0].get_xdata(), [*own.score, np.nan])
    bars = np.array([segment[:, 0] for segment in ax.collections[0].get_segments()[:3]])
    assert_allclose(bars.T, [own.ci_low, own.ci_high])
    assert [text.get_text() for text in ax.texts] == ["no score"]
    assert draw(result, top=2).get_title() == "The best 2 of 4 candidates"


def test_a_learning_curve_runs_from_the_smallest_size():
    result = study("learning")
    own, ax = result.sel(metric="r2", train_size=[20, 60, 200]), draw(result, metric="r2")
    assert_allclose(ax.lines[0].get_xydata().T, [[20, 60, 200], own.score])
    assert_allclose(ax.lines[1].get_ydata(), own.train_score)
    assert_allclose(band(ax), [own.ci_low, own.ci_high])
    named = dv.learning_curve({"a": Ridge(99), "b": Ridge(0.1)}, DIABETES, sizes=[20, 200])
    assert legend(draw(named)) == ["b", "a"]
    assert draw(named, candidate="a").get_title() == "a"
    with pytest.raises(dv.DvalidError, match=r"isel\(train_size=-1\)"):
        draw(named, "folds")


def test_the_null_counts_every_permutation_beside_the_real_score():
    result = study("null").sel(metric="r2")
    ax = draw(result)
    for bars, line, name in zip(ax.patches, ax.lines, ("score", "train_score"), strict=True):
        counts, edges, _ = bars.get_data()
        assert counts.sum() == 19
        assert_array_equal(counts, np.histogram(result[f"null_{name}"], edges)[0])
        assert line.get_xdata()[0] == result[name]
    assert ax.get_title() == "p = 0.05"


def test_the_oob_plot_has_three_modes_above_their_coverage():
    forest = RandomForestClassifier(30, oob_score=True, random_state=0).fit(*IRIS)
    ax = draw(dv.oob_error(forest, IRIS, in_bag="skip"))
    out = np.array([~np.isin(range(150), bag) for bag in forest.estimators_samples_])
    wrong = np.array([tree.predict(IRIS[0]) != IRIS[1] for tree in forest.estimators_])
    cumulative, individual, ensemble = ax.lines
    assert_array_equal(cumulative.get_xdata(), range(1, 31))
    assert_allclose(individual.get_ydata(), (wrong & out).sum(axis=1) / out.sum(axis=1))
    assert_allclose([cumulative.get_ydata()[-1], *ensemble.get_ydata()], 1 - forest.oob_score_)
    covered = [line.get_ydata() for line in ax.figure.axes[1].lines]
    assert_allclose(covered[0], out.cumsum(axis=0).astype(bool).mean(axis=1))
    assert_allclose(covered[1], out.mean(axis=1))
    assert legend(ax)[1].endswith(f"coverage {out.mean():.0%}")


def test_selected_trees_are_named_and_not_counted():
    ax = draw(study("cube").sel(tree=[7, 2, 9], mode="individual"))
    below = ax.figure.axes[1].xaxis
    assert [below.get_major_formatter()(x, 0) for x in ax.lines[0].get_xdata()] == ["7", "2", "9"]
    alone = draw(dv.oob_error(dv.ForestClassifier(12), IRIS, mode="ensemble"))
    assert (
        alone.lines[0].get_ydata() == study("cube").sel(mode="ensemble", metric="error")[0].item()
    )


def test_two_forests_share_axes_in_different_colours():
    ax = draw(study("cube").sel(mode="cumulative"))
    dv.plot(study("cube").sel(mode="cumulative", tree=slice(5)), ax=ax)
    assert len(ax.figure.axes) == len(legend(ax)) == len({line.get_color() for line in ax.lines})
    assert len(ax.lines) == 2


def test_importance_puts_the_largest_first_and_names_what_has_no_bar():
    result = study("importance").copy(deep=True)
    result["importance"][:] = [0.5, np.nan, np.inf, -0.25]
    ax = draw(result)
    assert rows(ax) == ["x2", "x0", "x3", "x1"]
    assert [bar.get_width() for bar in ax.patches] == [0, 0.5, -0.25, 0]
    assert [text.get_text().strip() for text in ax.texts] == ["the same in every tree", "undefined"]
