"""The `ingest` function."""

import tempfile
from pathlib import Path
from typing import Any

import dask.config

from dvalid.data.dataset import Dataset, open_dataset
from dvalid.data.ingest import totals
from dvalid.data.ingest.files import File, find_files
from dvalid.data.ingest.header import folded, tidy
from dvalid.data.ingest.identifiers import reason_to_leave_out
from dvalid.data.ingest.kinds import Kind, family, judge
from dvalid.data.ingest.options import Options
from dvalid.data.ingest.placing import check_place, staged
from dvalid.data.ingest.report import ColumnReport, Report
from dvalid.data.ingest.survey import Survey
from dvalid.data.ingest.values import Values
from dvalid.data.stores import as_store, explained
from dvalid.data.writer import write
from dvalid.errors import InputError, one_of


class Ingested(Dataset):
    """A dataset on a new store, with the `report` of how it was read."""

    report: Report

    def __repr__(self) -> str:
        return super().__repr__() + (f"\n{self.report}" if hasattr(self, "report") else "")


def ingest(
    source: Any,
    store: Any,
    *,
    target: Any,
    features: Any = None,
    drop: Any = None,
    groups: Any = None,
    weights: Any = None,
    pos_label: Any = None,
    categories: Any = None,
    numbers: Any = None,
    missing: Any = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    label_case: str | None = None,
    header_row: int | None = None,
    skip_rows: Any = None,
    ragged: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
) -> Ingested:
    """Stream CSV, TSV, Parquet or xlsx into a zarr store, and open it.

    Text becomes categories, dates stay dates, and missing values stay missing. What is ambiguous
    is refused, with its row, its column and the option that settles it. The store appears whole
    or not at all. Memory follows the categories and groups, not the rows; the temporary folder
    needs about 8 bytes for each cell.

    Parameters
    ----------
    source : path, URL, glob, or a list of those
        Text may be compressed. Later files are matched to the first by their column names.
    store : path, URL or zarr store
    target : name, list of names or None
        Several for a regression; None for rows that are only to be predicted.
    features : list of names, optional
        By default all other columns, apart from identifiers and empty ones.
    drop : list of names, optional
        Columns to leave out.
    groups : name or list of names, optional
        Rows that agree in all of these stay together in every split.
    weights : name, optional
    pos_label : optional
        The positive one of two classes, as a value or as it is written.
    categories, numbers : list of names, optional
        Columns to read as text, or as numbers, whatever they look like.
    missing : list of words or numbers, optional
        What else means no value, besides an empty cell, NA, N/A, NaN, null and the like.
    delimiter : str, optional
        By default whichever of comma, semicolon, tab and bar the file uses.
    decimal : "." or ",", optional
    date_order : "dmy" or "mdy", optional
    label_case : "merge" or "keep", optional
        What to do with labels that differ only in case.
    header_row : int, optional
        The row of the names. Rows are numbered from 1, as in a spreadsheet.
    skip_rows : list of int, optional
        Rows to leave out of each file, such as units. -1 is the last.
    ragged : "skip", optional
        Leave out the rows that have too few or too many cells.
    encoding : str
    sheet : str, optional
        By default the one sheet that has the table.
    overwrite : bool
        Replace an existing store, once the new one is whole. Nothing but a store is replaced.
    storage_options : dict, optional
        For the fsspec driver of the source's and the store's URLs.

    Returns
    -------
    Dataset
        Its `report` says what was read and what was left out.

    Examples
    --------
    >>> import fsspec
    >>> _ = fsspec.filesystem("memory").pipe("fruit.csv", b"id;size;ripe\\n1;2,5;yes\\n2;1,75;no")
    >>> data = ingest("memory://fruit.csv", "memory://fruit.zarr", target="ripe")
    >>> data.load()[0]
       size
    0  2.50
    1  1.75
    >>> data.report.left_out
    {'id': 'an identifier: it counts the rows'}
    """
    options = Options.of(
        target=target,
        features=features,
        drop=drop,
        groups=groups,
        weights=weights,
        categories=categories,
        numbers=numbers,
        missing=missing,
        delimiter=delimiter,
        decimal=decimal,
        date_order=date_order,
        label_case=label_case,
        header_row=header_row,
        skip_rows=skip_rows,
        ragged=ragged,
        encoding=encoding,
        sheet=sheet,
    )
    one_of("overwrite", overwrite, False, True)
    files = find_files(source, storage_options)
    place = as_store(store, storage_options, writing=True)
    check_place(place, overwrite)
    with _scratch() as folder:
        values, report = _read(files, options, Path(folder))
        label = _positive(pos_label, values)
        names = [column.name for column in report.columns if column.role == "feature"]
        with staged(place, overwrite, Path(folder)) as stage:
            write(values.source(), stage, None, names, label)
    data = Ingested.__new__(Ingested)
    vars(data).update(vars(open_dataset(place, target="y" if options.target else None)))
    data.report = report
    return data


