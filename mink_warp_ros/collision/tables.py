"""A robot, and the `World` that kernels read at each launch."""

from glass_kernels import jit

from .robot import Robot
from .world import World


class PairTables:
    """`world` holds the present `World`, which starts with no obstacles."""

    def __init__(self, robot: Robot) -> None:
        self.robot, self.joints, self.world = robot, robot.joints, jit.Tables(World(robot))
