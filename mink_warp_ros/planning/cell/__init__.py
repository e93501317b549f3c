"""Arms that share a cell: the space that each sweeps, and plans that keep out of it."""
