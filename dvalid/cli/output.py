"""Tables go to standard output, and everything else to standard error."""

import json
import math
from typing import Any

import click
import pandas as pd

import dvalid as dv
from dvalid.data.stores import explained, shown
from dvalid.engine.checkpoint.folder import locate
from dvalid.errors import ClusterError, InputError
from dvalid.text import printable

_REPORT, _SIGNATURE = "report.html", b'<meta name="generator" content="dvalid">'


def print_json(value: Any) -> None:
    """Print strict JSON."""
    click.echo(json.dumps(value, allow_nan=False))


def print_table(table: pd.DataFrame) -> None:
    """Print a table whole, with its index as its first columns."""
    cells = table.reset_index().map(lambda cell: printable(cell) if isinstance(cell, str) else cell)
    click.echo(cells.rename(columns=printable).to_string(index=False, float_format="{:.4g}".format))


def print_result(result: Any, as_json: bool) -> None:
    """Print a result's summary, and then the notes on it."""
    summary = dv.summary(result)
    table = _as_typed(summary if as_json else summary.rounded())
    print_json(_records(table.reset_index())) if as_json else print_table(table)
    for note in summary.attrs["notes"]:
        click.echo(note.replace("Cross-validating a dv.Search over them", "--inner-cv"), err=True)


def _as_typed(table: pd.DataFrame) -> pd.DataFrame:
    """Name the parameters of named models as `--grid` does, unless the name is taken."""
    short = {name: name.removeprefix("model__") for name in table.columns}
    return table.rename(columns={name: own for name, own in short.items() if own not in table})


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    is_held = table.notna() & ~table.isin([math.inf, -math.inf])  # JSON has neither.
    return list(table.astype(object).where(is_held, None).to_dict("records"))


def page_in(folder: str) -> str:
    """Return the place of a checkpoint's page. The user did not name it, so it may be in use."""
    files, place = locate(folder)
    page, path = (f"{own.rstrip('/')}/{_REPORT}" for own in (folder, place))
    with explained(f"{shown(page)} cannot be read", "Check the path and the right to read it."):
        if files.exists(path) and _SIGNATURE not in files.cat_file(path, start=0, end=256):
            raise InputError(
                f"{shown(page)} exists, and dvalid did not write it. Move it, or choose another "
                "place."
            )
    return page


def write_report(result: Any, page: str, data: Any = None) -> None:
    """Write a result's page, and say where it is."""
    dv.report(result, page, data=data)
    click.echo(f"The report is {printable(shown(page))}", err=True)


def print_findings(findings: pd.DataFrame, as_json: bool) -> None:
    """Print what `doctor` found, and refuse if any of it is an error."""
    if as_json:
        print_json(_records(findings))
    for row in () if as_json else findings.itertuples():
        line = f"{row.status:<8}{row.check} on {row.where}: {row.detail} {row.remedy}"
        click.echo(printable(line.rstrip()))
    if n_errors := (findings["status"] == "error").sum():
        raise ClusterError(f"{n_errors} of the checks failed. Follow the remedies above.")
