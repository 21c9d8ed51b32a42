"""Finished work, kept in a folder or an object store. See docs/checkpoints.md."""
