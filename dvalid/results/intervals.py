"""95% intervals for scores. See docs/intervals.md for the methods."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import ndtri, stdtrit

from dvalid.arrays import Floats
from dvalid.metrics.classes import ClassTotals, SquaredTotals
from dvalid.metrics.foreign import Gathered
from dvalid.metrics.jackknife import Jackknife
from dvalid.metrics.parts import FEW_PARTS, MOST_PARTS, n_parts_within
from dvalid.metrics.protocol import BuiltIn, MergeableMetric
from dvalid.metrics.scoring import Scoring, States

TAIL = 0.025
Z = float(ndtri(1 - TAIL))
ROUNDING = 1e-26  # A bounded metric with less variance than this has none.
_MOST_DEVIATIONS = 2**23  # Thousands of candidates get fewer parts.
CORRECTED_T = "Nadeau and Bengio's corrected t over the folds"
NO_METHOD = "none: these test rows are not an independent sample of new ones"


@dataclass(frozen=True)
class FoldSpread:
    """Nadeau and Bengio's variance, from the folds where a value is defined."""

    variance: Floats
    degrees_of_freedom: Floats
    between: Floats  # The plain variance of the folds' values.

    @classmethod
    def of(cls, values: Floats, n_train: Floats, n_test: Floats, n_rows: int) -> Self:
        """Reduce axis 1, the folds'. Undefined values divide by zero: ignore that."""
        # The correction is for the rows that folds share, and samples of them share no more.
        n_train = np.maximum(n_train, n_rows - n_test)
        is_defined = ~np.isnan(values)
        n, values = is_defined.sum(axis=1), np.where(is_defined, values, 0)
        gaps = (values - (values.sum(axis=1) / n)[:, None]) * is_defined
        degrees = np.where(n > 1, n - 1, np.nan)
        between = (gaps**2).sum(axis=1) / degrees
        return cls((1 / n + n_test.sum() / n_train.sum()) * between, degrees, between)


