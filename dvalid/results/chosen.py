"""How a result records what a `Search` chose in each fold."""

from typing import Any

import numpy as np

from dvalid.results.ledger import Ledger


def chosen_variables(ledger: Ledger) -> dict[str, Any]:
    """Return `chosen`, which is "" for a candidate that is no search, or that failed.

    Row-wise leave-one-out has no `fold`, so its choices lie along `left_out`, in row order.
    """
    split = ledger.request.split
    chosen = np.full((len(ledger.routes), len(split.folds)), "", object)
    for place, params in ledger.chosen.items():
        chosen[place] = params
    return {"chosen": (("candidate", "left_out" if split.rowwise else "fold"), chosen)}
