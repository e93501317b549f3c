"""Traced scalars, and the graph that records a formula."""
