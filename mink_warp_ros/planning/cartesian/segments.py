"""The straight lines between a tool path's poses, as a function of the distance along them."""

from collections.abc import Sequence

import numpy as np

import glass_kernels as glass

from ...exceptions import InvalidTarget
from ...model.goal import FrameGoal
from ...model.joints import WXYZ
from .kernel.tolerance import PathTolerance

METRES_PER_RADIAN = 0.1  # that a turn counts along the path: the ratio of the two tolerances
STEP = 2.5e-4  # metres between the points at which the joints are solved for
MAX_LENGTH = 100.0  # metres
_ONLY_TURNS = 0.01  # of a line's length: a shift of under 1 mm for each radian


class Segments:
    """The path through (k, frames, 7) poses, for tools that are now at (frames, 3) `positions`.

    A line's length is its largest shift or turn of any tool, along and about the axes that count.

    Args:
        speeds: In m/s: one, or one for the way to each of the `marks` after the first.
        marks: The indices of the poses that the user chose, where others trace arcs and blends.

    Attributes:
        distances: (k,) metres along the path, of the poses.
        marks: The same, of the poses that the user chose.
        moving_frames: (frames,) flags for the tools that the path shifts or turns.
    """

    def __init__(
        self,
        poses: np.ndarray,
        goals: Sequence[FrameGoal],
        positions: np.ndarray,
        tolerance: PathTolerance,
        speeds: np.ndarray | float,
        marks: np.ndarray | slice = slice(None),
    ) -> None:
        self.tolerance = tolerance
        by_frame = map(_without_free_motion, goals, poses.swapaxes(0, 1), positions)
        poses = np.stack(list(by_frame), axis=1)
        poses = np.concatenate([poses, poses[-1:]])
        flips = (poses[:-1, :, :4] * poses[1:, :, :4]).sum(axis=-1) < 0.0
        poses[1:, :, :4] *= np.cumprod(np.where(flips, -1.0, 1.0), axis=0)[..., None]
        changes = np.diff(poses, axis=0)
        self._poses = poses
        self._arcs = 2.0 * np.arcsin(0.5 * np.linalg.norm(changes[..., :4], axis=-1))  # half turns
        shifts = np.linalg.norm(changes[..., 4:], axis=-1)
        lengths = np.maximum(shifts, 2.0 * METRES_PER_RADIAN * self._arcs)
        self._lengths = lengths.max(axis=1)
        self.moving_frames = lengths.sum(axis=0) > 1e-9
        self._shifts = shifts.max(axis=1)
        self.distances = np.concatenate([[0.0], np.cumsum(self._lengths[:-1])])
        self.marks, self._speeds = self.distances[marks], np.atleast_1d(speeds)
        self.length = float(self.distances[-1])
        if self.length > MAX_LENGTH:
            raise InvalidTarget(
                f"the tool path is {self.length:.3g} m long, and the limit is {MAX_LENGTH:g}: "
                "split it, and check that the poses are in metres"
            )

    def grid(self, step: float) -> np.ndarray:
        """Returns evenly spaced distances from end to end, at most `step` apart."""
        return np.linspace(0.0, self.length, int(self.length / step) + 8)

    def step(self, most: float) -> float:
        """Returns the spacing of `grid(most)`, in metres."""
        return self.length / (int(self.length / most) + 7)

    def at(self, distances: np.ndarray) -> np.ndarray:
        """Returns (k, frames, 7) poses. On a line, a tool turns evenly about one axis."""
        line = self._line_at(distances)
        share = (distances - self.distances[line]) / np.maximum(self._lengths[line], 1e-300)
        share = share.clip(0.0, 1.0)[:, None, None]
        a, b, arc = self._poses[line], self._poses[line + 1], self._arcs[line, :, None] + 1e-30
        poses = a + share * (b - a)
        poses[..., :4] = np.sin((1.0 - share) * arc) * a[..., :4] + np.sin(share * arc) * b[..., :4]
        poses[..., :4] /= np.sin(arc)
        return poses

    def pose_after(self, distance: float) -> int:
        """Returns the index of the mark that the tool is on its way to."""
        return min(int(np.searchsorted(self.marks, distance)), len(self.marks) - 1)

    def pose_near(self, distance: float) -> int:
        """Returns the index of the nearest mark."""
        return int(abs(self.marks - distance).argmin())

    def speeds_at(self, distances: np.ndarray, around: int = 0) -> np.ndarray:
        """Returns the wanted speed at each distance, or the least within `around` marks of it."""
        if len(self._speeds) == 1:
            return self._speeds.repeat(len(distances))
        ways = self.marks[1:-1].searchsorted(distances)[:, None] + np.arange(-around, around + 1)
        return self._speeds.take(ways, mode="clip").min(axis=1)

    def shifts_at(self, distances: np.ndarray) -> np.ndarray:
        """Returns whether the line at each distance shifts a tool, and does not merely turn it."""
        line = self._line_at(distances)
        return self._shifts[line] > _ONLY_TURNS * self._lengths[line]

    def _line_at(self, distances: np.ndarray) -> np.ndarray:
        return np.maximum(np.searchsorted(self.distances, distances, "right") - 1, 0)


def _without_free_motion(goal: FrameGoal, poses: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Returns (k, 7) poses that ask the same of a tool, each as near as can be to the one before.

    So the values of free axes cannot shape the path. `start` is the tool's present position.
    """
    poses = poses.copy()
    poses[:, :4] = without_free_turns(goal, poses[:, :4])
    if free := [axis for axis in range(3) if axis not in goal.along]:
        for pose in poses:
            axes = np.array(glass.quat_to_rot(pose[:4].tolist(), layout=WXYZ))[:, free]
            pose[4:] += axes @ ((start - pose[4:]) @ axes)
            start = pose[4:]
    return poses


def without_free_turns(goal: FrameGoal, wxyz: np.ndarray) -> np.ndarray:
    """Returns the same for (k, 4) orientations."""
    if not goal.needs_rotation:
        return wxyz[:1].repeat(len(wxyz), axis=0)
    return wxyz if (axis := _free_spin(goal)) is None else _untwisted(wxyz, axis)


def _free_spin(goal: FrameGoal) -> int | None:
    """Returns the axis about which a target can turn and still ask the same, if there is one."""
    for axis in range(3):
        others = {0, 1, 2} - {axis}
        if set(goal.about) in (set(), others) and len(others & set(goal.along)) != 1:
            return axis
    return None


def _untwisted(wxyz: np.ndarray, axis: int) -> np.ndarray:
    """Spins each quaternion about its own axis, until a pure tilt leads to it from the last."""
    w, v = wxyz[:, 0], wxyz[:, 1:]
    scalars = (wxyz[:-1] * wxyz[1:]).sum(axis=1)  # with `vectors`, each turn in the last one's axes
    vectors = w[:-1, None] * v[1:] - w[1:, None] * v[:-1] - np.cross(v[:-1], v[1:])
    half_angles = np.append(0.0, np.cumsum(np.arctan2(vectors[:, axis], scalars)))[:, None]
    unit = np.eye(3)[axis]
    quarter_turned = np.column_stack([-v[:, axis], w[:, None] * unit + np.cross(v, unit)])
    return np.cos(half_angles) * wxyz - np.sin(half_angles) * quarter_turned
