"""The joints between two bodies, and lever arms that bound how fast each changes their distance."""

import math
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np

from ...model.joints import BALL, FREE, HINGE, SLIDE, Joint, Joints
from .link_shapes import CAPSULE, CYLINDER, SPHERE, Part

_UNLIMITED_TRAVEL = 100.0  # metres, assumed of a slide that has no range
_ON_AXIS = 1e-5  # metres; allows for a right angle that a file gives as 1.5708


class RestPose(NamedTuple):
    """The fields of `mujoco.MjData` that place bodies, joints and geoms, at `qpos0`."""

    xpos: np.ndarray
    xmat: np.ndarray
    xanchor: np.ndarray
    xaxis: np.ndarray
    geom_xpos: np.ndarray
    geom_xmat: np.ndarray


class Chains:
    """The kinematic chains of a model, from which the bounds on relative motion follow."""

    def __init__(self, joints: Joints) -> None:
        self.joints, self.model = joints, joints.model
        data = mujoco.MjData(self.model)
        mujoco.mj_kinematics(self.model, data)
        self.rest = RestPose(*(getattr(data, name).copy() for name in RestPose._fields))
        self._above = [joints.above(body)[::-1] for body in range(self.model.nbody)]

    def between(self, a: int, b: int) -> tuple[list[Joint], list[Joint]]:
        """Returns the joints that move body a and not b, and b and not a, from the root down."""
        first, second = self._above[a], self._above[b]
        shared = sum(x is y for x, y in zip(first, second))
        return first[shared:], second[shared:]

    def random_states(self, count: int) -> Iterator[mujoco.MjData]:
        """Yields the same `MjData`, placed at each of a fixed sequence of random configurations."""
        model, joints = self.model, self.joints
        rng, data = np.random.default_rng(0), mujoco.MjData(model)
        for _ in range(count):
            step = np.zeros(model.nv)
            for joint in joints:
                if joint.is_scalar:
                    reach = math.pi if joint.type == HINGE else 1.0
                    ends = np.array(joints.range_of(joint)) - model.qpos0[joint.qpos]
                    low, high = np.where(np.isfinite(ends), ends, (-reach, reach))
                    step[joint.dof] = low + rng.random() * (high - low)
                elif joint.type == BALL:
                    axis = rng.normal(size=3)
                    angle = rng.uniform(0, min(joint.upper, math.pi))
                    step[joint.dofs] = angle * axis / np.linalg.norm(axis)
            data.qpos[:] = joints.couple(joints.integrate(model.qpos0.tolist(), step.tolist()))
            mujoco.mj_kinematics(model, data)
            yield data

    def affecting(self, a: int, b: int | None = None) -> list[Joint]:
        """Returns the joints that change the distance of geom a from geom b, or from obstacles."""
        bodies = self.model.geom_bodyid
        first, second = self.between(bodies[a], 0 if b is None else bodies[b])
        path = first[::-1] + second
        for geom, end in ((a, 0), (b, -1)):
            while path and geom is not None and self._spins_in_place(geom, path[end]):
                path.pop(end)
        return path

    def _spins_in_place(self, geom: int, joint: Joint) -> bool:
        """Returns whether a geom is symmetric about a hinge's axis, as a wheel is."""
        rest, kind = self.rest, self.model.geom_type[geom]
        if joint.type != HINGE or kind not in (SPHERE, CAPSULE, CYLINDER):
            return False
        half = 0.0 if kind == SPHERE else self.model.geom_size[geom, :2].sum()
        ends = rest.geom_xpos[geom] + np.outer((-half, half), rest.geom_xmat[geom, 2::3])
        off_axis = np.cross(ends - rest.xanchor[joint.id], rest.xaxis[joint.id])
        return bool(abs(off_axis).max() < _ON_AXIS)

    def levers(self, a: Part, b: Part | None = None) -> dict[int, float]:
        """Returns a lever arm for each dof, in metres per radian or per metre.

        At any q, the distance of a from b changes by at most ``Σ lever |Δq|``. Without b, that
        holds for the distance from anything fixed.
        """
        down_to_a, down_to_b = self.between(a.body, b.body if b else 0)
        options = [self._levers(down_to_a, a)]
        if b:
            options[0] |= self._levers(down_to_b, b)
            if not down_to_a or not down_to_b:  # One carries the other, so try the reverse too.
                options.append(self._levers((down_to_a + down_to_b)[::-1], b if down_to_a else a))
        return min(options, key=lambda levers: sum(levers.values()))

    def _levers(self, path: list[Joint], part: Part) -> dict[int, float]:
        """Returns the lever arms of a chain that ends at `part`.

        That of a rotation is the stretched-out length of the chain beyond it.
        """
        rest, levers = self.rest, {}
        points = part.corners @ rest.xmat[part.body].reshape(3, 3).T + rest.xpos[part.body]
        length, anchors, axes = part.radius, rest.xanchor.tolist(), rest.xaxis.tolist()
        for joint in reversed(path):
            if joint.type == SLIDE:
                levers[joint.dof] = 1.0
                zero = self.model.qpos0[joint.qpos]
                travel = max(abs(joint.lower - zero), abs(joint.upper - zero))
                length += travel if math.isfinite(travel) else _UNLIMITED_TRAVEL
                continue
            aside, apart = _furthest(points, anchors[joint.id], axes[joint.id])
            levers |= dict.fromkeys(joint.dofs, length + (aside if joint.type == HINGE else apart))
            length, points = length + apart, [anchors[joint.id]]
            if joint.type == FREE:
                levers |= dict.fromkeys(joint.dofs[:3], 1.0)
                length += _UNLIMITED_TRAVEL
        return levers


def _furthest(points: Any, anchor: list[float], axis: list[float]) -> tuple[float, float]:
    """Returns the largest distances of some points from an axis, and from its anchor."""
    is_one, (a, b, c) = len(points) == 1, axis  # NumPy is slow for a single point.
    x, y, z = map(operator.sub, points[0] if is_one else points.T, anchor)
    squares = (
        (y * c - z * b) ** 2 + (z * a - x * c) ** 2 + (x * b - y * a) ** 2,
        x * x + y * y + z * z,
    )
    aside, apart = (math.sqrt(each if is_one else each.max()) for each in squares)
    return aside, apart
