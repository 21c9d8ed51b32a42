"""Ingesting CSV, beside merely reading it into memory; and the memory that a 2 GB file takes."""

import resource
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.harness import apart, figure, timed, verdict


def tall(rng, n_rows=500_000):
    floats = {f"x{i}": rng.normal(size=n_rows).round(6) for i in range(14)}
    return floats | {f"n{i}": rng.integers(0, 1000, n_rows) for i in range(5)}


def wide(rng, n_rows=5_000):
    return {str(400 + i / 2): rng.random(n_rows).round(6) for i in range(2_000)}


def text(rng, n_rows=500_000):
    sizes = [3, 3, 10, 10, 30, 30, 100, 100, 1_000, 5_000]
    return {
        f"t{i}": pa.array([f"label {k:x} of t{i}" for k in range(size)]).take(
            rng.integers(0, size, n_rows)
        )
        for i, size in enumerate(sizes)
    }


def save(make, path, least_bytes=0):
    rng = np.random.default_rng(0)
    table = pa.table(make(rng))
    csv.write_csv(table.append_column("y", pa.array(rng.normal(size=len(table)).round(4))), path)
    body = path.read_bytes().partition(b"\n")[2]
    with path.open("ab") as file:
        while file.tell() < least_bytes:
            file.write(body)


def seconds(path, reader):
    import pandas as pd

    import dvalid as dv

    ingest, store = dv.ingest, path.with_suffix(".zarr")
    calls = {
        "dvalid": lambda: ingest(path, store, target="y", overwrite=True),
        "pyarrow": lambda: csv.read_csv(path),
        "pandas": lambda: pd.read_csv(path),
    }
    return timed(calls[reader])[0]


def peak(path):
    import dvalid as dv

    taken, _ = timed(lambda: dv.ingest(path, path.with_suffix(".zarr"), target="y"), 1)
    most = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return taken, most / (2**20 if sys.platform == "darwin" else 2**10)


def speed(folder):
    for make in (tall, wide, text):
        apart(save, make, path := folder / f"{make.__name__}.csv")
        ours, arrow, pandas = (apart(seconds, path, r) for r in ("dvalid", "pyarrow", "pandas"))
        yield figure(
            f"ingest {make.__name__} CSV, {path.stat().st_size / 1e6:.0f} MB",
            f"dvalid {ours:.3g} s; reading alone: pyarrow {arrow:.3g} s, pandas {pandas:.3g} s",
        )


def memory(folder):
    apart(save, tall, path := folder / "large.csv", 2e9)
    taken, most = apart(peak, path)
    yield verdict(
        f"ingest tall CSV, {path.stat().st_size / 1e9:.2f} GB",
        f"{taken:.3g} s, peak {most:.0f} MiB (limit 1024)",
        most < 1024,
    )


def run(parts=(speed, memory)):
    folder = Path(tempfile.mkdtemp())
    try:
        for part in parts:
            yield from part(folder)
    finally:
        shutil.rmtree(folder)
