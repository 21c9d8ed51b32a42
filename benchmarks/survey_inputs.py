"""The survey's inputs, in the forms that dvalid and its peers take."""

import tempfile
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd
import zarr
from scipy import sparse
from sklearn.model_selection import GroupKFold, StratifiedKFold

import dvalid as dv


@dataclass(frozen=True)
class Input:
    """Skewed features, and classes that follow a noisy sum of them."""

    n_rows: int
    n_features: int
    n_classes: int = 2
    n_groups: int = 0
    form: str = "array"
    is_weighted: bool = False
    chunks: tuple[int, int] | None = None  # Of a store that zarr itself wrote.

    @cached_property
    def X(self):
        random, shape = np.random.default_rng(1), (self.n_rows, self.n_features)
        if self.form == "sparse":
            return sparse.csr_matrix(sparse.random_array(shape, density=0.002, rng=random))
        X = random.gamma(2, size=shape)
        if self.form == "array":
            return X
        return pd.DataFrame(X * 4).add_prefix("x").astype(int).astype("category")

    @cached_property
    def y(self):
        X = self.X.to_numpy(float) if self.form == "table" else self.X
        signal = X @ (1 / np.arange(1, self.n_features + 1) ** 0.5)
        noisy = signal + np.random.default_rng(2).normal(0, signal.std() / 2, self.n_rows)
        return pd.qcut(noisy, self.n_classes, labels=False)

    @cached_property
    def groups(self):
        random = np.random.default_rng(3)
        return random.integers(self.n_groups, size=self.n_rows) if self.n_groups else None

    @cached_property
    def weights(self):
        return np.random.default_rng(4).gamma(2, size=self.n_rows) if self.is_weighted else None

    @property
    def dataset(self):
        return dv.Dataset(self.X, self.y, groups=self.groups, weights=self.weights)

    @cached_property
    def store(self):
        if self.chunks:
            return self.bare_write()
        self.dataset.to_zarr(path := fresh())
        return path

    def bare_write(self):
        group = zarr.create_group(path := fresh())
        for name, values in (("X", self.X), ("y", self.y)):
            chunks = self.chunks[: values.ndim] if self.chunks else "auto"
            config = {"write_empty_chunks": True}
            group.create_array(name, data=values, chunks=chunks, config=config)
        return path

    def bare_read(self):
        group = zarr.open_group(self.store, mode="r")
        return group["X"][:], group["y"][:]

    @property
    def n_jobs(self):
        """A peer gets all cores, unless they would only slow it down."""
        return -1 if self.n_rows * self.n_features > 10_000 else None

    @property
    def cv(self):
        return (GroupKFold if self.n_groups else StratifiedKFold)(shuffle=True, random_state=0)

    @property
    def options(self):
        """The arguments of scikit-learn's loops."""
        params = {"sample_weight": self.weights} if self.is_weighted else {}
        return {"groups": self.groups, "cv": self.cv, "params": params, "n_jobs": self.n_jobs}


INPUTS = {
    "tiny": Input(120, 5, 3),
    "small": Input(4_000, 12),
    "tall": Input(200_000, 6),
    "wide": Input(300, 10_000),
    "classes": Input(6_000, 10, 200),
    "groups": Input(20_000, 8, n_groups=8_000),
    "categorical": Input(10_000, 16, form="table"),
    "sparse": Input(3_000, 3_000, form="sparse"),
    "weighted": Input(10_000, 16, is_weighted=True),
    "small-chunks": Input(10_000, 16, chunks=(50, 16)),
    "column-chunks": Input(20_000, 40, chunks=(20_000, 1)),
}
folder = cache(tempfile.TemporaryDirectory)


def fresh():
    """Return a path at which there is nothing yet."""
    return f"{tempfile.mkdtemp(dir=folder().name)}/new"
