"""Trajectories that come in a goal: an earlier plan, or that of another planner."""
