"""A fitted model's outputs, aligned to the study's one list of classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dvalid.arrays import Array
from dvalid.block import Block
from dvalid.errors import InputError
from dvalid.metrics.protocol import Predictions
from dvalid.routes.refit.loading import own_copy
from dvalid.target import Target


def predictions(model: Any, methods: Sequence[str], target: Target, block: Block) -> Predictions:
    """Call a model on a block. Each call gets a copy, since some steps write to their input."""
    observed = target.encode(block.y)
    outputs = {}
    for method in methods:
        output = np.asarray(getattr(model, method)(own_copy(block.X)))
        if len(output) != len(block):
            raise ValueError(f"{method} gave {len(output)} rows for {len(block)}.")
        if output.dtype.kind == "f" and np.isnan(output).any():
            raise ValueError(f"{method} gave NaN.")
        if method == "predict":
            if output.size != observed.size:
                raise InputError(
                    f"The model predicts {output[0].size} target(s), and the data has "
                    f"{observed[0].size}. Pass the targets that the model is made for."
                )
            outputs[method] = target.encode(output).reshape(observed.shape)
        else:
            outputs[method] = _aligned(output, method, target.encode(model.classes_), target)
    return Predictions(target, block.rows, observed, outputs, block.weights, block.groups)


def _aligned(output: Array, method: str, columns: Array, target: Target) -> Array:
    """A class that the training rows lacked has no column, and gets the lowest score."""
    if output.ndim == 1:
        output = np.stack([-output, output], axis=1)
    if output.shape[1] != len(columns):
        raise ValueError(f"{method} gave {output.shape[1]} columns for {len(columns)} classes.")
    absent = 0.0 if method == "predict_proba" else -np.inf
    aligned = np.full((len(output), target.n_classes), absent)
    aligned[:, columns] = output
    return aligned
