"""Motion planning: paths that are clear of obstacles, and timed motions along them."""

from .planner import MotionPlanner
from .result import MotionResult, PathResult, PlanStatus

__all__ = ["MotionPlanner", "MotionResult", "PathResult", "PlanStatus"]
