"""The report in a real browser."""

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

import dvalid as dv
from tests.results.plots.drawn import IRIS
from tests.results.report.browser import chromium

MARKUP = ["<b id=odd>b</b>", '"><img id=odd src=x.png>', "</title><i id=odd>$猫$ &amp;"]
DRAWN_WORDS = """[...new DOMParser().parseFromString(
    new TextDecoder().decode(Uint8Array.from(
        atob(document.querySelector('#roc img').src.split(',')[1]), c => c.charCodeAt(0))),
    'image/svg+xml').querySelectorAll('text')].map(text => text.textContent).join()"""


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


def test_the_browser_would_notice_markup_and_requests(tab, tmp_path):
    (page := tmp_path / "page.html").write_text(MARKUP[1])
    assert set(tab.open(page)) == {(tmp_path / "x.png").as_uri()}
    assert tab.run("document.querySelectorAll('#odd').length") == 1


def test_the_report_renders_offline_and_markup_stays_text(tab, tmp_path):
    models = dict(
        zip(MARKUP, [GaussianNB(), GaussianNB(priors=MARKUP[1]), GaussianNB()], strict=True)
    )
    data = IRIS[0], np.array(MARKUP)[IRIS[1]]
    result = dv.sweep(models, data, cv=3, predictions=True)
    dv.report(result, page := tmp_path / "page.html", title=MARKUP[2], data=data)

    assert tab.open(page) == []
    assert tab.run("document.querySelectorAll('#odd, script, link, a').length") == 0
    assert tab.run("document.title") == MARKUP[2]
    sections = dict(
        tab.run("[...document.querySelectorAll('section')].map(s => [s.id, s.innerText])")
    )
    assert list(sections) == ["verdict", "tables", "plots", "failures", "provenance"]
    assert MARKUP[0] in sections["verdict"]
    assert all(text in sections["tables"] for text in MARKUP)
    assert MARKUP[1] in sections["failures"]
    widths = tab.run("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 6
    assert min(widths) > 300
    drawn = tab.run(DRAWN_WORDS)
    assert all(text in drawn for text in MARKUP)
    assert tab.run("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_a_missing_browser_is_excused_only_outside_ci(ci, outcome, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CI", ci)
    with (
        pytest.raises((pytest.skip.Exception, pytest.fail.Exception)) as raised,
        chromium(tmp_path),
    ):
        pass
    assert raised.type is outcome.Exception
