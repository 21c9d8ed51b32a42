"""Splits as functions of the row number. Pure NumPy on blocks of rows."""
