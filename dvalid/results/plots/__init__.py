"""Results as figures."""

from inspect import signature
from typing import Any

import xarray as xr
from matplotlib.axes import Axes

from dvalid.errors import InputError, one_of, whole_number
from dvalid.results.plots.kinds import KINDS, possible
from dvalid.results.plots.reading import opened
from dvalid.results.plots.sheet import Sheet


def plot(
    result: xr.Dataset | xr.DataArray,
    kind: str | None = None,
    *,
    ax: Axes | None = None,
    metric: str | None = None,
    candidate: int | str | None = None,
    param: str | None = None,
    label: Any = None,
    target: int | None = None,
    data: Any = None,
    features: Any = None,
    top: int | None = None,
) -> Axes:
    """Draw a result, and return the Matplotlib axes.

    Predictions are read a block at a time, so they may be on disk and of any size.

    Parameters
    ----------
    result : xarray.Dataset or xarray.DataArray
        What any study returned, whole or sliced, or read back from a file.
    kind : str, optional
        "oob", "folds", "parameter", "candidates", "confusion", "predictions", "roc",
        "precision_recall", "misclassified", "null", "importance" or "learning_curve"; see
        docs/plots.md. By default, the one that suits the result.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.
    metric : str, optional
        The metric that is drawn, and that decides which candidate is best. By default the first.
    candidate : int or str, optional
        Where one candidate is drawn: its number, or a model's name. By default the best.
    param : str, optional
        For "parameter": which one. By default the numeric one with the most values.
    label : optional
        For "roc" and "precision_recall": the one class to draw against the rest.
    target : int, optional
        For "predictions" of several targets: the position of one. By default the first.
    data : Dataset, store or (X, y)
        For "misclassified": what the study ran on.
    features : pair of names or positions, optional
        For "misclassified": the two axes. By default the first two numeric features.
    top : int, optional
        How many candidates, features or classes to show.

    Examples
    --------
    >>> import dvalid as dv
    >>> from matplotlib.figure import Figure
    >>> from sklearn.datasets import load_iris
    >>> cube = dv.oob_error(dv.ForestClassifier(30), load_iris(return_X_y=True))
    >>> plot(cube, metric="kappa", ax=Figure().add_subplot()).get_ylabel()
    'Out-of-bag kappa'
    """
    one_of("kind", kind, None, *KINDS)
    if ax is not None and not isinstance(ax, Axes):
        raise InputError(f"ax is a {type(ax).__name__}. Pass one Matplotlib Axes, or leave it out.")
    result = opened(result)
    kind = kind or possible(result)[0]
    if need := KINDS[kind].unmet(result):
        raise InputError(
            f"kind={kind!r} needs {need.what}. {need.remedy} "
            f"This result can give {', '.join(map(repr, possible(result)))}."
        )
    options = _options(
        kind,
        metric=metric,
        candidate=candidate,
        param=param,
        label=label,
        target=target,
        data=data,
        features=features,
        top=top if top is None else whole_number("top", top, least=1),
    )
    if ax is not None:
        KINDS[kind].draw(Sheet(ax, result), result, **options)
        return ax
    return _on_new_figure(kind, result, options)


def _options(kind: str, **options: Any) -> dict[str, Any]:
    """Return the options that were given, refusing one that would have no effect."""
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        takers = [k for k, other in KINDS.items() if name in signature(other.draw).parameters]
        if kind not in takers:
            raise InputError(
                f"{name}= means nothing to kind={kind!r}. Leave it out, or pass one of the kinds "
                f"that take it: {', '.join(map(repr, takers))}."
            )
    return given


def _on_new_figure(kind: str, result: xr.Dataset, options: dict[str, Any]) -> Axes:
    # pyplot picks a backend, which neither a report nor a caller's own axes need.
    from matplotlib import pyplot

    figure = pyplot.figure()
    sheet = Sheet.on(figure, result)
    try:
        KINDS[kind].draw(sheet, result, **options)
    except BaseException:
        pyplot.close(figure)
        raise
    return sheet.ax
