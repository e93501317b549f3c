"""Traced code: distances, collision tests and proofs over the tables of a scene's snapshot."""
