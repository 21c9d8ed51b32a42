"""A report's plots."""

import base64
import io
import warnings
from dataclasses import dataclass
from inspect import signature
from typing import Any

import xarray as xr
from matplotlib import style
from matplotlib.figure import Figure

from dvalid.results.plots.kinds import KINDS, possible, tells_much
from dvalid.results.plots.reading import NothingToDrawError, at_full_size
from dvalid.results.plots.sheet import Sheet

# Text stays text, for the browser to draw in its own fonts. The salt makes a page repeatable.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "dvalid"}


@dataclass(frozen=True)
class Picture:
    """One plot, as SVG in base 64."""

    kind: str
    caption: str
    svg: str


def figures(result: xr.Dataset, metric: str | None, data: Any) -> list[Picture]:
    """Return every plot that says something about a result, in the same style for everyone."""
    views = dict.fromkeys(possible(result), result)
    views = views | dict.fromkeys(set(possible(last := at_full_size(result))) - set(views), last)
    pictures = []
    for kind in KINDS:
        view, is_lone_score = views.get(kind), len(views) == 1
        if view is None or (kind == "misclassified" and data is None):
            continue
        if not (tells_much(kind, view) or is_lone_score):
            continue
        try:
            svg = _svg(kind, view, {"metric": metric, "data": data})
        except NothingToDrawError:
            continue
        where = "" if view is result else " At the largest training size."
        pictures.append(Picture(kind, KINDS[kind].caption + where, base64.b64encode(svg).decode()))
    return pictures


def _svg(kind: str, result: xr.Dataset, options: dict[str, Any]) -> bytes:
    draw, file = KINDS[kind].draw, io.BytesIO()
    taken = {name: value for name, value in options.items() if name in signature(draw).parameters}
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure()
        draw(Sheet.on(figure, result, for_browser=True), result, **taken)
        figure.savefig(file, format="svg", dpi=150, metadata={"Date": None})
    return file.getvalue()
