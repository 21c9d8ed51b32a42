"""The route of `Search`: double cross-validation."""
