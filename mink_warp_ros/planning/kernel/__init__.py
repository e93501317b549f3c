"""Traced code: search, shortening, timing and proof of a move, in one launch."""
