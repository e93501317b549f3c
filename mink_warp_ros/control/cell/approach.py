"""Whether a command of tracking keeps clear of a neighbour, its braking tail included.

A command must keep the margin. A link that is nearer already may move, but no nearer.
"""

import numpy as np

from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.planning.cell import pairs
from mink_warp_ros.planning.cell.outline import Outline
from mink_warp_ros.planning.cell.sweep import Sweep, sample_times
from mink_warp_ros.trajectory import Trajectory
from mink_warp_ros.transforms import WxyzXyz

_BETWEEN = 0.5  # of the distance that the samples keep, which must be proved between them too
_CREEP = 0.01  # m between samples, at which an arm may leave a shape whose capsules it overlaps
_ROUNDING = 1e-6  # m


class Command:
    """The space of one command. Its fine capsules are placed only where the coarse do not do.

    Args:
        q: The whole configuration at its start.

    Attributes:
        positions: The commanded joints at each sample.
    """

    def __init__(
        self,
        robot_model: RobotModel,
        outline: Outline,
        base: WxyzXyz,
        curve: Trajectory,
        q: np.ndarray,
    ) -> None:
        times, step = sample_times([curve], outline.levers)
        x = curve.at(curve.times[0] + times)[0]
        self.positions = x[:, : len(robot_model.joints)]
        if robot_model.floating:
            rows = np.array([robot_model.qpos(q.tolist(), q.tolist(), row) for row in x.tolist()])
        else:
            rows = robot_model.group.configurations(x, q)
        self.sweep = Sweep(outline, rows, base, step, times, outline.coarse)

    def keeps_clear(
        self, other: Sweep, samples: slice, exempt: pairs.Pairs, margin: float, is_shape: bool
    ) -> bool:
        """Returns whether it may pass some samples of a neighbour's: its shape, or a claim."""
        coarse = self.sweep
        mask = pairs.checked(coarse.capsules, other.capsules, exempt, is_shape)
        if (coarse.conflicts(other, mask, margin, theirs=samples) < 0).all():
            return True
        fine, other = coarse.fine, other.fine
        mask = pairs.checked(fine.capsules, other.capsules, exempt, is_shape)
        padded = fine.gaps(other, mask, margin, samples)
        gaps = np.minimum(padded + fine.padding, margin)
        if (gaps < gaps[0] - _ROUNDING).any():
            return False
        return bool((padded > _BETWEEN * abs(gaps[0])).all() or (is_shape and fine.step <= _CREEP))
