"""A robot, and the `Snapshot` that kernels read at each launch."""

from glass_kernels import jit

from ..robot.model import Robot
from .snapshot import Snapshot


class PairTables:
    """`world` holds the present `Snapshot`, which starts with no obstacles."""

    def __init__(self, robot: Robot) -> None:
        self.robot, self.joints, self.world = robot, robot.joints, jit.Tables(Snapshot(robot))
