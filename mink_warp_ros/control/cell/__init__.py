"""Arms that share a cell: the space that each owns, and who waits for whom."""
