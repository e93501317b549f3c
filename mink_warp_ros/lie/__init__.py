"""Single rotations and poses on the host, in float64, computed by `glass_kernels`."""

from mink_warp_ros.lie.se3 import SE3
from mink_warp_ros.lie.so3 import SO3

__all__ = ["SE3", "SO3"]
