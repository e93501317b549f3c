"""Checks and stores what arrives between ticks: targets and joint states."""
