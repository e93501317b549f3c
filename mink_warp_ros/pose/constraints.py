"""Residual rows that make a pose search keep the model's constraints, such as a closed loop."""

import mujoco

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import dot, neg, norm, sub

from ..exceptions import ModelError
from ..model.constraints import Constraint, tendon_path
from ..model.frames import find_frame
from ..model.goal import GoalRows
from ..model.kinematics import Kinematics, Vector
from ..tasks import EqualityConstraintTask, Robot

TOLERANCE = 1e-4
"""A solution meets the constraints to this many m or rad, or to the position tolerance if that is
tighter. Tendons are held this far inside their ranges, so that they never pass an end."""

_Eq, _Wrap = mujoco.mjtEq, mujoco.mjtWrap


def check_supported(model: mujoco.MjModel, constraints: list[Constraint]) -> None:
    """Raises `ModelError` for a flex equality, or a tendon that wraps round a geom."""
    for c in constraints:
        kinds = {kind for tendon in c.tendons for kind, *_ in tendon_path(model, tendon)}
        wraps = kinds & {_Wrap.mjWRAP_SPHERE.value, _Wrap.mjWRAP_CYLINDER.value}
        if wraps or (c.equality is not None and model.eq_type[c.equality] > _Eq.mjEQ_TENDON.value):
            cause = "a tendon that wraps round a geom" if wraps else "a flex"
            raise ModelError(
                f"pose IK cannot keep {c.description}, since it is on {cause}: switch it off in "
                "the model, or leave its joints out of 'joints'"
            )


def constraint_rows(kinematics: Kinematics, constraints: list[Constraint]) -> GoalRows:
    """Returns the traced residuals of the constraints, as MuJoCo defines them, with Jacobians."""
    robot = Robot(kinematics)
    error = [row for constraint in constraints for row in _residual(robot, constraint)]
    return GoalRows(neg(error), robot.jacobian(error), dot(error, error))


def _residual(robot: Robot, constraint: Constraint) -> Vector:
    """Returns the rows of one constraint: a tendon's limit or equality, or another equality."""
    model, equality = robot.model, constraint.equality
    lengths = [_length(robot, tendon) for tendon in constraint.tendons]
    if equality is None:
        lower, upper = model.tendon_range[constraint.tendons[0]].tolist()
        inside = min(TOLERANCE, 0.5 * (upper - lower))
        return [lengths[0] - jit.clip(lengths[0], lower + inside, upper - inside)]
    if not lengths:
        return EqualityConstraintTask(model, 1.0, [equality]).error(robot)
    first, second, *_ = *sub(lengths, model.tendon_length0[constraint.tendons].tolist()), 0.0
    return [first - jit.polynomial(second, model.eq_data[equality, :5].tolist())]


def _length(robot: Robot, tendon: int) -> Scalar:
    """Returns the length of a fixed or spatial tendon."""
    model, length, divisor, last = robot.model, 0.0, 1.0, None
    for kind, index, coefficient in tendon_path(model, tendon):
        if kind == _Wrap.mjWRAP_JOINT:
            length = length + coefficient * robot.q[model.jnt_qposadr[index]]
        elif kind == _Wrap.mjWRAP_PULLEY:  # starts a new branch
            divisor, last = coefficient, None
        else:
            point = robot.pose(find_frame(model, index, "site")).position
            length = length + (0.0 if last is None else norm(sub(point, last)) / divisor)
            last = point
    return length
