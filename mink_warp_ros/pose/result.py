"""The result of a pose query."""

from typing import Any, NamedTuple


class PoseResult(NamedTuple):
    """Joints for each target: NumPy arrays, or Warp arrays if the targets were on a GPU.

    Attributes:
        q: (n, nq) float64. Where `success` is false, the closest found; do not command it.
        success: (n,) bool. Whether q meets the tolerances, the limits and the model's
            constraints, and collides nowhere.
        position_error: (n,) metres, of the worst frame. NaN for a row that was not valid.
        orientation_error: (n,) radians, likewise.
    """

    q: Any
    success: Any
    position_error: Any
    orientation_error: Any
