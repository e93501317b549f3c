"""Position first, for a frame that fewer than six joints move.

Such an arm cannot have most orientations, and a weighted sum of errors would give up position for
them. So the pull of the orientation is capped at a small share of the position's own pull. It can
then never hold the tip away from its position, yet it moves the joints that are to spare at full
speed, because the damping shrinks with the same pull. The cap lifts as the angle closes, so a pose
that the arm can have is reached in full.
"""

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import norm
from mink_warp_ros.control.output.profile import TINY, largest
from mink_warp_ros.control.records import Setup
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.model.kinematics import Vector

PULL_SHARE = 0.015  # of the position's pull: less than any lever but one close to a singularity
LEAST_PULL = 0.025  # tolerances: on a lever of a quarter of the arm, it costs a tenth of one
PULL_TOLERANCES = (1e-4, 1e-3)  # m: the range in which that follows `position_tolerance`


def has_few_joints(robot: RobotModel, aim: int) -> bool:
    return aim < len(robot.frames) and len(robot.spans[aim].coordinates) < 6


def is_position_first(robot: RobotModel, setup: Setup, aim: int) -> Scalar:
    """Whether that aim's orientation yields. One that was given the higher cost does not."""
    if not has_few_joints(robot, aim):
        return False
    position, orientation = largest(setup.costs[aim][:3]), largest(setup.costs[aim][3:])
    return setup.position_first & (orientation > 0) & (orientation <= position)


def orientation_weight(setup: Setup, costs: Vector, force: Vector, length: float) -> Scalar:
    """The factor on the orientation's costs that caps its pull. `force` is cost² times error."""
    tolerance = jit.clip(setup.position_tolerance, *PULL_TOLERANCES)
    least = LEAST_PULL * tolerance * largest(costs[:3]) ** 2
    most = length * (PULL_SHARE * norm(force[:3]) + least)
    return jit.sqrt(jit.minimum(most / (norm(force[3:]) + TINY), 1.0))
