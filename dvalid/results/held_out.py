"""A sweep's held-out predictions, on disk when they are large."""

import math
import tempfile
from typing import Any

import dask
import numpy as np

from dvalid.arrays import Array, Ints
from dvalid.block import Block
from dvalid.metrics.protocol import Predictions
from dvalid.splits.folds import EveryPart, Split
from dvalid.target import Census, Target

IN_MEMORY_BYTES = 2**27


class HeldOut:
    """One slot for each candidate, repeat and labelled row."""

    def __init__(self, target: Target, census: Census, n_candidates: int, split: Split) -> None:
        self._target, self._split, n_repeats = target, split, split.n_repeats
        n_rows, columns = census.n_rows, census.example.shape[1:]
        slots = (n_candidates, n_repeats, n_rows)
        self.rows = allocate((n_rows,), 0)
        self._tested = allocate(slots[1:], False)
        self._observed = allocate((n_rows, *columns), 0 if target.n_classes else 0.0)
        self._prediction = allocate((*slots, *columns), -1 if target.n_classes else np.nan)
        # Curves are drawn fold by fold, since the folds' models do not rank alike.
        ranks_by_fold = target.n_classes and not split.rowwise
        self._tested_in = allocate(slots[1:], -1, np.int32) if ranks_by_fold else None
        self._weight: Array | None = None
        self._probability: Array | None = None
        self._neighbor: Array | None = None

    def observe(self, start: int, block: Block) -> None:
        """Enter the labelled rows from the `start`-th on. All must come before any prediction."""
        own, y, folds = slice(start, start + len(block)), block.y, self._split.folds
        self.rows[own] = block.rows
        self._observed[own] = self._target.encode(y) if self._target.n_classes else y
        if block.weights is not None:
            if self._weight is None:
                self._weight = allocate(self.rows.shape, 0.0)
            self._weight[own] = block.weights
        if self._tested_in is None or not len(block):
            return
        if isinstance(folds, EveryPart):
            self._tested_in[0, own] = folds.partition.parts(block)
            return
        for number, fold in enumerate(folds):
            self._tested_in[fold.repeat, start + fold.divide(block)[1]] = number

    def add(self, candidate: int, repeat: int, predictions: Predictions) -> None:
        """Enter one block's predictions."""
        places, outputs = np.searchsorted(self.rows, predictions.rows), predictions.outputs
        self._tested[repeat, places] = True
        shape = (-1, *self._observed.shape[1:])
        self._prediction[candidate, repeat, places] = outputs["predict"].reshape(shape)
        if "predict_proba" in outputs:
            if self._probability is None:
                shape = (*self._prediction.shape, self._target.n_classes)
                self._probability = allocate(shape, np.nan)
            self._probability[candidate, repeat, places] = outputs["predict_proba"]

    def add_neighbors(self, repeat: int, rows: Ints, neighbors: Ints) -> None:
        """Enter the row numbers of some rows' nearest neighbours."""
        if self._neighbor is None:
            self._neighbor = allocate((*self._tested.shape, neighbors.shape[1]), -1)
        self._neighbor[repeat, np.searchsorted(self.rows, rows)] = neighbors

    def forget_neighbors(self) -> None:
        """Drop the neighbours of a search that was given up."""
        self._neighbor = None

    def variables(self) -> dict[str, Any]:
        """Return the result's variables."""
        rows = ("row", "target")[: self._observed.ndim]
        variables = {
            "observed": (rows, self._labels(self._observed)),
            "tested": (("repeat", "row"), self._tested),
            "prediction": (("candidate", "repeat", *rows), self._labels(self._prediction)),
        }
        if self._weight is not None:
            variables["weight"] = ("row",), self._weight
        if self._tested_in is not None:
            variables["tested_in"] = ("repeat", "row"), self._tested_in
        if self._probability is not None:
            variables["probability"] = (("candidate", "repeat", "row", "label"), self._probability)
        if self._neighbor is not None:
            table = self._neighbor if len(self._neighbor) > 1 else self._neighbor[0]
            variables["neighbor"] = (("repeat", "row", "nearest")[-table.ndim :], table)
        return variables

    def _labels(self, codes: Array) -> Array:
        """Return classes for their numbers, and NaN or "" where there is no prediction."""
        classes = self._target.classes
        if classes is None:
            return codes
        if classes.dtype.kind not in "biuf":
            # A file holds only text of a fixed width, which zarr's format does not yet specify.
            kind = str if isinstance(codes, np.memmap) else object
            classes = np.array([*map(str, classes), ""], kind)
        elif codes.min() < 0:
            classes = np.append(classes, np.nan)
        labels = allocate(codes.shape, None, classes.dtype)
        return classes.take(codes, out=labels, mode="wrap")


def allocate(shape: tuple[int, ...], fill: Any, dtype: Any = None) -> Array:
    """Return an array, in a nameless file if it is large: that goes when the array does."""
    dtype = np.dtype(dtype or type(fill))
    if math.prod(shape) * dtype.itemsize <= IN_MEMORY_BYTES or dtype.kind == "O":
        array = np.zeros(shape, dtype)
    else:
        with tempfile.TemporaryFile(dir=dask.config.get("temporary-directory", None)) as file:
            array = np.memmap(file, dtype, "w+", shape=shape)
    if fill:
        array[...] = fill
    return array
