"""What all kernels share: how they are compiled, and operations that Numba does not spell."""