class Uncertainty:
    """What the states of each candidate say about the spread of its scores."""

    def __init__(
        self, scoring: Scoring, n_candidates: int, n_repeats: int = 1, n_tested: int = MOST_PARTS
    ) -> None:
        self.scoring, self.n_repeats = scoring, n_repeats
        self.inflation = scoring.sampling.inflation if scoring.sampling else 1
        shape = n_candidates, len(scoring.metrics)
        self.counts = np.full((n_repeats, *shape), np.nan)  # How many rows a class metric rests on.
        self.variance, self.degrees, self.paired_degrees = np.full((3, *shape), np.nan)
        self._most_parts = n_parts_within(_MOST_DEVIATIONS // (shape[0] * shape[1]))
        n_parts = min(self._most_parts, max(n_tested, FEW_PARTS)) if scoring.parted else 0
        self.deviations = np.zeros((n_candidates, n_parts, shape[1]))

    def add(self, candidate: int, repeat: int, states: States) -> None:
        """Book the merged states of a repeat's test rows."""
        scoring, sampling = self.scoring, self.scoring.sampling
        if not (sampling and states and (sampling.parted or scoring.target.n_classes)):
            return
        with np.errstate(all="ignore"):
            if totals := scoring.state(states, ClassTotals):
                squared = scoring.state(states, SquaredTotals) or totals
                counts = [_count(metric, totals, squared) for metric in scoring.metrics]
                self.counts[repeat, candidate] = counts
            if sampling.parted:
                parts = states[len(scoring.kinds)].settled()
                self._add(candidate, Jackknife(sampling, parts, scoring.state(states, Gathered)))

    def _add(self, candidate: int, jackknife: Jackknife) -> None:
        metrics, spreads = self.scoring.metrics, jackknife.spreads()
        for i, metric in enumerate(metrics):
            if spread := spreads.get(metric.name):
                spread = jackknife.in_fewer_parts(spread, self._most_parts)
                own, place = spread.deviations * np.sqrt(self.inflation), (candidate, i)
                self.deviations[candidate, : len(own), i] = own
                self.variance[place] = spread.variance * self.inflation
                self.degrees[place] = spread.degrees_of_freedom
                self.paired_degrees[place] = spread.n_parts - 1

    @property
    def method(self) -> str:
        """The name of the method."""
        sampling = self.scoring.sampling
        if sampling is None:
            return NO_METHOD
        has_classes = bool(self.scoring.target.n_classes)
        if not sampling.parted:
            return CORRECTED_T + ", widened to hold Wilson's interval for rates" * has_classes
        name = f"t on the losses of each {'group' if sampling.group_size > 1 else 'row'}"
        name += ", Wilson's interval for rates" * has_classes + ", else a jackknife"
        return name + "; the variance is doubled for leave-one-out" * (self.inflation > 1)

    def variables(self, scores: Floats, folds: tuple[Any, ...] = ()) -> dict[str, Any]:
        """Return the result's variables. `folds` are the arguments of `FoldSpread.of`."""
        dimensions, attrs = ("candidate", "metric"), {"method": self.method}
        with np.errstate(all="ignore"):
            low, high = self._bounds(scores, folds)
        variables: dict[str, Any] = {
            "ci_low": (dimensions, low, attrs),
            "ci_high": (dimensions, high, attrs),
        }
        if self.scoring.parted:
            variables["deviation"] = ("candidate", "part", "metric"), self.deviations
            variables["degrees_of_freedom"] = dimensions, self.paired_degrees
        return variables

    def _bounds(self, scores: Floats, folds: tuple[Any, ...]) -> tuple[Floats, Floats]:
        if self.scoring.sampling is None:
            return np.full_like(scores, np.nan), np.full_like(scores, np.nan)
        traits = _Traits.of(self.scoring)
        variance, degrees, plain = self.variance, self.degrees, self.variance
        if not traits.is_parted.all():
            by_fold = FoldSpread.of(*folds)
            variance = np.where(traits.is_parted, variance, by_fold.variance)
            degrees = np.where(traits.is_parted, degrees, by_fold.degrees_of_freedom)
            plain = by_fold.between * self.n_repeats / len(folds[1])
        t = stdtrit(degrees, 1 - TAIL)
        half = t * np.sqrt(variance)
        low, high = scores - half, scores + half
        if (is_root := traits.is_root & traits.is_parted).any():  # The roots of the mean's bounds.
            low = np.where(is_root, np.sqrt(np.maximum(scores * (scores - 2 * half), 0)), low)
            high = np.where(is_root, np.sqrt(scores * (scores + 2 * half)), high)
        if self.scoring.target.n_classes:
            plain = np.where(traits.is_parted, variance * (t / Z) ** 2, plain)
            lower, upper = self._wilson(scores, plain, traits)
            replaces = traits.is_parted & ~np.isnan(lower)
            low = np.where(replaces, lower, np.fmin(low, lower))
            high = np.where(replaces, upper, np.fmax(high, upper))
        # A function may have been told to leave its usual range, as by normalize=False.
        is_within = (traits.least <= scores + 1e-9) & (scores - 1e-9 <= traits.most)
        low, high = (np.where(is_within, b.clip(traits.least, traits.most), b) for b in (low, high))
        return np.minimum(low, scores), np.maximum(high, scores)

    def _wilson(self, scores: Floats, variance: Floats, traits: _Traits) -> tuple[Floats, Floats]:
        """Wilson's interval on a bounded metric's range; NaN where the t interval stands alone."""
        assert self.scoring.sampling is not None
        span = traits.most - traits.least
        p = (scores - traits.least) / span
        p = np.where(np.abs(p - 0.5) < 0.5 + 1e-9, p.clip(0, 1), np.nan)
        # As many independent rows as would give this variance (Korn and Graubard).
        implied = p * (1 - p) * span**2 / variance
        rows = self.counts.mean(axis=0) / np.where(traits.is_parted, self.inflation, 1)
        groups = rows / self.scoring.sampling.group_size
        fewest = np.where(traits.is_parted & traits.is_macro, 0, groups)
        n = np.where(traits.is_parted & ~traits.is_loss, implied, np.nan)
        n = np.where(traits.is_rate, implied.clip(fewest, rows), n)
        n = np.where((variance > ROUNDING) & (implied > 0), n, groups)
        low, high = wilson(p, n)
        return traits.least + span * low, traits.least + span * high


def wilson(p: Floats, n: Floats) -> tuple[Floats, Floats]:
    """Return Wilson's interval for a share of n trials."""
    centre, half = n * p + Z**2 / 2, Z * np.sqrt(n * p * (1 - p) + Z**2 / 4)
    return (centre - half) / (n + Z**2), (centre + half) / (n + Z**2)


@dataclass(frozen=True)
class _Traits:
    """One entry for each metric."""

    least: Any
    most: Any
    is_parted: Any
    is_rate: Any
    is_macro: Any
    is_loss: Any
    is_root: Any

    @classmethod
    def of(cls, scoring: Scoring) -> Self:
        k, parted = scoring.target.n_classes, {metric.name for metric in scoring.parted}
        example = ClassTotals(*np.ones((3, k)), scoring.target.positive)  # type: ignore[call-arg]

        def own(metric: MergeableMetric) -> tuple[Any, ...]:
            if not isinstance(metric, BuiltIn):
                return *metric.bounds, metric.name in parted, False, False, False, False
            bounds = (k == 2 and metric.binary_bounds) or metric.bounds
            n_rates = len(metric.out_of(example)) if metric.out_of else 0
            kinds = n_rates > 0, n_rates > 1, bool(metric.loss), metric.root
            return *bounds, metric.name in parted, *kinds

        return cls(*map(np.array, zip(*map(own, scoring.metrics), strict=True)))


def _count(metric: MergeableMetric, totals: ClassTotals, squared: ClassTotals) -> float:
    """Kish's effective number of rows in a rate, or else in the rarest class."""
    if isinstance(metric, BuiltIn) and metric.out_of:
        inverses = metric.out_of(squared) / metric.out_of(totals) ** 2
        return float(len(inverses) ** 2 / inverses.sum())
    return float(np.fmin.reduce(totals.actual**2 / squared.actual))
