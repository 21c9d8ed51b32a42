"""A plan counts every fit, and its reprs keep users' text as text."""

from dataclasses import replace
from functools import partial
from xml.etree import ElementTree

from sklearn.datasets import load_iris
from sklearn.svm import SVC

import dvalid as dv


def test_the_inside_test_of_a_bootstrap_is_counted_if_a_metric_needs_it():
    plan = partial(dv.plan, SVC(), load_iris(return_X_y=True), cv=dv.Bootstrap(3))
    assert plan(metrics="kappa").routes.tasks.to_dict() == {"refit": 3}
    assert plan(metrics="error").routes[["candidates", "tasks"]].to_numpy().tolist() == [[1, 4]]


def test_markup_and_control_characters_are_shown_and_not_obeyed():
    odd, spelled = "<b>&$x$\x1b[2J\n" + "long" * 30, "<b>&$x$\\x1b[2J\\n" + "long" * 30
    plan = dv.plan(SVC(), load_iris(return_X_y=True))
    plan = replace(plan, routes=plan.routes.assign(why=odd), refusal=odd)
    assert repr(plan).splitlines()[-2:] == [f"refit: {spelled}", f"Refused: {spelled}"]
    page = ElementTree.fromstring(plan._repr_html_())
    assert [page.findall(".//td")[-1].text, page.find("p").text] == [spelled, f"Refused: {spelled}"]
    assert "mathjax_ignore" in page.get("class")
