"""MoveIt's constraints, with their frames looked up, and the exact test of each in float64."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from mink_warp_ros.control.move_group.planning.links import Link, Poses
from mink_warp_ros.control.move_group.planning.regions import LEAST_TOLERANCE, Region
from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.model.joints import HINGE, Joint
from mink_warp_ros.transforms import IDENTITY, LARGEST, WxyzXyz, rotate

_ROUNDING = 1e-12  # rad or m


class Verdict(NamedTuple):
    """Whether a constraint is met, and MoveIt's weighted distance from its middle."""

    is_met: bool
    distance: float


class JointWindow(NamedTuple):
    """A joint is at most `below` under `position`, and `above` over it."""

    joint: Joint
    position: float
    below: float
    above: float
    weight: float = 1.0

    @staticmethod
    def of(
        joints: Mapping[str, Joint],
        name: str,
        position: float,
        below: float,
        above: float,
        weight: float = 1.0,
    ) -> "JointWindow":
        """Returns the window of a named joint, or raises `InvalidArgument`."""
        if name not in joints:
            valid = choices(joints)
            raise InvalidArgument(f"the robot has no joint '{name:.80}'; its joints are {valid}")
        if not (abs(position) < LARGEST and below >= 0.0 and above >= 0.0):
            raise InvalidArgument(
                f"joint '{name}' needs a finite position and tolerances of 0 or more, not "
                f"{position:g}, {below:g} and {above:g}"
            )
        return JointWindow(joints[name], position, below, above, weight)

    @property
    def label(self) -> str:
        return f"the constraint on joint '{self.joint.name}'"

    @property
    def wraps(self) -> bool:
        """Whether whole turns do not count."""
        return self.joint.type == HINGE and not self.joint.limited

    def test(self, poses: Poses) -> Verdict:
        away = poses.q.item(self.joint.qpos) - self.position
        away = math.remainder(away, math.tau) if self.wraps else away
        is_met = -self.below - _ROUNDING <= away <= self.above + _ROUNDING
        return Verdict(is_met, self.weight * abs(away))


class Position(NamedTuple):
    """A point that is fixed in a link lies in any of some regions of the world.

    Attributes:
        carrier: The body with which the frame moves that the regions were given in.
    """

    link: Link
    regions: Sequence[Region]
    point: tuple[float, ...] = (0.0, 0.0, 0.0)
    carrier: int = 0
    weight: float = 1.0

    @property
    def label(self) -> str:
        return f"the position constraint on '{self.link.name}'"

    def where(self, pose: WxyzXyz) -> list[float]:
        """Returns the point, for the link at a pose."""
        if not any(self.point):
            return list(pose[4:])
        return [a + b for a, b in zip(pose[4:], rotate(pose, self.point))]

    def test(self, poses: Poses) -> Verdict:
        point = self.where(poses.of(self.link))
        holder = next((region for region in self.regions if region.holds(point)), None)
        middle = (holder or self.regions[-1]).pose[4:]
        return Verdict(holder is not None, self.weight * math.dist(point, middle))


class Orientation(NamedTuple):
    """A link is turned like `target`, to a tolerance on each of three coordinates.

    Attributes:
        target: A pose in the world. Its position does not count.
        frame: The pose of the frame in which that was given. `carrier` is as in `Position`.
        is_euler: Whether the coordinates are intrinsic xyz Euler angles from the target. If not,
            they are those of the rotation vector, in the axes of `frame`.
    """

    link: Link
    target: WxyzXyz
    tolerances: tuple[float, ...]
    is_euler: bool
    frame: WxyzXyz
    carrier: int = 0
    weight: float = 1.0

    @property
    def label(self) -> str:
        return f"the orientation constraint on '{self.link.name}'"

    def test(self, poses: Poses) -> Verdict:
        vector, turn = np.empty(3), np.empty(4)
        mujoco.mju_subQuat(vector, poses.of(self.link)[:4], self.target[:4])  # in the target's axes
        if self.is_euler:
            turn[:], matrix = IDENTITY[:4], np.empty(9)
            mujoco.mju_quatIntegrate(turn, vector, 1.0)
            mujoco.mju_quat2Mat(matrix, turn)
            errors = _euler_angles(matrix.reshape(3, 3).tolist(), self.tolerances[2])
        else:
            w, x, y, z = self.frame[:4]
            mujoco.mju_mulQuat(turn, (w, -x, -y, -z), self.target[:4])
            mujoco.mju_rotVecQuat(vector, vector.copy(), turn)
            errors = vector.tolist()
        is_met = all(abs(e) <= most + _ROUNDING for e, most in zip(errors, self.tolerances))
        return Verdict(is_met, self.weight * sum(map(abs, errors)))


def read_tolerances(values: Sequence[float]) -> tuple[float, ...]:
    """Returns an orientation's tolerances. As in MoveIt, their signs do not count."""
    if any(map(math.isnan, values)):
        raise InvalidArgument("its tolerances hold NaN")
    return tuple(max(abs(value), LEAST_TOLERANCE) for value in values)


def _euler_angles(r: Sequence[Sequence[float]], most_yaw: float) -> Sequence[float]:
    """Returns intrinsic xyz angles. At a pitch of 90°, MoveIt counts a large roll as yaw."""
    cosine = math.hypot(r[1][2], r[2][2])
    pitch = math.atan2(r[0][2], cosine)
    if cosine > _ROUNDING:
        return math.atan2(-r[1][2], r[2][2]), pitch, math.atan2(-r[0][1], r[0][0])
    both = math.atan2(r[2][1], r[1][1])
    return (0.0, pitch, both) if abs(both) > most_yaw else (both, pitch, 0.0)


Constraint = JointWindow | Position | Orientation


class Constraints(NamedTuple):
    """Constraints that must all be met."""

    joints: Sequence[JointWindow] = ()
    positions: Sequence[Position] = ()
    orientations: Sequence[Orientation] = ()

    def __bool__(self) -> bool:
        return bool(self.joints or self.positions or self.orientations)

    @property
    def on_links(self) -> list[Position | Orientation]:
        return [*self.positions, *self.orientations]

    def each(self) -> Iterator[Constraint]:
        """Yields them in the order in which MoveIt reports on them."""
        yield from self.joints
        yield from self.on_links

    def broken(self, poses: Poses) -> Constraint | None:
        """Returns the first that is not met, if any."""
        return next((each for each in self.each() if not each.test(poses).is_met), None)
