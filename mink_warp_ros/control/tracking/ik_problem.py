"""Writes one robot's IK problem into the solvers' input arrays, and reads the step back.

The problem has a task for each target frame, then a spring in joint space, and bounds on the step.
`ik_step.py` binds the arrays: "start", ("target", i) for task i, "lower", "upper" and "step".
"""

import math
from collections.abc import Hashable, Sequence

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.jit import Scalar, select
from glass_kernels.vectors import add, scale
from mink_warp_ros.control.output.kernel.rate_limiter import goal_range
from mink_warp_ros.control.records import Records
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.tracking.convergence import nudge
from mink_warp_ros.control.tracking.joint_target import idle_coordinates, is_in_joints
from mink_warp_ros.control.tracking.pose_target import Intermediate, tips_at
from mink_warp_ros.control.tracking.singularity import firmness, pull
from mink_warp_ros.model.frames import Frame
from mink_warp_ros.model.goal import FrameGoal, pose_error
from mink_warp_ros.model.kinematics import Kinematics, Matrix, Pose, Vector
from mink_warp_ros.runtime.inputs import Setting
from mink_warp_ros.tasks import TargetedTask
from mink_warp_ros.transforms import IDENTITY, WXYZ, WxyzXyz, compose

_PROBE = 1e-5  # the share of the step over which a twist is differenced, in float64


class ToolTask(TargetedTask):
    """A `FrameTask` for the tool at `offset`, which may change at run time.

    A world's target is its pose, then a factor on its orientation's costs.
    """

    k = 6
    target_width = 8
    offset = Setting()

    def __init__(self, frame: Frame) -> None:
        super().__init__()
        self._frame = frame
        self.offset = IDENTITY

    def linearize(self, kinematics: Kinematics) -> tuple[Vector, Matrix]:
        *pose, weight = self.target.load()
        goal = FrameGoal(self._frame, offset=Pose.from_wxyz_xyz(self.offset))
        error, rows = goal.twist(kinematics, Pose.from_wxyz_xyz(pose), Frame(0))
        weighted = [scale(weight, row) for row in rows[3:]]
        return (*error[:3], *scale(weight, error[3:])), [*rows[:3], *weighted]


def store_problem(robot: RobotModel, now: Records, near: Intermediate) -> None:
    """Writes the problem of this tick."""
    setup, start, active, progress = now.setup, now.start, now.active, now.progress
    x, in_joints = start.profile.position, is_in_joints(active.modes)
    centre = robot.wrapped(x)
    _store("start", robot.qpos(start.q, start.q, centre))
    _store_poses(robot, near.poses, near.orientation_weights)

    # The damping and the posture task are two springs, which add up to one.
    stiffness = [progress.damping_factor * mu for mu in near.damping]
    count, firm = len(robot.joints), firmness(now)
    for i, aside in enumerate(add(nudge(progress, count), pull(now, count))):
        posture = select(jit.is_finite(active.posture[i]), active.posture[i], x[i])
        stiffness[i] = stiffness[i] + firm + setup.posture_cost**2
        share = setup.posture_cost**2 / stiffness[i]
        aside = aside + share * robot.difference(i, posture, x[i])
        centre[i] = centre[i] + select(in_joints, near.step[i] / progress.damping_factor, aside)
    spring = [*robot.qpos(start.q, start.q, centre), *map(jit.sqrt, stiffness)]
    _store(("target", robot.target_count), spring)

    idle = idle_coordinates(robot, setup, active.modes)
    for key, ends, sign in zip(("lower", "upper"), goal_range(setup.limits), (-1, 1)):
        bounds = [sign * math.inf] * robot.model.nv
        for dof, end, value, step, stays in zip(robot.dofs, ends, x, near.step, idle):
            bound = select(in_joints, select(sign * step > 0, step, 0.0), end - value)
            bounds[dof] = select(now.supervision.driving, select(stays, step, bound), bounds[dof])
        _store(key, bounds)


def store_projection(robot: RobotModel, now: Records) -> tuple[()]:
    """A stage that writes a second problem, for the step of a backend that knows no obstacles.

    Its unconstrained minimum is exactly that step: each frame's target is where the step takes it
    to first order, and the spring is centred on the step. So the constrained solver's answer is the
    nearest step that keeps the margins, which in free space is the backend's own.
    """
    start, step = now.start, load_step(robot)
    x = start.profile.position
    targets = []
    for tip, moved in zip(now.active.tips, tips_at(robot, now, add(x, scale(_PROBE, step)))):
        shift, turn = (scale(1 / _PROBE, part) for part in pose_error(tip, moved, [1.0] * 6))
        position = glass.se3_exp(shift, turn)[1]
        targets.append(compose(tip, (*glass.quat_exp(turn, layout=WXYZ), *position)))
    weights = [_load(("target", i), ToolTask.target_width)[-1] for i in range(len(robot.frames))]
    _store_poses(robot, targets, weights)

    nq, centre = robot.model.nq, add(robot.wrapped(x), step)
    roots = _load(("target", robot.target_count), nq + len(robot.dofs))[nq:]
    _store(("target", robot.target_count), [*robot.qpos(start.q, start.q, centre), *roots])
    return ()


def load_step(robot: RobotModel) -> list[Scalar]:
    """Returns the solver's step, over the commanded coordinates."""
    step = _load("step", robot.model.nv)
    return [jit.cast(step[dof], jit.FLOAT64) for dof in robot.dofs]


def _store_poses(robot: RobotModel, poses: Sequence[WxyzXyz], weights: Vector) -> None:
    for i, pose in enumerate(poses):  # The centre of mass comes last, and has only a position.
        _store(("target", i), (*pose, weights[i]) if i < len(robot.frames) else pose[4:])


def _load(key: Hashable, width: int) -> list[Scalar]:
    return list(jit.rows(key, width, jit.FLOAT32).load())


def _store(key: Hashable, values: Vector) -> None:
    jit.rows(key, len(values), jit.FLOAT32).store(values)
