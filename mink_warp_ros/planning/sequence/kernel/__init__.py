"""Traced code for sequences."""
