"""What is timed. Each player runs in its own library's environment, and imports that lazily."""

from typing import Any

import numpy as np


class Player:
    """One library on one workload, which is cut into `pieces` that are timed one by one."""

    pieces = 1
    settings = ""
    """How the library is set up, for the page."""

    def rewind(self) -> None:
        """Go back to before the first piece. Not timed."""

    def play(self, piece: int) -> None:
        """Do one piece of the work, to its end."""
        raise NotImplementedError

    def answer(self) -> Any:
        """A copy of the last piece's result, for the judge. Not timed."""


def transforms(wxyz_xyz: np.ndarray) -> np.ndarray:
    """(n, 4, 4) in float64, from NumPy alone, which is all that some peers' environments have."""
    poses = wxyz_xyz.astype(float)
    quaternions = poses[:, :4] / np.linalg.norm(poses[:, :4], axis=1, keepdims=True)
    skew = np.cross(np.eye(3), quaternions[:, None, 1:])
    result = np.tile(np.eye(4), (len(poses), 1, 1))
    result[:, :3, :3] += 2.0 * (quaternions[:, 0, None, None] * skew + skew @ skew)
    result[:, :3, 3] = poses[:, 4:]
    return result
