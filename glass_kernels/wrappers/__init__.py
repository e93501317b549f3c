"""Host code that runs an operator over arrays, or turns it into a Warp function."""
