"""`PoseSolver`: joints for a pose, or for a million."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import mujoco
import numpy as np

from glass_kernels import jit

from ..configuration import check_size, resolve_device
from ..errors import InvalidArgument, InvalidFrame, InvalidTarget
from ..model.frames import find_frame
from ..model.joints import Joints
from ..parameter import numbers
from .descent import Descent
from .goal import Goal, read_axes
from .launcher import Launcher
from .result import PoseResult
from .space import Space


class PoseSolver:
    """Finds joints, within their limits, that put `frames` at target poses."""

    def __init__(
        self,
        model: mujoco.MjModel,
        frames: str | Sequence[str],
        *,
        position_tolerance: float = 1e-4,
        orientation_tolerance: float = 1e-3,
        position_axes: str | Sequence[str] = "xyz",
        orientation_axes: str | Sequence[str] = "xyz",
        joints: Iterable[str] | None = None,
        collisions: Any = None,
        attempts: int = 256,
        candidates: int = 8,
        seed: int = 0,
        device: Any = None,
    ) -> None:
        check_size(model)
        self.model, self.frames = model, [frames] if isinstance(frames, str) else list(frames)
        if not self.frames:
            raise InvalidFrame("frames must name at least one frame")
        if collisions is not None:
            raise InvalidArgument("collisions are not supported yet")
        along = read_axes(position_axes, len(self.frames), "position_axes")
        about = read_axes(orientation_axes, len(self.frames), "orientation_axes")
        goals = [Goal(find_frame(model, f), *axes) for f, *axes in zip(self.frames, along, about)]
        space = Space(Joints(model), [goal.frame for goal in goals], joints)
        self.joints = [joint.name for joint in space.moving]
        self._descent = Descent(space, goals)
        self._default = space.default()[None]
        self.position_tolerance, self.orientation_tolerance = (
            position_tolerance,
            orientation_tolerance,
        )
        self.attempts, self.candidates, self.seed = attempts, candidates, seed
        self._device = resolve_device("cpu", 1)
        self._launcher = Launcher(self._descent, collisions, jit.FLOAT32)

    def compile(self) -> None:
        """Compile now what the first calls would."""
        for n in (1, 2):
            self.solve(np.full((n, len(self.frames), 7), np.nan))

    def solve(self, targets: Any, q0: Any = None, *, first_row: int = 0) -> PoseResult:
        """Joints for each target."""
        targets = (
            numbers(targets, "targets", InvalidTarget)
            if type(targets) is not np.ndarray
            else targets
        )
        if targets.shape[-1] == 3:
            targets = np.concatenate(
                [np.broadcast_to([1.0, 0, 0, 0], (*targets.shape[:-1], 4)), targets], -1
            )
        targets = np.ascontiguousarray(targets, float).reshape(-1, 7 * len(self.frames))
        counts = (self.seed, first_row, 0, self.attempts, 0 if q0 is None else self.candidates)
        q0 = (
            self._default
            if q0 is None
            else np.ascontiguousarray(q0, float).reshape(-1, self.model.nq)
        )
        tolerances = (self.position_tolerance, 2.0 * math.sin(0.5 * self.orientation_tolerance))
        if len(targets) == 1:
            return self._launcher.one(targets, q0, counts, tolerances)
        return self._launcher.many(targets, q0, counts, tolerances, self._device)
