"""Joint ranges, per dof."""

from collections.abc import Callable

import mujoco
import numpy as np

from .joints import Joints


def ranges_within(
    model: mujoco.MjModel, margin: float, error: Callable[[str], Exception]
) -> tuple[np.ndarray, np.ndarray]:
    """(nv,) lower and upper ends, `margin` inside the model's; infinite where there are none.

    A ball joint's largest angle is the upper end of its first dof.
    """
    lower, upper = np.full(model.nv, -np.inf), np.full(model.nv, np.inf)
    for joint in Joints(model):
        lower[joint.dof] = joint.lower + margin if joint.is_scalar or not joint.limited else 0.0
        upper[joint.dof] = joint.upper - margin
        if not lower[joint.dof] <= upper[joint.dof]:
            raise error(f"min_distance_from_limits={margin} leaves joint {joint.name!r} no range")
    return lower, upper
