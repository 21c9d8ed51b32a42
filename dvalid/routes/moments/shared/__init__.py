"""Many sets of targets, such as permutations, in the same passes over the features."""
