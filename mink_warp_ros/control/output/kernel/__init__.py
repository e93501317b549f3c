"""Traced code that keeps a command inside the limits."""
