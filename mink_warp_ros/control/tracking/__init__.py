"""Traced code: turns a target into the step that the joints should take on this tick."""
