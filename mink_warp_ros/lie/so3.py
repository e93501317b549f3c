"""`SO3`: a single rotation on the host."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

import glass_kernels as glass
from mink_warp_ros.lie.group import UNBOUNDED, Interval, LieGroup, shaped
from mink_warp_ros.model.joints import WXYZ


class RollPitchYaw(NamedTuple):
    """Angles about the fixed axes, in radians: `R = Rz(yaw)·Ry(pitch)·Rx(roll)`."""

    roll: float
    pitch: float
    yaw: float


class SO3(LieGroup):
    """A rotation, as the unit quaternion `wxyz`. A tangent is a rotation vector in radians."""

    matrix_dim, parameters_dim, tangent_dim = 3, 4, 3

    def __init__(self, wxyz: ArrayLike) -> None:
        self.wxyz = shaped(wxyz, "wxyz", 4)

    @classmethod
    def identity(cls) -> Self:
        """The rotation by no angle."""
        return cls([1, 0, 0, 0])

    @classmethod
    def from_matrix(cls, matrix: ArrayLike) -> Self:
        """The rotation of a 3x3 matrix."""
        return cls(glass.rot_to_quat(shaped(matrix, "matrix", 3, 3).tolist(), layout=WXYZ))

    @classmethod
    def from_x_radians(cls, theta: float) -> Self:
        """The rotation by `theta` radians about x."""
        return cls.exp([theta, 0, 0])

    @classmethod
    def from_y_radians(cls, theta: float) -> Self:
        """The rotation by `theta` radians about y."""
        return cls.exp([0, theta, 0])

    @classmethod
    def from_z_radians(cls, theta: float) -> Self:
        """The rotation by `theta` radians about z."""
        return cls.exp([0, 0, theta])

    @classmethod
    def from_rpy_radians(cls, roll: float, pitch: float, yaw: float) -> Self:
        """The rotation `Rz(yaw)·Ry(pitch)·Rx(roll)`, as in URDF and ROS."""
        return cls.from_z_radians(yaw) @ cls.from_y_radians(pitch) @ cls.from_x_radians(roll)

    @classmethod
    def sample_uniform(cls) -> Self:
        """A uniformly random rotation, from NumPy's global generator."""
        return cls(np.random.standard_normal(4)).normalize()

    def as_matrix(self) -> np.ndarray:
        """The 3x3 matrix."""
        return np.array(glass.quat_to_rot(self.wxyz.tolist(), layout=WXYZ))

    def as_rpy_radians(self) -> RollPitchYaw:
        """The roll, pitch and yaw in radians, with the pitch in [−π/2, π/2]."""
        from transforms3d.euler import quat2euler

        return RollPitchYaw(*quat2euler(self.wxyz, axes="sxyz"))

    def compute_roll_radians(self) -> float:
        """The roll of `as_rpy_radians`."""
        return self.as_rpy_radians().roll

    def compute_pitch_radians(self) -> float:
        """The pitch of `as_rpy_radians`."""
        return self.as_rpy_radians().pitch

    def compute_yaw_radians(self) -> float:
        """The yaw of `as_rpy_radians`."""
        return self.as_rpy_radians().yaw

    def clamp(
        self,
        roll_radians: Interval = UNBOUNDED,
        pitch_radians: Interval = UNBOUNDED,
        yaw_radians: Interval = UNBOUNDED,
    ) -> Self:
        """The rotation with each angle clipped to its `(lower, upper)`."""
        lower, upper = zip(roll_radians, pitch_radians, yaw_radians)
        return self.from_rpy_radians(*np.clip(self.as_rpy_radians(), lower, upper))

    def normalize(self) -> Self:
        """The rotation with its quaternion scaled to unit length."""
        return type(self)(glass.quat_normalize(self.wxyz.tolist(), layout=WXYZ))

    def adjoint(self) -> np.ndarray:
        """The 3x3 adjoint `Ad = R`, with `X·exp(τ) = exp(Ad τ)·X`."""
        return self.as_matrix()

    def parameters(self) -> np.ndarray:
        return self.wxyz

    def multiply(self, other: Self) -> Self:
        return type(self)(glass.quat_mul(self.wxyz.tolist(), other.wxyz.tolist(), layout=WXYZ))

    def apply(self, target: ArrayLike) -> np.ndarray:
        point = shaped(target, "a point", 3).tolist()
        return np.array(glass.quat_rotate(self.wxyz.tolist(), point, layout=WXYZ))

    def inverse(self) -> Self:
        return type(self)(glass.quat_conj(self.wxyz.tolist(), layout=WXYZ))

    @classmethod
    def exp(cls, tangent: ArrayLike) -> Self:
        return cls(glass.quat_exp(_phi(tangent), layout=WXYZ))

    def log(self) -> np.ndarray:
        return np.array(glass.quat_log(self.wxyz.tolist(), layout=WXYZ))

    @classmethod
    def rjac(cls, other: ArrayLike) -> np.ndarray:
        return np.array(glass.so3_right_jacobian(_phi(other)))

    @classmethod
    def rjacinv(cls, other: ArrayLike) -> np.ndarray:
        return np.array(glass.so3_right_jacobian_inv(_phi(other)))


def _phi(tangent: ArrayLike) -> list[float]:
    return list(shaped(tangent, "a rotation vector", 3).tolist())
