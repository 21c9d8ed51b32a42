"""Models that learn from rows as they go by, and so need no training set in memory."""
