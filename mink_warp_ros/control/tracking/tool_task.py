"""The task that the solvers are given for each frame."""

from glass_kernels.vectors import scale
from mink_warp_ros.model.frames import Frame
from mink_warp_ros.model.goal import FrameGoal
from mink_warp_ros.model.kinematics import Kinematics, Matrix, Pose, Vector
from mink_warp_ros.runtime.inputs import Setting
from mink_warp_ros.tasks import TargetedTask
from mink_warp_ros.transforms import IDENTITY


class ToolTask(TargetedTask):
    """A `FrameTask` for the tool at `offset`, which may change at run time.

    A world's target is its pose, then a factor on its orientation's costs.
    """

    k = 6
    target_width = 8
    offset = Setting()

    def __init__(self, frame: Frame) -> None:
        super().__init__()
        self._frame, self.offset = frame, IDENTITY

    def linearize(self, kinematics: Kinematics) -> tuple[Vector, Matrix]:
        *pose, weight = self.target.load()
        goal = FrameGoal(self._frame, offset=Pose.from_wxyz_xyz(self.offset))
        error, rows = goal.twist(kinematics, Pose.from_wxyz_xyz(pose), Frame(0))
        weighted = [scale(weight, row) for row in rows[3:]]
        return (*error[:3], *scale(weight, error[3:])), [*rows[:3], *weighted]
