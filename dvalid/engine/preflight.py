"""Check that a cluster has what a study needs, before the study finds out the hard way."""

import asyncio
import io
import logging
import pickle
import pkgutil
import platform
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from operator import attrgetter
from types import FunctionType, ModuleType
from typing import Any, Literal
from weakref import WeakKeyDictionary

import cloudpickle

from dvalid.engine.editions import edition, is_imported, own_modules
from dvalid.errors import ClusterError, StoreError
from dvalid.text import some_of

type Needs = Mapping[str, bool]
"""Each "module" or "module:name" to be imported, and whether its version must be the client's."""

LIBRARIES: Needs = {"dvalid": True, "sklearn": True} | dict.fromkeys(
    ("dask", "distributed", "numba", "numpy", "pandas", "scipy", "xarray", "zarr"), False
)
_KNOWN = {*LIBRARIES, *sys.stdlib_module_names, "cloudpickle"}
_MOST_NAMED = 3
SOURCE = (
    ":<source>"  # In place of a name: the module, if it is loaded, must be the client's edition.
)
_passed: WeakKeyDictionary[Any, set[tuple[str, Any]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Finding:
    """The outcome of one check on one machine."""

    check: str
    where: str
    status: Literal["ok", "warning", "error"]
    detail: str
    remedy: str = ""

    def __str__(self) -> str:
        return f"On {self.where}: {self.detail} {self.remedy}".strip()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    needs: dict[str, bool]

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if reduced is NotImplemented and isinstance(value, type | FunctionType):
            module = value.__module__
            if module in sys.modules and package(module) not in _KNOWN:
                self.needs[f"{module}:{value.__qualname__}"] = hasattr(value, "fit")
        elif type(value) is ModuleType and is_imported(value.__name__):
            self.needs[value.__name__] = False
        return reduced


def pickled(value: Any, set_aside: Callable[[Any], object] | None = None) -> tuple[bytes, Needs]:
    """Return a value's bytes, and what they name instead of containing it."""
    pickler = _Pickler(file := io.BytesIO(), 5, buffer_callback=set_aside)
    pickler.needs = {}
    try:
        pickler.dump(value)
    except (pickle.PicklingError, TypeError) as error:
        raise ClusterError(
            f"The model, a metric or the data cannot be sent to the workers ({error}). Remove "
            "what cannot be pickled, such as a lock, an open file or a connection."
        ) from error
    except NameError as error:  # cloudpickle evaluates annotations.
        raise ClusterError(
            f"The model or a metric cannot be sent to the workers: in an annotation, {error}. "
            "Import that name, or put the annotation in quotes."
        ) from error
    return file.getvalue(), pickler.needs


def with_sources(needs: Needs) -> Needs:
    """Return some needs, followed by the source of each of the user's modules that they lead to."""
    modules = own_modules(name.partition(":")[0] for name in needs)
    return {**needs, **{module + SOURCE: True for module in modules}}


def package(name: str) -> str:
    """Return the top package of a need."""
    return name.partition(":")[0].partition(".")[0]


def version(name: str) -> str:
    """Import a need, and return its package's version, if it states one."""
    module, _, attribute = name.partition(":")
    if name.endswith(SOURCE):
        return edition(module)
    imported = import_module(module)
    if attribute:
        attrgetter(attribute)(imported)
    return str(getattr(sys.modules.get(package(name)), "__version__", ""))


def compared(name: str, where: str, theirs: str, ours: str, is_strict: bool) -> Finding:
    """Return the finding on a need's version."""
    if name.endswith(SOURCE):
        return _on_source(name.removesuffix(SOURCE), where, theirs, ours)
    name = package(name)
    if theirs == ours:
        return Finding(name, where, "ok", f"{name} {ours}".strip())
    detail = f"{name} is {theirs or 'unversioned'}, and the client has {ours}."
    remedy = "Install one version on the client and the cluster, and restart them."
    return Finding(name, where, "error" if is_strict else "warning", detail, remedy)


def _on_source(module: str, where: str, theirs: str, ours: str) -> Finding:
    if theirs == ours or not (theirs and ours):
        return Finding(module, where, "ok", f"No other edition of {module} is loaded.")
    return Finding(
        module,
        where,
        "error",
        f"The module {module} has other code than on the client, since it was edited.",
        "Reload it here, and give it to the workers by client.upload_file(path), or by "
        "client.restart() if they see the file.",
    )


def unimportable(name: str, where: str, error: BaseException) -> Finding:
    """Return the finding on a failed import."""
    remedy = f"Install {package(getattr(error, 'name', None) or name)} there."
    if package(name) not in LIBRARIES:
        remedy += (
            " For a file of your own, call client.upload_file(path), or "
            "cloudpickle.register_pickle_by_value(module)."
        )
    detail = f"{name.replace(':', '.')} cannot be imported ({type(error).__name__}: {error})."
    return Finding(package(name), where, "error", detail, remedy)


def in_two(refusal: Exception) -> tuple[str, str]:
    """Return a refusal's first sentence, which gives the problem, and the remedy after it."""
    problem, stop, remedy = str(refusal).partition(". ")
    return problem + stop.strip(), remedy


def require_here(versions: Mapping[str, str], address: str) -> None:
    """Refuse to work with other versions than the client's."""
    enforce(compared(n, address, version(n), ours, True) for n, ours in versions.items())


def look(wanted: Mapping[str, tuple[str, bool]], store: bytes, where: str) -> Iterator[Finding]:
    """Check this process."""
    for name, (ours, is_strict) in wanted.items():
        try:
            yield compared(name, where, version(name), ours, is_strict)
        except Exception as error:
            yield unimportable(name, where, error)
    if store:
        try:
            pickle.loads(store).probe()
        except ImportError as error:
            yield unimportable(error.name or "the store's driver", where, error)
        except Exception as error:
            yield Finding("store", where, "error", *in_two(error))
        else:
            yield Finding("store", where, "ok", "The store is the one that was opened.")


async def _look(wanted: Any, store: bytes, dask_worker: Any) -> bytes:
    findings = await asyncio.to_thread(list, look(wanted, store, dask_worker.address))
    return pickle.dumps(findings)


def _python(where: str, theirs: str, is_strict: bool) -> Finding:
    theirs, ours = (own.rpartition(".")[0] for own in (theirs, platform.python_version()))
    return compared("Python", where, theirs, ours, is_strict)


def on_workers(client: Any, workers: Sequence[str], needs: Needs, store: bytes) -> list[Finding]:
    """Check some workers. One that cannot be reached has no findings: it is about to be dropped."""
    if not workers:
        return []
    # A function of the standard library travels by name, and so to any version of Python.
    pythons = client.run(platform.python_version, workers=workers, on_error="ignore")
    findings = [_python(where, theirs, True) for where, theirs in pythons.items()]
    if not (alike := [own.where for own in findings if own.status == "ok"]):
        return findings
    wanted = {name: (version(name), is_strict) for name, is_strict in needs.items()}
    for where, answer in client.run(_look, wanted, store, workers=alike, on_error="return").items():
        if isinstance(answer, bytes):
            findings += pickle.loads(answer)
        elif not isinstance(answer, OSError):
            findings.append(unimportable("dvalid", where, answer))
    return findings


def on_scheduler(client: Any, needs: Needs) -> list[Finding]:
    """Check the scheduler. It runs no fit, so no version of it changes a result."""
    findings, where = [], "the scheduler"
    with suppress(ValueError):  # Its settings may forbid it to run functions.
        findings.append(_python(where, client.run_on_scheduler(platform.python_version), False))
        for name, is_needed in needs.items():
            try:
                theirs = client.run_on_scheduler(pkgutil.resolve_name, f"{name}:__version__")
                findings.append(compared(name, where, theirs, version(name), False))
            except ImportError as error:
                remedy = f"Install {name} there: Dask input and dv.predict need it."
                missing = replace(unimportable(name, where, error), remedy=remedy)
                findings.append(missing if is_needed else replace(missing, status="warning"))
    return findings


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """Return one finding for all machines that have it."""
    places: dict[Finding, dict[str, None]] = defaultdict(dict)
    for finding in findings:
        places[replace(finding, where="")][finding.where] = None
    return [
        replace(finding, where=some_of(list(own), _MOST_NAMED)) for finding, own in places.items()
    ]


def enforce(findings: Iterable[Finding]) -> None:
    """Raise the errors, and log the warnings."""
    faults = merged(finding for finding in findings if finding.status != "ok")
    if errors := [fault for fault in faults if fault.status == "error"]:
        kind = StoreError if all(error.check == "store" for error in errors) else ClusterError
        raise kind("\n".join(map(str, errors)))
    for fault in faults:
        logging.getLogger("dvalid").warning("%s", fault)


def vet(client: Any, workers: Iterable[str], needs: Needs, store: bytes = b"") -> None:
    """Refuse a cluster that lacks something. What a worker has passed is not checked again."""
    passed, items = _passed.setdefault(client, set()), [(name, version(name)) for name in needs]
    items.append(("store", str(hash(store))))
    if new := [w for w in workers if any((w, item) not in passed for item in items)]:
        findings = [] if passed else on_scheduler(client, {"dask": True, "distributed": True})
        enforce(findings + on_workers(client, new, needs, store))
        passed.update((worker, item) for worker in new for item in items)
