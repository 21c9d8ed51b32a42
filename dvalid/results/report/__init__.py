"""A result as one HTML page that needs no network."""

import os
from pathlib import PurePosixPath
from typing import Any

import jinja2
import xarray as xr

from dvalid.data.stores import explained, shown
from dvalid.engine.checkpoint.folder import locate, write_whole
from dvalid.errors import InputError
from dvalid.results.plots.reading import opened
from dvalid.results.report.figures import figures
from dvalid.results.report.tables import failures, provenance, tables
from dvalid.results.report.verdict import verdict
from dvalid.text import printable

_LONGEST_TEXT = 2000


def report(
    result: xr.Dataset | xr.DataArray,
    path: str | os.PathLike[str],
    *,
    metric: str | None = None,
    title: str | None = None,
    data: Any = None,
) -> None:
    """Write one self-contained HTML page: the verdict, then tables, plots, failures and provenance.

    The page appears whole or not at all. Its size does not grow with the result's.

    Parameters
    ----------
    result : xarray.Dataset or xarray.DataArray
        What any study returned, whole or sliced, or read back from a file.
    path : path or URL
        An earlier page there is replaced, if its name ends in .html or .htm.
    metric : str, optional
        The one that decides. By default the result's first.
    title : str, optional
        By default the kind of study and the model.
    data : Dataset, store or (X, y), optional
        What the study ran on. With held-out classes, it adds the plot of misclassified rows.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import dvalid as dv
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> result = dv.cross_validate(GaussianNB(), load_iris(return_X_y=True))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     report(result, page := pathlib.Path(folder, "iris.html"))
    ...     "Cross-validation of GaussianNB" in page.read_text("utf-8")
    True
    """
    if not isinstance(path, str | os.PathLike) or not os.fsdecode(path):
        raise InputError(f"path={path!r} is no place for a page. Pass a file's path or URL.")
    files, place = locate(path)
    name = shown(os.fsdecode(path))
    problem = f"The report {name} cannot be written", "Check the path and the right to write there."
    with explained(*problem):
        is_page = PurePosixPath(place).suffix.lower() in (".html", ".htm")
        if files.isdir(place) or (files.exists(place) and not is_page):
            raise InputError(f"{name} exists, and is no page. Pass a path that ends in .html.")
    page = _page(opened(result), metric, title, data)
    with explained(*problem):
        write_whole(files, place, [page.encode()])


def _page(result: xr.Dataset, metric: str | None, title: str | None, data: Any) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["text"] = _text
    pictures = figures(result, metric, data)  # It refuses a result that has lost too much.
    finding = verdict(result, metric)
    estimator = result.attrs.get("estimator")
    return pages.get_template("page.html").render(
        title=title or (f"{finding.study} of {estimator}" if estimator else finding.study),
        verdict=finding,
        tables=tables(result, metric),
        figures=pictures,
        failures=failures(result),
        provenance=provenance(result),
    )


def _text(value: Any) -> str:
    """Escaping leaves control characters, which are invisible or turn the text after them round."""
    text = str(value)
    lines = text[:_LONGEST_TEXT].split("\n")
    return "\n".join(map(printable, lines)) + "…" * (len(text) > _LONGEST_TEXT)
