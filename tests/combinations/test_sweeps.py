from contextlib import suppress

import dvalid as dv
from dvalid.routes.choice import routes
from tests.combinations.cases import MODELS, SPLITTERS, each_case
from tests.combinations.checks import assert_is_loop, attempt
from tests.combinations.plain import Loop, metrics_for

KEPT = {"train_score": True, "predictions": True}


def test_no_route_or_splitter_is_left_out():
    families = {model.family for model in MODELS.values()}
    assert sorted(route.NAME for route in routes()) == sorted(name for name, _ in families)
    public = (getattr(dv, name) for name in dv.__all__)
    assert {own for own in public if hasattr(own, "split")} <= set(map(type, SPLITTERS.values()))


@each_case(0)
def test_cross_validate(case):
    model = case.estimator
    # With no training score, leave-one-out takes its formulas.
    options = {"cv": case.cv, "metrics": metrics_for(model), "predictions": True}
    if result := attempt(case.refusals, dv.cross_validate, model, case.data, **options)[0]:
        assert result.route == case.route
        assert_is_loop(result, Loop.of(model, case.rows, case.splitter), train_score=False)


@each_case(1)
def test_sweep_and_its_plan(case):
    model = case.model.estimator
    options = {"grid": case.model.grid, "cv": case.cv, "metrics": metrics_for(model), **KEPT}
    if result := attempt(case.refusals, dv.sweep, model, case.data, **options)[0]:
        plan = dv.plan(model, case.data, **options)
        assert plan.fits
        assert {*plan.routes.index} == {*result.route.to_numpy()} == {case.route}
        for number, own in enumerate(case.candidates):
            assert_is_loop(result.isel(candidate=number), Loop.of(own, case.rows, case.splitter))
    else:
        with suppress(dv.DvalidError):  # A plan raises some refusals, and reports the others.
            assert not dv.plan(model, case.data, **options).fits
