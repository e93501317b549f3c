"""Forward kinematics and Jacobians at one configuration, on floats or on traced scalars.

Rotations are matrices, and the model's constants are snapped to 0 and ±1 where they are within
rounding of them. Most products then fold away in a trace, and a Jacobian's zeros are structural.
Units are metres and radians.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import (
    add,
    cross,
    identity,
    mat_mul,
    mat_t_vec,
    mat_vec,
    scale,
    sub,
    transpose,
)

from .frames import Frame
from .joints import BALL, FREE, SLIDE, WXYZ, Joint, Joints
from .queries import get_body_body_ids, get_subtree_body_ids

Vector = Sequence[Scalar]
Matrix = Sequence[Sequence[Scalar]]
ZERO = (0.0, 0.0, 0.0)


class Pose(NamedTuple):
    """A rigid transform: ``x -> rotation x + position``."""

    rotation: Matrix
    position: Vector

    @staticmethod
    def from_wxyz_xyz(values: Sequence[Scalar]) -> "Pose":
        """Returns the pose of a wxyz_xyz. The quaternion is normalised; zero gives NaN."""
        return Pose(_rotation(values[:4]), tuple(values[4:]))

    @staticmethod
    def from_rows(values: Vector) -> "Pose":
        """Returns the pose of twelve numbers: the rotation matrix by rows, then the position."""
        return Pose([values[0:3], values[3:6], values[6:9]], values[9:12])

    def wxyz_xyz(self) -> list[Scalar]:
        """Returns the unit quaternion, with w not negative, and the position."""
        return [*glass.rot_to_quat(self.rotation, layout=WXYZ), *self.position]

    def apply(self, point: Vector) -> Vector:
        """Returns a point of this frame in the parent's coordinates."""
        return add(self.position, mat_vec(self.rotation, point))

    def compose(self, other: "Pose") -> "Pose":
        """Returns ``self · other``."""
        return Pose(mat_mul(self.rotation, other.rotation), self.apply(other.position))

    def relative_to(self, root: "Pose") -> "Pose":
        """Returns ``root⁻¹ · self``: this pose in the frame of `root`."""
        rotation = mat_mul(transpose(root.rotation), self.rotation)
        return Pose(rotation, mat_t_vec(root.rotation, sub(self.position, root.position)))


class Axis(NamedTuple):
    """The axis of one dof in the world: its direction, and a point on it (None for a slide)."""

    direction: Vector
    anchor: Vector | None

    def velocity(self, point: Vector) -> Vector:
        """Returns the velocity of a point that this dof moves, per unit of the dof's speed."""
        if self.anchor is None:
            return self.direction
        return cross(self.direction, sub(point, self.anchor))

    @property
    def spin(self) -> Vector:
        """The angular velocity, per unit of the dof's speed."""
        return ZERO if self.anchor is None else self.direction


