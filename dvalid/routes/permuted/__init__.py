"""The same study again and again, on permuted targets."""
