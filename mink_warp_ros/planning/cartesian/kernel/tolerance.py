"""How far a tool may be from the lines of its path, and from their last pose."""

from typing import NamedTuple

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar

_USUAL = (1e-4, 1e-3)  # m and rad: the planner's default tolerances
_WIDER = 5.0  # times those, on the way: room for rounding corners and for passing singularities


class PathTolerance(NamedTuple):
    """Distances in metres, and angles as chords. The fields may be traced.

    Attributes:
        distance: The most by which a tool may leave the lines.
        angle: The same for its orientation, beyond `free_angle`.
        free_angle: What a loose orientation tolerance allows in addition.
        end_distance: The most by which it may miss the last pose. Likewise `end_angle`.
    """

    distance: Scalar
    angle: Scalar
    free_angle: Scalar
    end_distance: Scalar
    end_angle: Scalar

    @staticmethod
    def of(position: float, orientation: float) -> "PathTolerance":
        """Returns the tolerance of a path for a planner's two tolerances."""
        distance, angle = _WIDER * min(position, _USUAL[0]), _WIDER * min(orientation, _USUAL[1])
        free_angle = max(orientation - _USUAL[1], 0.0)
        return PathTolerance(distance, angle, free_angle, min(position, distance), orientation)

    def share(self, distance: Scalar, angle: Scalar) -> Scalar:
        """Returns how much of the tolerance these errors use, for arrays or traced scalars."""
        larger = np.maximum if isinstance(distance, np.ndarray) else jit.maximum
        return larger(distance / self.distance, (angle - self.free_angle) / self.angle)
