"""Simulated robots and private ROS graphs that drive the controller and the node."""
