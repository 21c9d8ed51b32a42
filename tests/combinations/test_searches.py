import dvalid as dv
from tests.combinations.cases import each_case, search
from tests.combinations.checks import assert_close, assert_is_loop, attempt
from tests.combinations.plain import Loop, fit, metrics_for, outputs


@each_case(2, without="search")  # A third level would have too few groups.
def test_a_search_within_the_folds(case):
    model = search(case.model.estimator, case.model.grid)
    options = {"cv": case.cv, "metrics": metrics_for(model), "predictions": True}
    refusals = ["has no bags"] * (case.cv == "oob") + case.refusals
    result, routes = attempt(refusals, dv.cross_validate, model, case.data, **options)
    if result:
        assert routes >= {"refit" if case.is_shuffled else "search", case.model.route}
        assert_is_loop(result, Loop.of(model, case.rows, case.splitter), train_score=False)


@each_case(3)
def test_the_folds_within_a_search(case):
    model = search(case.model.estimator, case.model.grid).set_params(cv=case.cv)
    tuned, routes = attempt(case.refusals, dv.fit, model, case.data)
    if tuned is not None:
        model.set_params(cv=case.splitter)
        plain = fit(model, case.rows)
        assert case.route in routes
        assert tuned.best_params_ == plain.chosen_
        assert_close(outputs(tuned, case.rows.X), outputs(plain, case.rows.X))
