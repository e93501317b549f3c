"""Planned moves, from a goal to the commands that follow its plan."""
