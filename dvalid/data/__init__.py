"""Datasets: lazy views of arrays, tables and zarr stores, read in blocks of rows."""
