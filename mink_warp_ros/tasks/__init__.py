"""Tasks: the errors that a solver drives to zero."""

from .axis_tasks import AxisAlignTask, LookAtTask
from .com_task import ComTask
from .equality_task import EqualityConstraintTask
from .frame_task import FrameTask, RelativeFrameTask
from .joint_tasks import ConfigurationLimitTask, DampingTask, JointLimitTask, PostureTask
from .robot import Robot
from .task import TargetedTask, Task

__all__ = [
    "AxisAlignTask",
    "ComTask",
    "ConfigurationLimitTask",
    "DampingTask",
    "EqualityConstraintTask",
    "FrameTask",
    "JointLimitTask",
    "LookAtTask",
    "PostureTask",
    "RelativeFrameTask",
    "Robot",
    "TargetedTask",
    "Task",
]
