"""Motion planning: paths that are clear of obstacles, and timed motions along them."""

from .cell.planner import CellPlanner, CellResult
from .planner import MotionPlanner
from .result import MotionResult, PathResult, PlanStatus

__all__ = ["CellPlanner", "CellResult", "MotionPlanner", "MotionResult", "PathResult", "PlanStatus"]
