"""The options that several commands share. Each is named after its keyword in Python."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import click
from click import Choice, option

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

MODELS = "ridge, pls, lasso, logistic, lda, qda, knn, forest, boosting"


def _together(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, outer: outer(inner), decorators[::-1], command)


def _columns(name: str, text: str) -> Decorator:
    return option(name, multiple=True, metavar="NAME", help=text)


table = _together(
    _columns("--target", "The column to predict; in a store, the array.  [store's default: y]"),
    _columns("--features", "Use only this column, or array. Repeat it for each."),
    _columns("--drop", "Leave this column out. Repeat it for each."),
    _columns("--groups", "Keep rows together that agree in this column, or in all so named."),
    option("--weights", metavar="NAME", help="The column of row weights."),
    option("--pos-label", metavar="LABEL", help="The positive one of two classes."),
    _columns("--categories", "Read this column as categories, whatever it holds."),
    _columns("--numbers", "Read this column as numbers, even with leading zeros."),
    option("--missing", multiple=True, metavar="WORD", help="A further word for a missing value."),
    option("--delimiter", metavar="CHARACTER", help="Between cells.  [default: from the file]"),
    option("--decimal", type=Choice([".", ","]), help="The decimal mark."),
    option("--date-order", type=Choice(["dmy", "mdy"]), help="How to read 01/02/2024."),
    option("--label-case", type=Choice(["merge", "keep"]), help="For labels that differ in case."),
    option("--header-row", type=int, metavar="ROW", help="The header's row, from 1."),
    option("--skip-rows", type=int, multiple=True, metavar="ROW", help="Such as 2, or -1 (last)."),
    option("--ragged", type=Choice(["skip"]), help="For rows with too few or too many cells."),
    option("--encoding", metavar="NAME", help="Of a text file.  [default: utf-8]"),
    option("--sheet", metavar="NAME", help="Of a workbook."),
)

data = _together(
    click.argument("data", nargs=-1, required=True),
    table,
    _columns("--missing-chunks", "An array of a store whose absent chunks are its fill value."),
)

as_json = option("--json", "as_json", is_flag=True, help="Print JSON, unrounded, for programs.")

cluster = _together(
    option("--scheduler", metavar="ADDRESS", help="Of a Dask cluster.  [default: this machine]"),
    option("--tls-ca-file", metavar="FILE", help="For tls://.  [default: Dask's settings]"),
    option("--tls-cert", metavar="FILE", help="This client's certificate."),
    option("--tls-key", metavar="FILE", help="Its key."),
)

run = _together(
    option("--metric", "metrics", multiple=True, metavar="NAME", help="The first one ranks."),
    option("--out", metavar="FOLDER", help="Keep the work, result and report here, and resume."),
    as_json,
    cluster,
    option("--memory-limit", metavar="SIZE", help="Per worker, such as 2GB."),
    option("--random-state", "--seed", type=int, default=0, metavar="N", help="[default: 0]"),
    option("--progress/--no-progress", default=None, help="[default: in a terminal]"),
)


def models(**default: Any) -> Decorator:
    """Return the options that say what is fitted."""
    return _together(
        option(
            "--model",
            multiple=True,
            metavar="NAME",
            help=f"One of {MODELS}; or module:object, for any estimator.",
            **default,
        ),
        option(
            "--grid",
            multiple=True,
            metavar="NAME=VALUES",
            help="Such as alpha=0.1,1,10 or n_components=1..20. MODEL.NAME sets one model's alone.",
        ),
        option("--task", type=Choice(["classes", "regression"]), help="[default: by the target]"),
    )


folds = _together(
    option(
        "--scale/--no-scale",
        default=None,
        help="Standardise the features.  [default: for ridge, lasso, logistic and knn]",
    ),
    option(
        "--cv",
        default="5",
        show_default=True,
        metavar="SCHEME",
        help="A number of folds, loo, holdout[:SHARE], bootstrap[:N], rolling[:N], inside or oob.",
    ),
    option(
        "--order",
        type=Choice(["random", "interleaved", "blocked", "kennard_stone"]),
        help="How rows are dealt to folds or to a holdout.  [default: random]",
    ),
    option("--repeats", type=int, metavar="N", help="Of folds or a holdout.  [default: 1]"),
    option(
        "--inner-cv",
        metavar="SCHEME",
        help="Tune each model's grid within each fold, by this scheme: double cross-validation.",
    ),
)
