"""Conversions between ROS messages and the library's values."""
