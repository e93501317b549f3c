"""Operators on rotations and poses: quaternions, SO(3) and SE(3)."""
