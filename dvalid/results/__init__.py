"""The xarray layouts of results, and what reads them."""
