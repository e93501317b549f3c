"""In a trace: a step that shifts each tool in a random direction, and hardly turns it.

A hand in a shelf or a box has room for few steps that are random in the joints, but for many of
these. They lean towards the robot's base, since that is where the arm came in.
"""

from glass_kernels.jit import Scalar
from glass_kernels.vectors import add, norm, scale, sub

from ...model.kinematics import Kinematics, Vector
from ...pose.descent import least_norm
from ..limbs import Movable
from ..space import Space
from .layout import Rng

_LENGTH = 0.28  # of the robot's size
_INWARD = 0.7  # added to a direction whose entries are drawn from −1 to 1
_SHIFT_DAMPING, _TURN_DAMPING = 0.005, 0.1  # times the size squared, and as it is


def slid(space: Space, movable: Movable, kinematics: Kinematics, rng: Rng) -> list[Scalar]:
    """The point that one damped least-squares step reaches, within the ranges."""
    group = space.group
    x = group.positions(kinematics.q)
    for tool in space.tools:
        if chain := [joint for joint in group.tree.above(tool.body) if joint.dof in group.source]:
            tip, base = (
                kinematics.pose(tool).position,
                kinematics.body_pose(chain[-1].body).position,
            )
            way: Vector = [2.0 * rng.uniform() - 1.0 for _ in range(3)]
            way = add(way, _with_length(_INWARD, sub(base, tip)))
            rows = [group.reduce(row) for row in kinematics.world_jacobian(tool.body, tip)]
            damping = [_SHIFT_DAMPING * space.size**2] * 3 + [_TURN_DAMPING] * 3
            shift = _with_length(_LENGTH * space.size, way)
            x = list(add(x, least_norm(movable.columns(rows), [*shift, 0.0, 0.0, 0.0], damping)))
    return movable.clip(x)


def _with_length(length: float, v: Vector) -> Vector:
    return scale(length / (norm(v) + 1e-6), v)
