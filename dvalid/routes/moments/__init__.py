"""Linear and Gaussian models, fitted from the means and cross-products of the rows."""
