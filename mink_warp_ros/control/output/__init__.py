"""Turns a step into a command that keeps the limits and is clear of the scene."""
