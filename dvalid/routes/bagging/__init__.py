"""Bagged models: grown by tree, and scored by block of rows."""
