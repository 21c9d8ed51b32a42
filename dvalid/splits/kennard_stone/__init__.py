"""Kennard and Stone's sampling: exact, block by block, with one distance for each row."""
