"""Which joints stay still because they have nothing to do with a target.

An arm whose frame has no target does not move, and nor does a torso that carries it. Where one
frame lies on the way to another, or a floating base or the centre of mass ties all of them
together, a frame can hold its pose only by moving its joints. The solver then sees to that.
"""

from functools import reduce
from operator import and_, or_

from glass_kernels.jit import Scalar
from mink_warp_ros.control.output.profile import Vector
from mink_warp_ros.control.records import HOLD, JOINTS, Setup
from mink_warp_ros.control.robot import RobotModel


def idle_coordinates(robot: RobotModel, setup: Setup, modes: Vector) -> list[Scalar]:
    """For each coordinate, whether it has to stay still while frames head for poses or jog."""
    chains = [set(span.coordinates) for span in robot.spans]
    if robot.floating or robot.com:
        return [False] * len(robot.dofs)

    def is_idle(own: set[int]) -> Scalar:
        nested = [mode for mode, chain in zip(modes, chains) if chain <= own or own <= chain]
        return reduce(and_, (mode == HOLD for mode in nested))

    idle = [is_idle(chain) for chain in chains]
    # A joint that moves no frame has a goal only in the posture.
    spare = (setup.posture_cost == 0) & (modes[0] < JOINTS)
    moved = ([x for x, chain in zip(idle, chains) if i in chain] for i in range(len(robot.dofs)))
    return [reduce(or_, flags or [spare]) for flags in moved]
