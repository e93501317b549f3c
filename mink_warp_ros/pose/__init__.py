"""Pose IK: local descents from many starting configurations, restarted inside one kernel."""

from .result import PoseResult
from .solver import PoseSolver

__all__ = ["PoseResult", "PoseSolver"]
