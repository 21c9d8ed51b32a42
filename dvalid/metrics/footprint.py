"""The memory that metric states take, where it grows with the rows."""

from dataclasses import dataclass
from typing import Self

from dvalid.metrics.foreign import Gathered
from dvalid.metrics.ranking import MAX_SCORES, Ranking
from dvalid.metrics.scoring import Scoring

STREAMING = "Give the workers more memory, or use a built-in metric or a dv.MergeableMetric."


def gathering(n_rows: int) -> str:
    """Name the work of metrics that are not mergeable, for a refusal."""
    return f"Gathering {n_rows:,} predictions for a metric that is not built in"


@dataclass(frozen=True)
class StateBytes:
    """About how many bytes one model's states keep for each scored row."""

    gathered: int = 0
    ranked: int = 0

    @classmethod
    def of(cls, scoring: Scoring, n_targets: int = 1, predictions: bool = False) -> Self:
        """Size the states. If the study keeps its `predictions`, probabilities are gathered too."""
        k, sampling, gathered, ranked = scoring.target.n_classes, scoring.sampling, 0, 0
        if Ranking in scoring.kinds:
            copies = 1 + any(metric.state is Ranking for metric in scoring.parted)
            ranked = 3 * copies * (1 if k == 2 else k)  # For each run, a score and two weights.
        if Gathered in scoring.kinds:
            tables = {metric.needs[0] for metric in scoring.metrics} - {"predict"}
            tables |= {"predict_proba"} if predictions else set()
            # The row's number and weight, and each target with its prediction.
            gathered = 2 + 2 * n_targets + k * len(tables)
            gathered += bool(sampling and scoring.parted and sampling.group_size > 1)
        return cls(8 * gathered, 8 * ranked)

    @property
    def per_row(self) -> int:
        """What both kinds keep of a row, while the rows are few."""
        return self.gathered + self.ranked

    def ranking(self, n_rows: int) -> int:
        """Return what the ranking of so many rows takes. Past a limit it grows coarser instead."""
        return self.ranked * min(n_rows, MAX_SCORES)

    def on(self, n_rows: int) -> int:
        """Return what the states of so many rows take."""
        return self.gathered * n_rows + self.ranking(n_rows)
