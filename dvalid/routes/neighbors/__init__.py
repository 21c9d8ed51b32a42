"""k-nearest neighbours: every k and every fold from one exact search."""
