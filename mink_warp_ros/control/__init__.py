"""Targets, measured state, time-outs, limits on the output and status. Knows nothing of ROS."""