def _scratch() -> tempfile.TemporaryDirectory[str]:
    parent = dask.config.get("temporary-directory", None)
    with explained("No scratch folder can be made", "Set Dask's temporary-directory."):
        Path(parent or tempfile.gettempdir()).mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix="dvalid-ingest-", dir=parent)


def _read(files: list[File], options: Options, folder: Path) -> tuple[Values, Report]:
    survey = Survey(files, options, folder, set())
    # Where only some batches of a text column looked like numbers, their spelling was lost.
    mixed = {i for i in survey.words if survey.numbers.count[i] and family(survey, i) != "number"}
    if mixed:
        del survey
        survey = Survey(files, options, folder, mixed)
    _check_subtotals(survey)
    roles, n_rows = survey.roles, survey.n_rows
    left_out = roles.left_out | {
        i: reason
        for i in roles.features
        if i not in roles.insisted and (reason := reason_to_leave_out(survey, i, n_rows))
    }
    features = [i for i in roles.features if i not in left_out]
    reasons = {roles.names[i]: left_out[i] for i in sorted(left_out)} | survey.strays
    partitions = (name for file in files for name in file.partitions if name not in roles.names)
    reasons |= dict.fromkeys(partitions, "it is only in the folders' names")
    kinds = {i: judge(survey, i, n_rows) for i in roles.used if i not in left_out}
    if not features:
        raise InputError(
            f"No column is left to be a feature{f' (left out: {reasons})' * bool(reasons)}. Name "
            "the features with features=, or pass delimiter= if the columns were not told apart."
        )
    values = Values(survey, kinds, features)
    _check_target(values)
    return values, _report(values, reasons)


def _check_subtotals(survey: Survey) -> None:
    for i, tally in survey.words.items():
        if i not in survey.roles.categories and (labels := totals.subtotals(tally.labels)):
            where, row, text = survey.find_label(i, labels)
            raise totals.refusal(where, row, repr(text), f"categories=[{survey.roles.names[i]!r}]")


def _check_target(values: Values) -> None:
    roles = values.survey.roles
    for i in roles.target:
        name, kind = roles.names[i], values.kinds[i]
        if kind.n_missing == values.survey.n_rows:
            raise InputError(
                f"The target {name!r} has no values. Name another, or pass target=None for rows "
                "that are only to be predicted."
            )
        if kind.name == "date":
            raise InputError(
                f"The target {name!r} holds dates. Convert them to numbers, or take them as "
                f"classes with categories=[{name!r}]."
            )
        if len(roles.target) > 1 and kind.name != "number":
            raise InputError(
                f"The target {name!r} is not numeric, as each of several targets must be. Name "
                "one target."
            )


def _positive(label: Any, values: Values) -> Any:
    """Return the class that `pos_label` means. A command line gives it as text."""
    if label is None:
        return None
    if len(values.survey.roles.target) != 1:
        raise InputError(f"pos_label={label!r} needs one target column. Name one, or leave it out.")
    classes, text = values.classes(), tidy(str(label))
    for is_meant in (
        lambda class_: class_ == label or str(class_) == text,
        lambda class_: folded(str(class_)) == folded(text) or str(class_) == f"{text}.0",
    ):
        if len(found := list(filter(is_meant, classes))) == 1:
            return found[0]
    raise InputError(f"pos_label={label!r} is not a class. Pass one of {classes[:10]}.")


def _report(values: Values, left_out: dict[str, str]) -> Report:
    survey, kinds, roles = values.survey, values.kinds, values.survey.roles
    uses = {"target": roles.target, "groups": roles.groups, "weights": roles.weights}
    columns = [
        ColumnReport(roles.names[i], role, kinds[i].name, kinds[i].n_missing, _size(kinds[i]))
        for role, positions in (uses | {"feature": values.features}).items()
        for i in positions
    ]
    notes = [*survey.notes, *(f"{roles.names[i]!r} {k.note}." for i, k in kinds.items() if k.note)]
    files = [file.name for file in survey.files]
    skipped = dict(+survey.skipped)
    return Report(files, survey.n_rows, values.n_unlabelled(), columns, left_out, skipped, notes)


def _size(kind: Kind) -> int | None:
    return len(kind.dtype.categories) if kind.name == "category" else None
