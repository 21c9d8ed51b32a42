"""What is left of a batch of fits, once a checkpoint has supplied some of them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import groupby

from dvalid.results.ledger import Ledger


def unbooked(
    ledger: Ledger, candidates: Sequence[int], folds: Sequence[int]
) -> Iterator[tuple[list[int], range]]:
    """Cut some candidates on a run of folds into the batches that must still be fitted."""
    restored, batches = _restored(ledger), defaultdict(list)
    whole = range(folds[0], folds[-1] + 1)
    for candidate in candidates:
        for run in _gaps(whole, restored[candidate]) if candidate in restored else [whole]:
            batches[run].append(candidate)
    return ((own, run) for run, own in batches.items())


def n_unbooked(ledger: Ledger, candidates: Iterable[int]) -> int:
    """Return how many fits some candidates still need."""
    restored, n_folds = _restored(ledger), len(ledger.request.split.folds)
    return sum(n_folds - len(restored.get(candidate, ())) for candidate in candidates)


def _restored(ledger: Ledger) -> Mapping[int, Set[int]]:
    return getattr(ledger, "restored", {})


def _gaps(folds: range, booked: Set[int]) -> list[range]:
    runs = (list(run) for is_booked, run in groupby(folds, booked.__contains__) if not is_booked)
    return [range(run[0], run[-1] + 1) for run in runs]
