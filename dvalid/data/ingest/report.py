"""What `ingest` read and what it left out."""

import textwrap
from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any

from dvalid.text import printable, some_of

_MOST_NAMES = 8
_PLURALS = {"number": "numbers", "category": "categories", "date": "dates", "boolean": "booleans"}


@dataclass(frozen=True)
class ColumnReport:
    """One use of a column."""

    name: str
    role: str  # "target", "groups", "weights" or "feature".
    kind: str  # "number", "category", "date" or "boolean".
    n_missing: int
    n_categories: int | None


@dataclass(frozen=True, repr=False)
class Report:
    """What was read and what was left out. Print it, or read its fields."""

    files: list[str]
    n_rows: int
    n_unlabelled: int  # Rows that are stored, but that studies leave out for lack of a target.
    columns: list[ColumnReport]
    left_out: dict[str, str]  # Why each column is not in the store.
    skipped_rows: dict[str, int]  # By reason.
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON can hold them."""
        return asdict(self)

    def __repr__(self) -> str:
        lines = defaultdict(list)
        for column in self.columns:
            role = _PLURALS[column.kind] if column.role == "feature" else column.role
            lines[role].append(_described(column))
        lines["missing"] = [f"{c.name} ({c.n_missing:,})" for c in self.columns if c.n_missing]
        entries = [(title, some_of(names, _MOST_NAMES)) for title, names in lines.items() if names]
        by_reason = defaultdict(list)
        for name, reason in self.left_out.items():
            by_reason[reason].append(name)
        entries += [
            ("left out", f"{some_of(names, _MOST_NAMES)} ({why})")
            for why, names in by_reason.items()
        ]
        entries += [("skipped", f"{_rows(n)} ({why})") for why, n in self.skipped_rows.items()]
        if self.n_unlabelled:
            entries.append(("no target", f"{_rows(self.n_unlabelled)}, which studies leave out"))
        entries += [("note", note) for note in self.notes]
        return "\n".join(
            [
                printable(f"Read {_rows(self.n_rows)} from {some_of(self.files, 3)}"),
                *(
                    textwrap.fill(
                        f"  {title:<11}{printable(text)}", 100, subsequent_indent=" " * 13
                    )
                    for title, text in entries
                ),
            ]
        )


def _described(column: ColumnReport) -> str:
    if column.role == "feature":
        return column.name + (f" ({column.n_categories:,})" if column.n_categories else "")
    kind = f"{column.n_categories:,} labels" if column.n_categories else _PLURALS[column.kind]
    return f"{column.name} ({kind})"


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
