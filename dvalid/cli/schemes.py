"""Turn `--cv`, `--order` and `--repeats` into a splitter."""

from typing import Any

import dvalid as dv
from dvalid.errors import InputError

_SCHEMES = {
    "kfold": "KFold",
    "holdout": "Holdout",
    "bootstrap": "Bootstrap",
    "rolling": "RollingOrigin",
    "loo": "LeaveOneOut",
    "inside": "Resubstitution",
}


def splitter_of(scheme: str, random_state: int, **dealing: Any) -> Any:
    """Return the splitter of a number of folds, or of NAME[:NUMBER]."""
    name, _, size = (f"kfold:{scheme}" if scheme.isdecimal() else scheme.lower()).partition(":")
    dealing = {option: value for option, value in dealing.items() if value is not None}
    if name in ("kfold", "holdout", "bootstrap"):
        dealing["random_state"] = random_state
    if name not in ("kfold", "holdout") and (unused := [*dealing.keys() - {"random_state"}]):
        raise InputError(f"--{unused[0]} is for folds or a holdout, not {scheme}. Leave it out.")
    if scheme == "oob":
        return scheme
    try:
        sizes = [int(size) if size.isdecimal() else float(size)] if size else []
        return getattr(dv, _SCHEMES[name])(*sizes, **dealing)
    except InputError:
        raise
    except KeyError, TypeError, ValueError:
        raise InputError(
            f"{scheme!r} is not a way to split. Pass a number of folds, loo, holdout[:SHARE], "
            "bootstrap[:N], rolling[:N], inside or oob."
        ) from None


def inner_splitter(scheme: str, random_state: int, order: str | None) -> Any:
    """Return a search's splitter, whose folds are dealt as the outer ones are where they can be."""
    is_dealt_alike = scheme.isdecimal() and order != "kennard_stone"
    return splitter_of(scheme, random_state, order=order if is_dealt_alike else None)
