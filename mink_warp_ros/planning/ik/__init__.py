"""Traced code: finds and ranks the joint solutions of a goal pose."""
