"""`LogisticRegression(solver="newton-cholesky")`: one read for each Newton step of all fits."""
