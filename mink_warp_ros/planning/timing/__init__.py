"""Timing of point-to-point moves, from rest or from a start in motion."""
