"""Joints for a pose, from anywhere: many short descents, restarted inside one kernel."""

from .result import PoseResult
from .solver import PoseSolver

__all__ = ["PoseResult", "PoseSolver"]
