"""Pose IK: local descents from many starting configurations, restarted inside one kernel."""

from .launcher import PoseResult
from .solver import PoseSolver

__all__ = ["PoseResult", "PoseSolver"]
