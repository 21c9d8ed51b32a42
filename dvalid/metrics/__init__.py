"""Metrics as mergeable states. Pure NumPy on blocks of rows."""
