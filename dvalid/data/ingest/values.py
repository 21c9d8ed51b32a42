"""Turn packed batches into the features and labels that the writer reads."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dvalid.arrays import Array, Bools
from dvalid.block import Block
from dvalid.data.columns import dense_row_bytes
from dvalid.data.ingest.batches import Batch
from dvalid.data.ingest.cells import place
from dvalid.data.ingest.forms import Form, to_numbers, to_times
from dvalid.data.ingest.kinds import Kind
from dvalid.data.ingest.survey import Part, Survey
from dvalid.data.ingest.threads import mapped
from dvalid.data.source import Source
from dvalid.errors import InputError
from dvalid.target import MAX_CLASSES


@dataclass(frozen=True, eq=False)
class Values:
    """The surveyed rows, once each column has its kind."""

    survey: Survey
    kinds: Mapping[int, Kind]
    features: Sequence[int]

    def source(self) -> Source:
        """Return a source with a block for each part."""
        roles, parts = self.survey.roles, self.survey.parts
        bounds = np.cumsum([0, *(part.n_rows for part in parts)])
        fields = {
            "X": (self.features, self._X),
            "y": (roles.target, self._y),
            "groups": (roles.groups, self._groups),
            "weights": (roles.weights, self._weights),
        }
        by_start = dict(zip(bounds.tolist(), parts, strict=False))
        columns: dict[str, Any] = {
            name: _Field(make, by_start, dense_row_bytes((len(positions),)))
            for name, (positions, make) in fields.items()
            if positions
        }
        return _ReadAhead(columns, bounds)

    def n_unlabelled(self) -> int:
        """Return how many rows lack a target."""
        counts = [self.kinds[i].n_missing for i in self.survey.roles.target]
        if np.count_nonzero(counts) < 2:
            return sum(counts)
        return sum(int((~self._is_labelled(_labels(part))).sum()) for part in self.survey.parts)

    def classes(self) -> list[Any]:
        """Return the one target's values, stopping once they are too many to be classes."""
        classes: set[Any] = set()
        for part in self.survey.parts:
            if len(classes) <= MAX_CLASSES:
                classes.update(pd.Series(self._y(part)).dropna().unique().tolist())
        return sorted(classes)

    @cached_property
    def _by_type(self) -> dict[Any, list[int]]:
        """The features by their type if they are numbers, and the others under None."""
        by_type = defaultdict(list)
        for i in self.features:
            kind = self.kinds[i]
            by_type[_stored(kind) if kind.name == "number" else None].append(i)
        return by_type

    def _X(self, part: Part) -> Any:
        batches = list(part.box)
        frames = [
            pd.DataFrame(self._numbers(batches, own, dtype).T, columns=own, copy=False)
            if dtype is not None
            else pd.DataFrame({i: self._other(batches, i) for i in own})
            for dtype, own in self._by_type.items()
        ]
        table = frames[0] if len(frames) == 1 else pd.concat(frames, axis=1)[self.features]
        return table.set_axis(self._names, axis=1)

    @cached_property
    def _names(self) -> Any:
        return pd.Index([self.survey.roles.names[i] for i in self.features])

    def _numbers(self, batches: Sequence[Batch], own: list[int], dtype: Any) -> Array:
        """Return (columns, rows)."""
        values = np.empty((len(own), len(batches[0].rows)), dtype)
        places = np.full(len(self.survey.roles.names), -1)
        places[own] = np.arange(len(own))
        for batch in batches:
            for block in batch.numbers:
                if (wanted := places[block.positions] >= 0).any():
                    some = block.values if wanted.all() else block.values[wanted]
                    values[places[block.positions[wanted]]] = some
            for i, words in batch.words.items():
                if places[i] >= 0:
                    text = words.values if dtype.kind == "f" else words.values.fill_null("0")
                    values[places[i]] = to_numbers(text, batch.decimal, dtype)[words.codes]
        return values

    def _other(self, batches: Sequence[Batch], i: int) -> Any:
        """Return a column of categories, booleans or dates."""
        kind, batch = self.kinds[i], next((b for b in batches if i in b.words), None)
        if batch is None:  # Cells that are all empty are packed as numbers.
            return pd.Series(None, range(len(batches[0].rows)), _stored(kind))
        words = batch.words[i]
        if kind.name == "category":
            codes = kind.codes(words.values)[words.codes]
            return pd.Series(pd.Categorical.from_codes(codes, dtype=kind.dtype, validate=False))
        if kind.name == "boolean":
            values = pd.array(pc.equal(pc.utf8_lower(words.values), "true").to_pylist(), "boolean")
            return pd.Series(values[words.codes]).astype(_stored(kind))
        is_zoned = not isinstance(kind.dtype, np.dtype)
        unit = kind.dtype.unit if is_zoned else np.datetime_data(kind.dtype)[0]
        times = to_times(words.values, kind.date_order, unit, is_zoned)
        if (is_wrong := (np.isnat(times) & (words.forms != Form.MISSING))[words.codes]).any():
            text = words.values[words.codes[is_wrong.argmax()]].as_py()
            problem = f"has {text!r}, which is not a possible date"
            raise self._refusal(batch, is_wrong, i, problem, f"missing=[{text!r}]")
        column = pd.Series(times[words.codes])
        return column.dt.tz_localize("UTC").astype(kind.dtype) if is_zoned else column

    def _label(self, batch: Batch, i: int) -> Any:
        """Return a column in which whole numbers stay whole beside missing ones."""
        kind = self.kinds[i]
        if kind.name == "date":
            return self._other([batch], i).dt.tz_localize(None)
        if kind.name != "number":
            return self._other([batch], i)
        column = pd.Series(self._numbers([batch], [i], _stored(kind))[0])
        return column.astype("Int64") if kind.n_missing and kind.dtype.kind != "f" else column

    def _y(self, part: Part) -> Any:
        target = self.survey.roles.target
        if len(target) == 1:
            return _as_array(self._label(_labels(part), target[0]), self.kinds[target[0]])
        dtype = np.result_type(*(_stored(self.kinds[i]) for i in target))
        return self._numbers([_labels(part)], target, dtype).T

    def _is_labelled(self, batch: Batch) -> Bools:
        columns = [self._label(batch, i).notna() for i in self.survey.roles.target]
        return np.asarray(np.all([np.full(len(batch.rows), bool(columns)), *columns], axis=0))

    def _groups(self, part: Part) -> Any:
        batch, groups = _labels(part), self.survey.roles.groups
        columns = [self._label(batch, i) for i in groups]
        for i, column in zip(groups, columns, strict=True):
            self._check(
                batch, column.isna(), i, "is empty, but each row with a target needs a group"
            )
        if len(groups) == 1:
            return _as_array(columns[0], self.kinds[groups[0]])
        codes, names = np.zeros(len(batch.rows), np.int64), None
        for column in columns:
            own, values = pd.factorize(column, use_na_sentinel=False)
            codes, pairs = pd.factorize(codes * len(values) + own)
            # Escaped, so that ("a/b", "c") and ("a", "b/c") stay two groups.
            text = pa.array([str(v).replace("\\", "\\\\").replace("/", "\\/") for v in values])
            text = text.take(pairs % len(values))
            if names is not None:
                text = pc.binary_join_element_wise(names.take(pairs // len(values)), text, "/")
            names = text
        return np.asarray(names)[codes]

    def _weights(self, part: Part) -> Any:
        batch, own = _labels(part), self.survey.roles.weights
        weights = self._numbers([batch], own, np.dtype(float))[0]
        is_wrong = ~(np.isfinite(weights) & (weights >= 0))
        self._check(batch, is_wrong, own[0], "is no weight, which is a finite number, 0 or more")
        return weights

    def _check(self, batch: Batch, is_wrong: Any, i: int, problem: str) -> None:
        """Studies never meet a row without a target."""
        if is_wrong.any() and (is_wrong := np.asarray(is_wrong) & self._is_labelled(batch)).any():
            raise self._refusal(batch, is_wrong, i, problem)

    def _refusal(
        self, batch: Batch, is_wrong: Bools, i: int, problem: str, *fixes: str
    ) -> InputError:
        row = batch.rows[is_wrong.argmax()]
        return InputError(
            f"{place(batch.file, row, self.survey.roles.names[i])} {problem}. Correct it, or pass "
            f"{' or '.join([*fixes, f'skip_rows=[{row}]'])}."
        )


def _labels(part: Part) -> Batch:
    return next(iter(part.box))  # type: ignore[no-any-return]


def _stored(kind: Kind) -> Any:
    """Return a type that holds the missing values too."""
    if not kind.n_missing or kind.name in ("category", "date") or kind.dtype.kind == "f":
        return kind.dtype
    return pd.BooleanDtype() if kind.name == "boolean" else np.dtype(float)


def _as_array(column: Any, kind: Kind) -> Array:
    if kind.name == "category":  # Converting the whole list of categories for each part is slow.
        codes, labels = pd.factorize(column)
        used = kind.dtype.categories.take(labels.array.codes).to_numpy(object)
        return np.asarray(np.append(used, np.array([None]))[codes])
    if isinstance(column.dtype, np.dtype):
        return np.asarray(column)
    return np.asarray(column.to_numpy(object, na_value=None))


class _ReadAhead(Source):
    def stream(self) -> Iterator[Block]:
        return mapped(self.read, range(self.n_blocks))


@dataclass(frozen=True, eq=False)
class _Field:
    """As much of a `Column` as the writer needs."""

    make: Callable[[Part], Any]
    parts: Mapping[int, Part]
    row_bytes: int

    def read(self, start: int, stop: int) -> Any:
        return self.make(self.parts[start])
