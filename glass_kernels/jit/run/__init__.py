"""Compiles kernels, binds them to arrays and launches them."""
