"""Reads the robot and the scene from parameters. It needs no ROS, so the command line uses it."""
