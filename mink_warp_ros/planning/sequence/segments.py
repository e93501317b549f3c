"""The segments of a sequence, as `MotionPlanner.through` takes them. They are plain values.

A pose is wxyz_xyz in the model's world. With several frames it has a row for each, or is a dict by
frame name. The values are checked by `through`, which knows the robot.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

MAX_SEGMENTS = 10_000
MAX_POSES = 1024  # of one `ToPose`
LEAST_BLEND = 1e-3  # metres; a blend that must shrink below this becomes a stop
TOOL_SPEED = 0.1  # m/s, on a line or an arc that gives none


@dataclass(frozen=True, eq=False, kw_only=True)
class Moving:
    """A segment in which the arm moves. An option that is None is the sequence's or the planner's.

    Attributes:
        blend: Metres from the segment's end within which the tool may round the corner. 0 stops.
        speed: In m/s: the tool's speed on a line or an arc, and its highest on a planned way.
        speed_scale: Up to 1: the share of the joints' velocity limits to use.
        acceleration_scale: The same for the limits of acceleration and jerk.
        keep_level: Radians by which the tool may tilt. Segments in a row that have this option
            all measure from where the first of them begins.
        margin: Metres, in place of the scene's margin. Those of `set_margin` stay.
    """

    blend: float = 0.0
    speed: float | None = None
    speed_scale: float | None = None
    acceleration_scale: float | None = None
    keep_level: float | None = None
    margin: float | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Posed(Moving):
    """A segment that ends at a pose.

    Attributes:
        part: The name of a held obstacle. It then takes the tool's place: the poses are its own.
        position_axes: The axes of the pose along which it counts, as in `PoseSolver`.
        orientation_axes: Those about which it counts: "xy" leaves the spin about z free.
    """

    part: str | None = None
    position_axes: str | Sequence[str] | None = None
    orientation_axes: str | Sequence[str] | None = None


@dataclass(frozen=True, eq=False)
class ToPose(Posed):
    """A planned way to one pose, or to whichever of (k, 7) suits the whole sequence best."""

    poses: Any


@dataclass(frozen=True, eq=False)
class ToJoints(Moving):
    """A planned way to joint positions.

    Attributes:
        goal: (nq,); or a dict by joint name; or the name of an SRDF state or of a keyframe.
    """

    goal: Any


@dataclass(frozen=True, eq=False)
class ToGoal(Moving):
    """A way to one of the candidates of a `goals.Goal`. It is not part of the public API.

    Attributes:
        straight: Whether the way must be a straight line in joint space.
    """

    goal: Any
    straight: bool = False


@dataclass(frozen=True, eq=False)
class Line(Posed):
    """A straight line, on which the tool turns at a constant rate. Give one of the three ends.

    Attributes:
        pose: Where it ends.
        along_tool: Metres to move, in the tool's own axes.
        shift: Metres to move, in the world's axes.
    """

    pose: Any = None
    _: KW_ONLY
    along_tool: Any = None
    shift: Any = None


@dataclass(frozen=True, eq=False)
class Arc(Posed):
    """A circular arc from where the tool is, through `via`, to `pose`.

    Attributes:
        via: A position, or a pose if the tool is to pass through that orientation too.
    """

    via: Any
    pose: Any


@dataclass(frozen=True, eq=False)
class Attach:
    """A stop, from which the plan assumes that `link` carries the obstacle `part`.

    Attributes:
        touching: Links that may touch the part, from the line before this segment to the line
            after its `Detach`.
    """

    part: str
    link: str
    touching: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Detach:
    """A stop, from which the plan assumes that the held obstacle `part` stays where it is."""

    part: str


@dataclass(frozen=True, eq=False)
class Grip:
    """A stop, in which a gripper's joints move. They keep their new positions afterwards.

    Attributes:
        positions: By joint name, in rad or m. Mimic joints follow.
        seconds: The least time that it takes. The joints' limits may ask for more.
    """

    positions: Mapping[str, float]
    seconds: float = 0.0


@dataclass(frozen=True, eq=False)
class Wait:
    """A stop that lasts `seconds`."""

    seconds: float


Segment = ToPose | ToJoints | Line | Arc | Attach | Detach | Grip | Wait
