"""Independent judges and scenarios that the tests and the benchmarks share. Not installed."""
