"""Errors between orientations and between poses, and a robust loss for them."""

import math

from .. import jit
from ..conventions import ErrorFrame, Pose7, Quat, QuatLayout, Real
from ..jit import Scalar
from ..vectors import Vector, norm, sub
from .quaternion import XYZW, quat_conj, quat_log, quat_mul, split

LOCAL = ErrorFrame.LOCAL


def quat_error(
    q: Quat, q_des: Quat, *, layout: QuatLayout = XYZW, frame: ErrorFrame = LOCAL
) -> Vector:
    """The rotation vector (rad) from q_des to q: ``log(q_des* ⊗ q)``, or ``log(q ⊗ q_des*)``."""
    back = quat_conj(q_des, layout=layout)
    factors = (back, q) if ErrorFrame(frame) is LOCAL else (q, back)
    return quat_log(quat_mul(*factors, layout=layout), layout=layout)


def pose_error(
    pose: Pose7, pose_des: Pose7, *, layout: QuatLayout = XYZW, frame: ErrorFrame = LOCAL
) -> Vector:
    """The six numbers ``(p - p_des, quat_error)``. `frame` affects only the last three."""
    now, wanted = tuple(pose), tuple(pose_des)
    return (*sub(now[:3], wanted[:3]), *quat_error(now[3:], wanted[3:], layout=layout, frame=frame))


def quat_angle(q: Quat, q_des: Quat, *, layout: QuatLayout = XYZW) -> Scalar:
    """The angle between two orientations, in [0, π]."""
    v, w = split(quat_mul(quat_conj(q_des, layout=layout), q, layout=layout), layout)
    return 2.0 * jit.atan2(norm(v), abs(w))


def log_cosh(x: Real) -> Scalar:
    """The robust loss ``ln cosh x``, which neither overflows far out nor cancels near 0."""
    near = abs(x) < 1.0
    m = jit.expm1(-abs(x))
    decay = 1.0 + m  # exp(-|x|)
    cosh_less_one = 0.5 * m * m / jit.select(near, decay, 1.0)
    rest = jit.log1p(jit.select(near, cosh_less_one, decay * decay))
    return rest + jit.select(near, 0.0, abs(x) - math.log(2.0))


def log_cosh_grad(x: Real) -> Scalar:
    """The derivative of `log_cosh`: ``tanh x``."""
    return jit.tanh(x)
