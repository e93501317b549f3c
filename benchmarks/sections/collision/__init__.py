"""The sections on collision checking: its speed, and the safety of its answers."""