class Kinematics:
    """The poses and Jacobians of a model's bodies at q. Each is computed on first use, and kept.

    `mocap` gives the wxyz_xyz of a mocap body from its mocap id; by default they stay where the
    model puts them. In a trace, a pose first computed inside a loop or branch exists only there.
    """

    def __init__(
        self, joints: Joints, q: Sequence[Scalar], mocap: Callable[[int], Vector] | None = None
    ) -> None:
        self.joints, self.model = joints, joints.model
        self.q, self._mocap = list(q), mocap
        self._bodies = {0: Pose(identity(3), ZERO)}
        self._axes: dict[int, dict[int, Axis]] = {0: {}}
        self._moments: dict[int, tuple[float, Vector]] = {}

    def measured_from(self, origin: Vector) -> "Kinematics":
        """Makes all positions relative to `origin`, and returns self.

        Call it before any pose is asked for. The caller must shift q's free joints likewise.
        """
        self._bodies[0] = Pose(identity(3), sub(ZERO, origin))
        return self

    def at(self, q: Sequence[Scalar]) -> "Kinematics":
        """Returns the kinematics at another q, with the same mocap bodies."""
        return Kinematics(self.joints, q, self._mocap)

    def body_pose(self, body: int) -> Pose:
        """Returns the transform from a body to the world."""
        if body not in self._bodies:
            model, parent = self.model, int(self.model.body_parentid[body])
            offset = _offset(model.body_pos[body], model.body_quat[body])
            pose = self.body_pose(parent).compose(offset)
            if self._mocap and model.body_mocapid[body] >= 0:
                pose = Pose.from_wxyz_xyz(self._mocap(int(model.body_mocapid[body])))
            axes = dict(self._axes[parent])
            for i in range(model.body_jntnum[body]):
                joint = self.joints[model.body_jntadr[body] + i]
                pose, own = self._through(joint, pose)
                axes.update(zip(joint.dofs, own, strict=True))
            self._bodies[body], self._axes[body] = pose, axes
        return self._bodies[body]

    def pose(self, frame: Frame) -> Pose:
        """Returns the transform from a frame to the world."""
        return self.body_pose(frame.body).compose(_offset(frame.position, frame.wxyz))

    def axes(self, body: int) -> dict[int, Axis]:
        """Returns the axis of each dof that moves a body, from the root outwards."""
        self.body_pose(body)
        return self._axes[body]

    def world_jacobian(self, body: int, point: Vector) -> list[list[Scalar]]:
        """Returns the (6, nv) Jacobian of a body at a world point: linear rows, then angular."""
        columns = [(*ZERO, *ZERO)] * self.model.nv
        for dof, axis in self.axes(body).items():
            columns[dof] = (*axis.velocity(point), *axis.spin)
        return [[column[r] for column in columns] for r in range(6)]

    def jacobian(self, frame: Frame) -> list[Sequence[Scalar]]:
        """Returns the (6, nv) Jacobian of a frame's origin, in the frame's own axes."""
        pose = self.pose(frame)
        world, to_frame = self.world_jacobian(frame.body, pose.position), transpose(pose.rotation)
        return [*mat_mul(to_frame, world[:3]), *mat_mul(to_frame, world[3:])]

    def center_of_mass(self, root: int = 1) -> Vector:
        """Returns the centre of mass of the subtree at body `root`, in the world."""
        mass, moment = self._moment(root)
        return scale(1.0 / mass, moment) if mass else self.body_pose(root).position

    def center_of_mass_jacobian(self, root: int = 1) -> list[list[Scalar]]:
        """Returns the (3, nv) Jacobian of a subtree's centre of mass.

        Each dof moves the mass of its own subtree, taken as a point at that subtree's centre.
        """
        total, subtree = self._moment(root)[0], get_subtree_body_ids(self.model, root)
        columns: list[Vector] = [ZERO] * self.model.nv
        for dof, axis in self.axes(root).items():
            columns[dof] = axis.velocity(self.center_of_mass(root))
        for joint in self.joints:
            if joint.body != root and joint.body in subtree and total:
                share = self._moment(joint.body)[0] / total
                for dof in joint.dofs:
                    velocity = self.axes(joint.body)[dof].velocity(self.center_of_mass(joint.body))
                    columns[dof] = scale(share, velocity)
        return [[column[r] for column in columns] for r in range(3)]

    def _moment(self, body: int) -> tuple[float, Vector]:
        """Returns the mass of a subtree, and the sum of mass times position over it."""
        if body not in self._moments:
            mass = float(self.model.body_mass[body])
            moment = scale(mass, self.body_pose(body).apply(_snapped(self.model.body_ipos[body])))
            for child in get_body_body_ids(self.model, body):
                child_mass, child_moment = self._moment(child)
                mass, moment = mass + child_mass, add(moment, child_moment)
            self._moments[body] = mass, moment
        return self._moments[body]

    def _through(self, joint: Joint, before: Pose) -> tuple[Pose, list[Axis]]:
        """Returns the pose on the far side of a joint, and the axes of the joint's dofs."""
        if joint.type == FREE:
            position: Vector = self.q[joint.qpos : joint.qpos + 3]
            pose = Pose(_rotation(self.q[joint.quaternion]), position)
            turns = [Axis(column, position) for column in transpose(pose.rotation)]
            return pose, [*(Axis(row, None) for row in identity(3)), *turns]
        pivot, axis = (_snapped(v[joint.id]) for v in (self.model.jnt_pos, self.model.jnt_axis))
        anchor, direction = before.apply(pivot), mat_vec(before.rotation, axis)
        travel = self.q[joint.qpos] - float(self.model.qpos0[joint.qpos])
        if joint.type == SLIDE:
            position = add(before.position, scale(travel, direction))
            return Pose(before.rotation, position), [Axis(direction, None)]
        is_ball = joint.type == BALL
        turn = _rotation(self.q[joint.quaternion]) if is_ball else _about(axis, travel)
        rotation = mat_mul(before.rotation, turn)
        directions = transpose(rotation) if is_ball else [direction]
        pose = Pose(rotation, sub(anchor, mat_vec(rotation, pivot)))
        return pose, [Axis(d, anchor) for d in directions]


def _rotation(wxyz: Sequence[Scalar]) -> Matrix:
    return glass.quat_to_rot(glass.quat_normalize(wxyz, layout=WXYZ), layout=WXYZ)


def _about(axis: Vector, angle: Scalar) -> Matrix:
    """Returns a turn about a constant axis a as ``aaᵀ + cos (I − aaᵀ) + sin [a]``."""
    sin, cos = jit.sincos(angle)
    skew = glass.skew(axis)
    return [
        [a * b + cos * ((r == c) - a * b) + sin * skew[r][c] for c, b in enumerate(axis)]
        for r, a in enumerate(axis)
    ]


def _snapped(values: Any) -> tuple[float, ...]:
    """Returns constants, made whole numbers where they are within rounding of one."""
    rounding = max(jit.epsilon() / 2, 1e-15)
    return tuple(float(round(x) if abs(x - round(x)) < rounding else x) for x in values)


def _offset(position: Any, wxyz: Any) -> Pose:
    return Pose([_snapped(row) for row in _rotation([float(x) for x in wxyz])], _snapped(position))
