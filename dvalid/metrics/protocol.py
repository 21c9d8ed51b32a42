"""What a metric is: summarise a block, merge two states, finish."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Literal, Protocol, Self

import numpy as np

from dvalid.arrays import Array, Floats, Ints
from dvalid.block import join, take
from dvalid.errors import InputError, one_of
from dvalid.target import Target

METHODS = ("predict", "predict_proba", "decision_function")
UNBOUNDED = (-np.inf, np.inf)


@dataclass(frozen=True)
class Predictions:
    """A model's outputs on some rows, beside the truth.

    Attributes
    ----------
    target : Target
        Has `classes` (None for regression) and `positive`, the position of the positive class.
    rows : array of int
        The source's row numbers.
    observed : array
        Positions in `target.classes`, or float64 of shape (rows, targets).
    outputs : mapping of method name to array
        "predict" is like `observed`. The others have one column for each of `target.classes`.
    weights : array of float, or None
    groups : array, or None
        Equal for the rows of one group. A metric gets them only where an interval needs them.
    """

    target: Target
    rows: Ints
    observed: Array
    outputs: Mapping[str, Array]
    weights: Floats | None = None
    groups: Array | None = None

    @property
    def weight(self) -> float:
        """The total weight."""
        return len(self.rows) if self.weights is None else float(self.weights.sum())

    def total(self, values: Array) -> Any:
        """Return the weighted sum of values over the rows."""
        if self.weights is None:
            return values.sum(axis=0)
        return np.einsum("i,i...", self.weights, values)

    def take(self, positions: Ints) -> Self:
        """Return some of the rows."""
        outputs = {method: values[positions] for method, values in self.outputs.items()}
        extras = take(self.weights, positions), take(self.groups, positions)
        return type(self)(
            self.target, self.rows[positions], self.observed[positions], outputs, *extras
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Return the rows of several as one. A search's folds may come from unlike models."""
        first = parts[0]
        shared = [method for method in first.outputs if all(method in p.outputs for p in parts)]
        return cls(
            first.target,
            join([part.rows for part in parts]),
            join([part.observed for part in parts]),
            {method: join([part.outputs[method] for part in parts]) for method in shared},
            join([part.weights for part in parts]),
            join([part.groups for part in parts]),
        )


class MetricState(Protocol):
    """A small summary of some rows. Neither their division nor the order of merging may matter."""

    @classmethod
    def summarise(cls, predictions: Predictions) -> Self:
        """Return the state of one block, which has at least one row."""

    def merge(self, other: Self) -> Self:
        """Return the state of both sets of rows."""


@dataclass(frozen=True)
class MergeableMetric:
    """A metric that streams, so that it works on data of any size.

    Parameters
    ----------
    name : str
    state : type that follows `MetricState`
        Metrics that name the same type share one state.
    finish : callable
        Takes the merged state and returns the value, or NaN where it is undefined.
    greater_is_better : bool
    needs : tuple of str
        The model's methods that would serve, the preferred one first.
    applies_to : {"classes", "regression", "any"}
    pooled : bool
        Whether to compute it once over all folds. If not, it is the mean over the folds.
    bounds : (float, float)
        The least and the greatest value that it can take, to which its interval is clipped.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> @dataclass
    ... class Worst:
    ...     error: float
    ...     @classmethod
    ...     def summarise(cls, p):
    ...         return cls(abs(p.observed - p.outputs["predict"]).max())
    ...     def merge(self, other):
    ...         return Worst(max(self.error, other.error))
    >>> MergeableMetric("worst", Worst, lambda state: state.error, greater_is_better=False).name
    'worst'
    """

    name: str
    state: type[MetricState]
    finish: Callable[[Any], float]
    _: KW_ONLY
    greater_is_better: bool
    needs: tuple[str, ...] = ("predict",)
    applies_to: Literal["classes", "regression", "any"] = "any"
    pooled: bool = True
    bounds: tuple[float, float] = UNBOUNDED

    def __post_init__(self) -> None:
        one_of("greater_is_better", self.greater_is_better, True, False)
        one_of("applies_to", self.applies_to, "classes", "regression", "any")
        if not self.needs or not set(self.needs) <= set(METHODS):
            raise InputError(f"needs={self.needs!r} is not known. Pass a tuple from {METHODS}.")
        check_bounds(self.bounds)


@dataclass(frozen=True, kw_only=True)
class BuiltIn(MergeableMetric):
    """A metric on a state that `Sampling` knows. A state of a new kind takes a `MergeableMetric`.

    Its `finish` must also accept a state with a last axis of several states.
    """

    out_of: Callable[[Any], Floats] | None = None  # A rate's denominators, one for each average.
    loss: str | None = None  # The name of the per-row loss of which it is the mean.
    root: bool = False  # It is the square root of that mean.
    binary_bounds: tuple[float, float] | None = None  # If two classes have other bounds.


def check_bounds(bounds: Any) -> None:
    """Refuse what is not the range of a metric."""
    is_pair = isinstance(bounds, tuple | list) and len(bounds) == 2
    if not (is_pair and all(isinstance(end, Real) for end in bounds) and bounds[0] < bounds[1]):
        raise InputError(
            f"bounds={bounds!r} is not allowed. Pass the least value and the greatest, such as "
            "(0, math.inf)."
        )


def ratio(numerator: Any, denominator: Any) -> Any:
    """Divide, with NaN where the denominator is zero."""
    if isinstance(denominator, np.ndarray):
        return numerator / np.where(denominator == 0, np.nan, denominator)
    return numerator / (denominator or np.nan)


def mean(values: Floats) -> Any:
    """Return the mean along a short first axis, at a fraction of the fixed cost of NumPy's."""
    return (sum(values.tolist()) if values.ndim == 1 else values.sum(axis=0)) / len(values)
