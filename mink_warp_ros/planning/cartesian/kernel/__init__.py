"""Traced code for tool paths."""
