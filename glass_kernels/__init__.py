"""Robotics operators on NVIDIA Warp.

Each operator is one formula. Called directly it works on one problem, of floats or of traced
scalars. `batched` runs it over arrays, and `thread`, `warp` and `block` turn it into a function
for the caller's own Warp kernel. Start with docs/glass-conventions.md.
"""

from .conventions import ErrorFrame, QuatLayout
from .geometry import (
    frame_from_vector,
    segment_segment_closest,
    sphere_box_dist,
    sphere_sphere_dist,
    transform_sphere,
)
from .quaternion import (
    quat_conj,
    quat_exp,
    quat_log,
    quat_mul,
    quat_normalize,
    quat_retract,
    quat_rotate,
    quat_to_basis,
    quat_to_rot,
    rot_to_quat,
)
from .se3 import (
    se3_difference,
    se3_exp,
    se3_log,
    se3_Q_block,
    se3_retract,
    se3_retract_hessian,
    se3_retract_jacobian_q,
    se3_retract_jacobian_v,
    se3_right_jacobian_inv_blocks,
)
from .so3 import (
    skew,
    so3_exp,
    so3_left_jacobian,
    so3_left_jacobian_inv,
    so3_log,
    so3_right_jacobian,
    so3_right_jacobian_inv,
)
from .vectors import Matrix

__all__ = [
    "ErrorFrame",
    "Matrix",
    "QuatLayout",
    "frame_from_vector",
    "quat_conj",
    "quat_exp",
    "quat_log",
    "quat_mul",
    "quat_normalize",
    "quat_retract",
    "quat_rotate",
    "quat_to_basis",
    "quat_to_rot",
    "rot_to_quat",
    "se3_Q_block",
    "se3_difference",
    "se3_exp",
    "se3_log",
    "se3_retract",
    "se3_retract_hessian",
    "se3_retract_jacobian_q",
    "se3_retract_jacobian_v",
    "se3_right_jacobian_inv_blocks",
    "segment_segment_closest",
    "skew",
    "so3_exp",
    "so3_left_jacobian",
    "so3_left_jacobian_inv",
    "so3_log",
    "so3_right_jacobian",
    "so3_right_jacobian_inv",
    "sphere_box_dist",
    "sphere_sphere_dist",
    "transform_sphere",
]
