"""What a result shows, and what it does not, in plain words."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from dvalid.errors import InputError
from dvalid.results.choice import deciding
from dvalid.results.comparison import compare
from dvalid.results.plots.lettering import digits, percent
from dvalid.results.plots.reading import (
    at_full_size,
    metric_name,
    names,
    ranking,
    scored_rows,
    table,
)
from dvalid.results.table import to_uncertainty

_LEVEL, _MOST_NAMED = 0.05, 5


@dataclass(frozen=True)
class Verdict:
    """The finding, what it rests on, and what a reader must know before quoting it."""

    study: str
    headline: str
    sentences: list[str]
    cautions: tuple[str, ...] = ()


def verdict(result: xr.Dataset, metric: str | None) -> Verdict:
    """Return the verdict on any kind of result."""
    if "importance" in result:
        finding = _on_importance(result)
    elif "oob_error" in result:
        finding = _on_cube(deciding(result, metric))
    elif "score" in result:
        judge = _on_permutations if "null_score" in result else _on_scores
        finding = judge(deciding(result, metric))
    else:
        raise InputError(
            f"No report can be made of {sorted(map(str, result))} alone. Pass the whole result."
        )
    return replace(finding, cautions=(*_cautions(result), *finding.cautions))


def _cautions(result: xr.Dataset) -> list[str]:
    cautions, attrs = [], result.attrs
    if attrs.get("partial"):
        cautions.append(
            "This run is partial. All that follows is about the work that has finished, and may "
            "change. Repeat the call with the same checkpoint to resume it."
        )
    if "failure" in result and (n_failed := int((result["failure"] != "").sum())):
        # Row-wise leave-one-out keeps only each candidate's first failure.
        some = f"{n_failed:,} of {result['failure'].size:,}" if "fold" in result.coords else "Some"
        cautions.append(
            f"{some} fits failed. A candidate with a failed fit has no score; see Failures below."
        )
    if scored_rows(result) == "Inside test":
        cautions.append(
            "This is the inside test: the model was scored on the rows that it was fitted on. It "
            "is optimistic, and no estimate for new rows."
        )
    if n_filled := attrs.get("n_filled_chunks"):
        cautions.append(f"The store lacked {_counted(n_filled, 'chunk')}, read as the fill value.")
    if n_unlabelled := attrs.get("n_unlabelled"):
        cautions.append(f"Left out for lack of a target: {_counted(n_unlabelled, 'row')}.")
    return cautions


def _on_scores(whole: xr.Dataset) -> Verdict:
    result = at_full_size(whole)
    position = ranking(result, None)[0]
    best, name = result.isel(candidate=position, missing_dims="ignore"), metric_name(result)
    n_candidates, n_scored = result["score"].size, int(result["score"].count())
    study = "Sweep" if n_candidates > 1 else "Cross-validation"
    study = {"Test": "Test", "Inside test": "Inside test"}.get(scored_rows(result), study)
    study = "Learning curve" if "train_size" in result.coords else study
    if not n_scored:
        why = (
            "The run has not got that far, a fit failed, or the metric is undefined on these rows."
        )
        return Verdict(study, f"There is no value for {name}.", [why])
    headline = f"{name} = {_estimate(best)}"
    if n_scored > 1:
        headline = f"Best of {n_scored:,}: {names(result, [position])[0]}, with {headline}"
    elif "candidate" in result.coords:
        headline = f"{names(result, [position])[0]}: {headline}"
    sentences = [_basis(best), _interval(best), *_asides(best)]
    if "train_size" in result.coords:
        sentences.append(_growth(whole.isel(candidate=position, missing_dims="ignore")))
    if n_scored > 1:
        sentences += [
            f"The best of {n_scored:,} candidates is optimistic, since the same rows chose it and "
            "scored it, and its interval does not allow for that. For a fair figure, "
            "cross-validate a Search over them, or score the winner on rows that were kept aside.",
            _rivals(result),
        ]
    elif "candidate" in result.coords and n_candidates == 1:
        sentences.append("If this candidate was picked from many for its score, it is optimistic.")
    if n_scored < n_candidates:
        sentences.append(f"Of {n_candidates:,} candidates, {n_scored:,} had a value for {name}.")
    return Verdict(study, headline, sentences)


def _estimate(own: xr.Dataset) -> str:
    return to_uncertainty(*(float(table(own, name)) for name in ("score", "ci_low", "ci_high")))


def _basis(own: xr.Dataset) -> str:
    rows = _counted(own.attrs["n_rows"], "row") if "n_rows" in own.attrs else "the data"
    direction = f"{'Higher' if own['greater_is_better'] else 'Lower'} is better."
    if "oob_error" in own:
        return f"Each of {rows} was scored only by the trees that did not draw it. {direction}"
    if scored_rows(own) == "Test":
        return (
            f"A fitted model was scored on {rows}. That estimates how it does on new rows only if "
            f"these played no part in fitting or choosing it. {direction}"
        )
    scheme = str(own.attrs.get("cv", "cross-validation"))
    scheme = "out-of-bag prediction" if scheme.strip("'") == "oob" else scheme
    return f"The scheme was {scheme}, on {rows}. {direction}"


def _interval(own: xr.Dataset) -> str:
    method = str(own.attrs.get("interval_method", ""))
    if np.isfinite(table(own, "ci_low")):
        return f"The brackets hold a 95% interval. Its method: {method or 'not recorded'}."
    why = method.removeprefix("none").lstrip(":, ") if method.startswith("none") else ""
    return f"There is no interval{why and ': ' + why}. How far the value may be off is not known."


def _asides(own: xr.Dataset) -> list[str]:
    sentences = []
    if np.isfinite(corrected := table(own, "score_632plus")):
        sentences.append(
            "A bootstrap sample holds about 63% of the rows, which makes that figure pessimistic. "
            f"The .632+ estimate, which corrects for it, is {digits(corrected)}."
        )
    if "chosen" in own and (own["chosen"] != "").any():
        sentences.append(
            "The parameters were tuned anew within each fold's training rows (double "
            "cross-validation), so the tuning does not flatter the figure."
        )
    return sentences


def _growth(own: xr.Dataset) -> str:
    sizes = table(own, "train_size", "train_size")
    sentence = f"That is at a training size of {sizes.max():,}."
    if len(sizes) > 1:
        smallest = _estimate(own.isel(train_size=int(sizes.argmin())))
        sentence += f" At {sizes.min():,} it is {smallest}."
    return sentence


def _rivals(result: xr.Dataset) -> str:
    others = ranking(result, None)[1 : int(result["score"].count())]
    p_values = compare(result)["p_value"].to_numpy()[others]
    if np.isnan(p_values).all():
        return "These folds allow no test of the differences, so the ranking may be down to chance."
    close, level = others[~(p_values < _LEVEL)], "at the 5% level, corrected for all pairs"
    if not len(close):
        return f"It is better than every other candidate that has a score, {level}."
    listed = "; ".join(names(result, close[:_MOST_NAMED]))
    listed += f"; and {len(close) - _MOST_NAMED:,} more" * (len(close) > _MOST_NAMED)
    some = "any" if len(close) == len(others) else f"{len(close):,}"
    share = f"{some} of the other {len(others):,}" if len(others) > 1 else "the other"
    return (
        f"The data cannot tell it apart from {share} ({level}): {listed}. That does not show that "
        "they are equally good."
    )


def _on_cube(own: xr.Dataset) -> Verdict:
    modes, name = table(own, "mode", "mode").tolist(), metric_name(own)
    values, coverage = (
        table(own, variable, "mode", "tree") for variable in ("oob_error", "coverage")
    )
    scored = [mode for mode, row in zip(modes, values, strict=True) if not np.isnan(row).all()]
    mode = next((m for m in ("ensemble", "cumulative", "individual") if m in scored), None)
    if mode is None:
        return Verdict("Out-of-bag error", f"There is no value for {name}.", [])
    known = np.flatnonzero(~np.isnan(values[modes.index(mode)]))
    used = known if mode == "individual" else known[-1:]
    value, share = (array[modes.index(mode), used].mean() for array in (values, coverage))
    trees = {
        "ensemble": "all trees together",
        "cumulative": f"the trees up to number {table(own, 'tree', 'tree')[known[-1]]} together",
        "individual": f"a single tree, on average over {len(known):,}",
    }[mode]
    sentences = [
        _basis(own),
        f"Coverage, the share of rows that had an out-of-bag prediction, is {percent(share)}.",
        "There is no interval: the trees share their rows, so the errors are not independent.",
    ]
    fates = {"fill": "were given the default prediction", "skip": "were left out"}
    fate = fates.get(own.attrs.get("in_bag", ""), "had no prediction")
    caution = f"The rows that are not covered {fate}, so the figure is not the model's on all rows."
    headline = f"Out-of-bag {name} = {digits(value)}, for {trees}"
    return Verdict("Out-of-bag error", headline, sentences, (caution,) * bool(share < 1 - 1e-9))


def _on_permutations(own: xr.Dataset) -> Verdict:
    name, null = metric_name(own), table(own, "null_score", "permutation")
    score, p_value = (float(table(own, variable)) for variable in ("score", "p_value"))
    null = null[~np.isnan(null)]
    if np.isnan(p_value) or not len(null):
        return Verdict("y-randomization", f"There is no p-value for {name}.", [])
    finding = "is better than chance" if p_value <= _LEVEL else "cannot be told from chance"
    sentences = [
        _basis(own),
        f"The whole procedure was repeated on {_counted(len(null), 'permutation')} of the target. "
        f"There {name} averaged {digits(null.mean())}, "
        f"from {digits(null.min())} to {digits(null.max())}.",
        "The p-value is how often chance alone does at least as well. With so many permutations it "
        f"cannot be below {1 / (len(null) + 1):.2g}. Beating chance does not make a model useful.",
    ]
    if "mae_cce" in own:
        corrected = float(own["mae_cce"].mean())
        sentences.append(f"The MAE corrected for chance correlation averages {digits(corrected)}.")
    is_too_few = 1 / (len(null) + 1) > _LEVEL
    caution = "These permutations are too few to reach the 5% level. Use at least 19."
    headline = f"{name} = {digits(score)} {finding} (p = {p_value:.3g})"
    return Verdict("y-randomization", headline, sentences, (caution,) * is_too_few)


def _on_importance(result: xr.Dataset) -> Verdict:
    values, features = (table(result, name, "feature") for name in ("importance", "feature"))
    first = [i for i in np.argsort(-values, kind="stable")[:3] if values[i] > 0]
    headline = "Most important: " + "; ".join(str(features[i]) for i in first)
    sentences = [
        f"Each of {_counted(len(values), 'feature')} was permuted among each tree's out-of-bag "
        "rows. Its importance is the mean rise in error, over its standard deviation.",
        "That says what this forest relies on, not what causes the target. Features that carry the "
        "same information share their importance, so each can look weak.",
    ]
    none = "No feature is shown to matter."
    return Verdict("Permutation importance", headline if first else none, sentences)


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * int(number != 1)}"
