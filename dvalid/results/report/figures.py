"""A report's plots."""

import base64
import io
import warnings
from contextlib import suppress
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
    inches: float  # Its width. Drawn to one scale, all plots have text of one size.


def figures(result: xr.Dataset, metric: str | None, data: Any) -> list[Picture]:
    """Return every plot that says something about a result, in the same style for everyone."""
    last = at_full_size(result)
    views = dict.fromkeys(possible(last), last) | dict.fromkeys(possible(result), result)
    if data is None:
        views.pop("misclassified", None)
    kinds = [kind for kind in KINDS if kind in views and tells_much(kind, views[kind])]
    pictures = []
    for kind in kinds or possible(result)[:1]:
        where = "" if views[kind] is result else " At the largest training size."
        with suppress(NothingToDrawError):
            svg, inches = _drawn(kind, views[kind], {"metric": metric, "data": data})
            pictures.append(Picture(kind, KINDS[kind].caption + where, svg, inches))
    return pictures


def _drawn(kind: str, result: xr.Dataset, options: dict[str, Any]) -> tuple[str, float]:
    draw, file = KINDS[kind].draw, io.BytesIO()
    taken = {name: value for name, value in options.items() if name in signature(draw).parameters}
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure()
        draw(Sheet.on(figure, result, for_browser=True), result, **taken)
        figure.savefig(file, format="svg", dpi=150, metadata={"Date": None})
    return base64.b64encode(file.getvalue()).decode(), figure.get_figwidth()
