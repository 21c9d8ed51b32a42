"""A ridge sweep and a forest on a store that is larger than the memory they are given.

It writes big.zarr to the current folder: 2 GB by default. Pass a number of rows for another size.
The memory limit is 500 MB.
"""

import sys

import dask.array as da
from sklearn.linear_model import Ridge
from sklearn.svm import SVR

import dvalid as dv

n_rows = int(sys.argv[1]) if sys.argv[1:] else 5_000_000
random = da.random.default_rng(0)
X = random.standard_normal((n_rows, 50), chunks=(n_rows // 100, 50))
y = X[:, 0] + X[:, 1] * X[:, 2] + random.standard_normal(n_rows, chunks=n_rows // 100)
data, limit = dv.Dataset(X, y).to_zarr("big.zarr", chunk_rows=n_rows // 500), "500MB"

print(dv.plan(SVR(), data, memory_limit=limit), end="\n\n")  # Refused, with the ways out.

grid = {"alpha": [1, n_rows / 10, n_rows]}
print(dv.summary(dv.sweep(Ridge(), data, grid=grid, metrics="mse", memory_limit=limit)), end="\n\n")

forest = dv.ForestRegressor(4, min_samples_leaf=n_rows // 500)
print(dv.summary(dv.oob_error(forest, data, metrics="mse", in_bag="skip", memory_limit=limit)))
