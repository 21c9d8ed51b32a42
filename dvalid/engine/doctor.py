"""The preflight, as a table."""

from dataclasses import fields
from typing import Any

import pandas as pd

from dvalid.data.dataset import as_dataset
from dvalid.engine import preflight
from dvalid.engine.preflight import LIBRARIES, Finding, Needs
from dvalid.engine.start import find_client
from dvalid.errors import ClusterError, StoreError

_HERE = "this machine"


def doctor(client: Any = None, data: Any = None, model: Any = None) -> pd.DataFrame:
    """Check versions and imports on a cluster, and that its workers see a store.

    Every study on a cluster makes these checks, and refuses to start on an error. Here nothing is
    raised for them, and nothing is remembered from earlier checks.

    Parameters
    ----------
    client : distributed.Client, optional
        By default the current client. Without one, this machine is checked.
    data : Dataset or store, optional
    model : estimator, optional
        Or anything else that the workers must load, such as a list of models and metrics.

    Returns
    -------
    pandas.DataFrame
        One row for each finding, the worst first: `check`, `where`, `status` ("error", "warning"
        or "ok"), `detail` and `remedy`. Machines with the same finding share a row.

    Examples
    --------
    >>> set(doctor().status)
    {'ok'}
    """
    client, findings = find_client(client), list[Finding]()
    workers = list(client.nthreads()) if client else []
    needs, store = dict(LIBRARIES), b""
    try:
        needs |= preflight.pickled(model)[1]
    except ClusterError as error:
        findings.append(_refused("model", error))
    try:
        # With no worker, opening a store that this machine cannot see would wait for one.
        store = _store(data, client) if workers or not client else b""
    except StoreError as error:
        findings.append(_refused("store", error))
    findings += _on_cluster(client, workers, needs, store) if client else _here(needs, store)
    order = ["error", "warning", "ok"].index
    rows = sorted(preflight.merged(findings), key=lambda finding: order(finding.status))
    return pd.DataFrame(map(vars, rows), columns=[field.name for field in fields(Finding)])


def _store(data: Any, client: Any) -> bytes:
    if data is None:
        return b""
    stored = as_dataset(data, needs_target=isinstance(data, tuple), client=client).source.stored()
    return preflight.pickled(stored)[0] if stored.columns else b""


def _refused(check: str, error: Exception) -> Finding:
    return Finding(check, _HERE, "error", *preflight.in_two(error))


def _here(needs: Needs, store: bytes) -> list[Finding]:
    wanted = {name: (preflight.version(name), False) for name in needs}
    return list(preflight.look(wanted, store, _HERE))


def _on_cluster(client: Any, workers: list[str], needs: Needs, store: bytes) -> list[Finding]:
    findings = preflight.on_scheduler(client, {"dask": True, "distributed": True, "dvalid": False})
    findings += preflight.on_workers(client, workers, preflight.with_sources(needs), store)
    if not workers:
        remedy = "Start one, and check again. A study would wait for it."
        findings.append(Finding("workers", "the scheduler", "warning", "It has no worker.", remedy))
    for silent in sorted(set(workers) - {finding.where for finding in findings}):
        remedy = "Let the scheduler reach the worker's port, or restart the worker."
        findings.append(Finding("workers", silent, "error", "It does not answer.", remedy))
    return findings
