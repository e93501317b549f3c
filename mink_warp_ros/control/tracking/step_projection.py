"""Makes the step of a backend that knows no obstacles keep clear of them.

The constrained solver is given a second problem, whose unconstrained minimum is exactly that step:
each aim's target is where the step takes it to first order, and the spring is centred on the step.
Its answer is the nearest step that keeps the margins. In free space that is the backend's own.
"""

import glass_kernels as glass
from glass_kernels.vectors import add, scale
from mink_warp_ros.control.output.profile import Vector
from mink_warp_ros.control.records import Aiming, Setup, Start
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.model.goal import pose_error
from mink_warp_ros.transforms import WXYZ, WxyzXyz, compose

_PROBE = 1e-5  # the share of the step over which a twist is differenced, in float64


def linear_targets(
    robot: RobotModel, setup: Setup, start: Start, aiming: Aiming, step: Vector
) -> list[WxyzXyz]:
    """For each aim, the pose whose error a linearised solver removes by taking `step`."""
    probe = robot.qpos(start.q, start.q, add(start.profile.position, scale(_PROBE, step)))
    targets = []
    for tip, moved in zip(aiming.tips, robot.poses(setup.offsets, probe)):
        shift, turn = (scale(1 / _PROBE, part) for part in pose_error(tip, moved, [1.0] * 6))
        position = glass.se3_exp(shift, turn)[1]
        targets.append(compose(tip, (*glass.quat_exp(turn, layout=WXYZ), *position)))
    return targets
