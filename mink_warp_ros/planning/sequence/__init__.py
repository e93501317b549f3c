"""Sequences: moves, lines, arcs and grasps that are planned as one motion."""
