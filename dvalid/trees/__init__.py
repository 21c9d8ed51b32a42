"""Bagged trees on binned rows, in NumPy and Numba."""
