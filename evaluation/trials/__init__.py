"""Seeded scenarios that the tests and the benchmarks share."""
