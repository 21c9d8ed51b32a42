"""Any estimator: cloned and fitted on each fold, as the plain loop would."""
