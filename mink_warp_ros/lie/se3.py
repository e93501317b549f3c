"""`SE3`: a single pose on the host."""

from typing import Any, Self

import mujoco
import numpy as np
from numpy.typing import ArrayLike

import glass_kernels as glass
from mink_warp_ros.lie.group import UNBOUNDED, Interval, LieGroup, shaped
from mink_warp_ros.lie.so3 import SO3
from mink_warp_ros.model.joints import WXYZ
from mink_warp_ros.model.queries import mocap_id

_ORIGIN = (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)  # An operator's pose has the position first.


def pose_values(poses: Any) -> Any:
    """The wxyz_xyz of an `SE3`, ours or mink's, or of each in a list; anything else, unchanged."""
    if isinstance(poses, list | tuple) and poses and hasattr(poses[0], "wxyz_xyz"):
        return [pose_values(pose) for pose in poses]
    return getattr(poses, "wxyz_xyz", poses)


class SE3(LieGroup):
    """A pose `(R, p)`, as `wxyz_xyz`. A tangent is a twist `(ρ, φ)`, linear first, in m and rad."""

    matrix_dim, parameters_dim, tangent_dim = 4, 7, 6

    def __init__(self, wxyz_xyz: ArrayLike) -> None:
        self.wxyz_xyz = shaped(wxyz_xyz, "wxyz_xyz", 7)

    @classmethod
    def identity(cls) -> Self:
        """The pose with no rotation and no translation."""
        return cls.from_rotation(SO3.identity())

    @classmethod
    def from_rotation_and_translation(cls, rotation: SO3, translation: ArrayLike) -> Self:
        """The pose `x ↦ R x + p`."""
        return cls(np.concatenate([rotation.wxyz, shaped(translation, "translation", 3)]))

    @classmethod
    def from_rotation(cls, rotation: SO3) -> Self:
        """The pose that only rotates, about the origin."""
        return cls.from_rotation_and_translation(rotation, np.zeros(3))

    @classmethod
    def from_translation(cls, translation: ArrayLike) -> Self:
        """The pose that only translates, by three lengths in metres."""
        return cls.from_rotation_and_translation(SO3.identity(), translation)

    @classmethod
    def from_matrix(cls, matrix: ArrayLike) -> Self:
        """The pose of a homogeneous 4x4 matrix."""
        rows = shaped(matrix, "matrix", 4, 4)[:3]
        return cls.from_rotation_and_translation(SO3.from_matrix(rows[:, :3]), rows[:, 3])

    @classmethod
    def from_mocap_id(cls, data: mujoco.MjData, mocap_id: int) -> Self:
        """The pose of a mocap body."""
        return cls(np.concatenate([data.mocap_quat[mocap_id], data.mocap_pos[mocap_id]]))

    @classmethod
    def from_mocap_name(cls, model: mujoco.MjModel, data: mujoco.MjData, mocap_name: str) -> Self:
        """The pose of the mocap body of that name."""
        return cls.from_mocap_id(data, mocap_id(model, mocap_name))

    @classmethod
    def sample_uniform(cls) -> Self:
        """A uniformly random rotation, at a uniformly random point of [−1, 1]³."""
        return cls.from_rotation_and_translation(SO3.sample_uniform(), np.random.uniform(-1, 1, 3))

    def rotation(self) -> SO3:
        """The rotation R."""
        return SO3(self.wxyz_xyz[:4])

    def translation(self) -> np.ndarray:
        """The position p in metres, as a view of `wxyz_xyz`."""
        return self.wxyz_xyz[4:]

    def as_matrix(self) -> np.ndarray:
        """The homogeneous 4x4 matrix."""
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = self.rotation().as_matrix(), self.translation()
        return matrix

    def clamp(
        self,
        x_translation: Interval = UNBOUNDED,
        y_translation: Interval = UNBOUNDED,
        z_translation: Interval = UNBOUNDED,
        roll_radians: Interval = UNBOUNDED,
        pitch_radians: Interval = UNBOUNDED,
        yaw_radians: Interval = UNBOUNDED,
    ) -> Self:
        """The pose with each coordinate and angle clipped to its `(lower, upper)`."""
        lower, upper = zip(x_translation, y_translation, z_translation)
        return self.from_rotation_and_translation(
            self.rotation().clamp(roll_radians, pitch_radians, yaw_radians),
            np.clip(self.translation(), lower, upper),
        )

    def normalize(self) -> Self:
        """The pose with its quaternion scaled to unit length."""
        return self.from_rotation_and_translation(self.rotation().normalize(), self.translation())

    def adjoint(self) -> np.ndarray:
        """The 6x6 adjoint `Ad = (R, [p]R; 0, R)`, with `X·exp(τ) = exp(Ad τ)·X`."""
        rotation = self.rotation().as_matrix()
        return _triangular(rotation, np.array(glass.skew(self.translation().tolist())) @ rotation)

    def parameters(self) -> np.ndarray:
        return self.wxyz_xyz

    def multiply(self, other: Self) -> Self:
        rotation = self.rotation() @ other.rotation()
        return self.from_rotation_and_translation(rotation, self.apply(other.translation()))

    def apply(self, target: ArrayLike) -> np.ndarray:
        return self.rotation().apply(target) + self.translation()

    def inverse(self) -> Self:
        back = self.rotation().inverse()
        return self.from_rotation_and_translation(back, -back.apply(self.translation()))

    @classmethod
    def exp(cls, tangent: ArrayLike) -> Self:
        pose = glass.se3_retract(_ORIGIN, *_twist(tangent), layout=WXYZ)
        return cls([*pose[3:], *pose[:3]])

    def log(self) -> np.ndarray:
        pose = self.wxyz_xyz.tolist()
        return np.concatenate(glass.se3_difference(_ORIGIN, pose[4:] + pose[:4], layout=WXYZ))

    @classmethod
    def rjac(cls, other: ArrayLike) -> np.ndarray:
        return np.array(glass.se3_retract_jacobian_v(*_twist(other)))

    @classmethod
    def rjacinv(cls, other: ArrayLike) -> np.ndarray:
        return _triangular(*map(np.array, glass.se3_right_jacobian_inv_blocks(*_twist(other))))


def _twist(tangent: ArrayLike) -> tuple[list[float], list[float]]:
    twist = shaped(tangent, "a twist", 6).tolist()
    return twist[:3], twist[3:]


def _triangular(diagonal: np.ndarray, corner: np.ndarray) -> np.ndarray:
    return np.block([[diagonal, corner], [np.zeros((3, 3)), diagonal]])
