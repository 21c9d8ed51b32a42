"""A report's tables, as text, and each of bounded length."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dvalid.results.choice import deciding
from dvalid.results.comparison import compare
from dvalid.results.plots.lettering import digits
from dvalid.results.plots.reading import (
    at_full_size,
    names,
    one_candidate,
    ranking,
    scored_rows,
    table,
)
from dvalid.results.summary import summary
from dvalid.results.table import Table, to_uncertainty

MOST_ROWS = 50
_OTHER_SCORES = {"train_score": "Training", "score_632": ".632", "score_632plus": ".632+"}
_ATTRIBUTES = {
    "estimator": "Model",
    "cv": "Validation scheme",
    "interval_method": "Interval method",
    "n_rows": "Rows used",
    "n_unlabelled": "Rows left out for lack of a target",
    "n_filled_chunks": "Absent chunks read as the fill value",
    "pos_label": "Positive class",
    "in_bag": "Rows with no out-of-bag prediction",
    "random_state": "Seed of the study",
    "seed": "Seed of the forest",
    "ranking_error_bound": "Error bound of ranking metrics",
    "data_fingerprint": "Data fingerprint",
    "split_fingerprint": "Split fingerprint",
    "schema_version": "Result schema",
    "versions": "Versions",
}


@dataclass(frozen=True)
class Listing:
    """The first rows of a table, out of `n_rows`."""

    heading: str
    note: str
    columns: list[str]
    rows: list[list[str]]
    n_rows: int

    @classmethod
    def of(cls, heading: str, frame: pd.DataFrame, note: str = "") -> Listing:
        """Round the first rows to their uncertainty, or to four digits where none is known."""
        head = Table(frame.head(MOST_ROWS)).rounded()
        head = head.reset_index(drop=head.index.names == [None], allow_duplicates=True)
        rows = [list(map(_cell, row)) for row in head.itertuples(index=False)]
        return cls(heading, note, list(map(str, head.columns)), rows, len(frame))


def _cell(value: Any) -> str:
    if pd.isna(value) or value == "NaN":
        return "—"
    return digits(value) if isinstance(value, float) else str(value)


def tables(result: xr.Dataset, metric: str | None) -> list[Listing]:
    """Return the tables that suit a result."""
    if "oob_error" in result:
        note = "Individual: the mean over the trees. Cumulative and ensemble: with all trees."
        return [Listing.of("Out-of-bag scores", summary(result["oob_error"]), note)]
    if "importance" in result:
        return [Listing.of("Features", summary(result))]
    if "null_score" in result:
        note = "A null score is the mean over the permutations."
        return [Listing.of("Real and permuted targets", summary(result), note)]
    last = at_full_size(result)
    best, which = one_candidate(last, None, metric)
    listings = [_scores(best, which)]
    if result["score"].size > result.sizes.get("metric", 1):
        heading = "Training sizes" if "train_size" in result.dims else "Candidates"
        # The metric that decides goes first, since a wide table runs off the page.
        order = np.argsort(table(result, "metric", "metric") != metric, kind="stable")
        ranked = summary(result.isel(metric=order, missing_dims="ignore"))
        ranked = ranked.drop(columns="failure", errors="ignore")
        listings.append(Listing.of(heading, ranked))
    if deciding(last, metric)["score"].count() > 1:
        listings.append(_differences(last, metric))
    if "chosen" in best and (choices := Counter(filter(None, np.ravel(best["chosen"])))):
        frame = pd.DataFrame(choices.most_common(), columns=["Parameters", "Folds"])
        listings.append(Listing.of("What the search chose", frame, which))
    return listings


def _scores(own: xr.Dataset, which: str) -> Listing:
    """Return every metric of one candidate."""
    estimates = zip(*(table(own, n, "metric") for n in ("score", "ci_low", "ci_high")), strict=True)
    has_interval = np.isfinite(table(own, "ci_low", "metric")).any()
    columns = {
        "Metric": table(own, "metric", "metric"),
        "Better": np.where(table(own, "greater_is_better", "metric"), "higher", "lower"),
        scored_rows(own) + " [95% interval]" * bool(has_interval): [
            to_uncertainty(*estimate) for estimate in estimates
        ],
    }
    others = {
        text: table(own, name, "metric") for name, text in _OTHER_SCORES.items() if name in own
    }
    return Listing.of("Scores", pd.DataFrame(columns | others), which)


def _differences(result: xr.Dataset, metric: str | None) -> Listing:
    differences = compare(result, metric=metric)
    others = differences.iloc[ranking(result, metric)[1:]].dropna(subset="difference")
    return Listing.of("Against the best", others, " ".join(differences.attrs["notes"]))


def failures(result: xr.Dataset) -> Listing | None:
    """Return the errors that fits raised, the commonest first."""
    if "failure" not in result:
        return None
    others = [str(name) for name in result["failure"].dims if name != "candidate"]
    texts = table(result, "failure", "candidate", *others)
    owners, *_ = where = np.nonzero(texts != "")
    if not len(owners):
        return None
    causes = pd.Series(owners).groupby(texts[where], sort=False).agg(["size", "nunique", "first"])
    causes = causes.sort_values("size", ascending=False, kind="stable")
    shown = causes.head(MOST_ROWS)
    rows = [
        [str(text), f"{n_fits:,}", name + f" and {n - 1:,} more" * (n > 1)]
        for (text, n_fits, n, _), name in zip(
            shown.itertuples(), names(result, shown["first"]), strict=True
        )
    ]
    fits = "Fits" if "fold" in result.coords else "Fits, at least"
    return Listing("", "", ["Error", fits, "Candidates"], rows, len(causes))


def provenance(result: xr.Dataset) -> list[tuple[str, str]]:
    """Return all that the result records of how it was made."""
    attrs = dict(result.attrs)
    if "versions" in attrs:
        attrs["versions"] = ", ".join(map(" ".join, json.loads(attrs["versions"]).items()))
    facts = [(text, attrs.pop(name)) for name, text in _ATTRIBUTES.items() if name in attrs]
    if "route" in result.coords:
        facts.insert(1, ("Routes", ", ".join(sorted(set(np.ravel(result["route"])) - {""}))))
    if "fit_time" in result:
        facts.append(("Time in fits, added up", f"{float(result['fit_time'].sum()):,.3f} s"))
    return [(str(name), str(value)) for name, value in (*facts, *attrs.items())]
