"""What a task's `error` sees of one world, and the chain rule that gives its Jacobian."""

from collections.abc import Sequence
from functools import cached_property

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.jit import Scalar, is_zero
from glass_kernels.vectors import identity, mat_mul, matrix

from ..model.frames import Frame, find_frame
from ..model.joints import WXYZ
from ..model.kinematics import Kinematics, Matrix, Pose, Vector


class Robot:
    """One world's joint positions and world-frame poses, as traced scalars for `Task.error`.

    The error is differentiated only as far as the values handed out here; from those to the
    joints, the analytic Jacobians take over.
    """

    def __init__(self, kinematics: Kinematics) -> None:
        self.model, self._kinematics = kinematics.model, kinematics
        self._poses: dict[Frame, Pose] = {}

    @cached_property
    def q(self) -> list[Scalar]:
        """The nq joint positions."""
        return [jit.watch(x) for x in self._kinematics.q]

    @cached_property
    def center_of_mass(self) -> Vector:
        """The centre of mass of body 1 and its descendants, in metres."""
        return tuple(jit.watch(x) for x in self._kinematics.center_of_mass())

    def joint(self, name: str) -> Scalar:
        """The position of a hinge (rad) or a slide (m)."""
        return self.q[self._kinematics.joints.named(name).qpos]

    def pose(self, frame: str | int | Frame, frame_type: str | None = None) -> Pose:
        """A frame's `rotation` (3x3) and `position` (m). By default it may be of any type."""
        frame = find_frame(self.model, frame, frame_type)
        if frame not in self._poses:
            rotation, position = self._kinematics.pose(frame)
            watched = matrix(map(jit.watch, row) for row in rotation)
            self._poses[frame] = Pose(watched, tuple(map(jit.watch, position)))
        return self._poses[frame]

    def jacobian(self, error: Sequence[Scalar]) -> Matrix:
        """(k, nv): how `error`, made of the values above, changes with each dof."""
        kinematics = self._kinematics
        # Each motion is a seed (watched values, and their rates in it) and its rate per dof.
        motions: list[tuple[list[tuple[Scalar, Scalar]], Vector]] = []
        for frame, (rotation, position) in self._poses.items():
            seeds = [[(x, 1.0)] for x in position]
            for axis in identity(3):
                turning = mat_mul(glass.skew(axis), rotation)
                seeds.append(list(zip(jit.flatten(rotation), jit.flatten(turning))))
            rates = kinematics.world_jacobian(frame.body, kinematics.pose(frame).position)
            motions += zip(seeds, rates)
        if "center_of_mass" in vars(self):
            seeds = [[(x, 1.0)] for x in self.center_of_mass]
            motions += zip(seeds, kinematics.center_of_mass_jacobian())
        if "q" in vars(self):
            motions += zip(self._joint_seeds(), identity(self.model.nv))

        rows = [[0.0] * self.model.nv for _ in error]
        for seed, rate in motions:
            for row, slope in zip(rows, jit.tangents(error, seed)):
                if not is_zero(slope):
                    row[:] = [total + slope * r for total, r in zip(row, rate)]
        return rows

    def _joint_seeds(self) -> list[list[tuple[Scalar, Scalar]]]:
        """A seed for each dof: the entries of q that it moves, and their rates."""
        seeds = []
        for joint in self._kinematics.joints:
            straight = 1 if joint.is_scalar else len(joint.dofs) - 3
            seeds += [[(self.q[joint.qpos + i], 1.0)] for i in range(straight)]
            if not joint.is_scalar:
                wxyz = self.q[joint.quaternion]
                for axis in identity(3):
                    rate = glass.quat_mul(wxyz, (0.0, *(0.5 * a for a in axis)), layout=WXYZ)
                    seeds.append(list(zip(wxyz, rate)))
        return seeds
