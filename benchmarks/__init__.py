"""dvalid beside its peers. Run `make bench`, or `make bench ARGS=forest` for one suite."""
