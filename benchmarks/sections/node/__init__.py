"""The sections on the node and its controller."""
