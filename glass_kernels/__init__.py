"""Robotics operators on NVIDIA Warp."""
