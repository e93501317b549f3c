"""What a move is asked to do, as a sequence of segments, and the ways in which it can end."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from mink_warp_ros.collision.snapshot.items import Item
from mink_warp_ros.exceptions import InvalidArgument, MinkWarpError
from mink_warp_ros.planning.overlay import Overlay
from mink_warp_ros.planning.sequence.relocation import relocated
from mink_warp_ros.planning.sequence.segments import (
    MAX_SEGMENTS,
    Arc,
    Attach,
    Detach,
    Grip,
    Line,
    Segment,
    ToJoints,
    ToPose,
    Wait,
)
from mink_warp_ros.trajectory import Trajectory
from mink_warp_ros.transforms import WxyzXyz

LEAD_IN = 0.01  # rad or m from a fixed path, within which the robot is led onto it
LONGEST_WAIT = 10.0  # seconds that a move waits for joint states, the scene, a proof and the like
_SHARP = 1e-4  # m of a blend that is within the tolerance of a line


class Outcome(IntEnum):
    """How a move has ended. The values are the constants of the actions' results."""

    SUCCEEDED = 0
    REJECTED = 1
    NOT_PLANNED = 2
    BLOCKED = 3
    CANCELED = 4
    PREEMPTED = 5
    STOPPED = 6
    FAULT = 7


class Backdrop(NamedTuple):
    """The scene in which a trajectory was planned, as far as that is known."""

    obstacles: Mapping[str, Item] | None = None  # It may pass inside the margin only of these.
    overlay: Overlay = Overlay()  # The request's own edits, which hold while it runs.


@dataclass(frozen=True, eq=False)
class GivenTrajectory:
    """An earlier plan, or another planner's points. `given/reading.py` checks and makes one.

    Attributes:
        trajectory: From time 0. Points may share a time.
        joints: The commanded joints that it is of; the others stay. None stands for all, in order.
        grips: The last position of each gripper's joint that moves with it.
        start_tolerance: Radians or metres by which a joint may be away from its first point.
        is_foreign: Whether it may pass inside the scene's margin even in the form of a plan.
    """

    trajectory: Trajectory
    joints: tuple[str, ...] | None = None
    grips: Mapping[str, float] = field(default_factory=dict)
    start_tolerance: float = LEAD_IN
    is_foreign: bool = False
    backdrop: Backdrop = field(default_factory=Backdrop)


class Stage(NamedTuple):
    """A part of a goal, by the indices of its segments: a motion, and the steps at its end.

    A *step* is done with the arm at rest: a gripper's goal, an `Attach`, a `Detach` or a `Wait`.
    Only the first stage can have no `moves`, and only the last no `steps`.
    """

    moves: range
    steps: range


@dataclass(frozen=True, eq=False)
class Goal:
    """What a move is asked to do: a sequence of the planner's segments, or one `GivenTrajectory`.

    Poses and vectors are in the model's coordinates, in dicts by frame name unless they are a
    part's. Joints are by name.

    Attributes:
        speed_scale: The share of the velocity limits to plan with. With None it is that of the
            settings, and a `GivenTrajectory` runs as it is. `acceleration_scale` works alike.
        keep_level: Radians by which the tool may tilt on the way. None allows any tilt.
        up: The direction that `keep_level` refers to, in the model's axes.
    """

    segments: Sequence[Segment | GivenTrajectory]
    speed_scale: float | None = None
    acceleration_scale: float | None = None
    keep_level: float | None = None
    up: tuple[float, float, float] = (0.0, 0.0, 1.0)

    def __post_init__(self) -> None:
        check_count(len(self.segments))
        if len(self.segments) > 1 and any(isinstance(s, GivenTrajectory) for s in self.segments):
            raise InvalidArgument("a given trajectory must be the only segment")

    def is_free(self, index: int) -> bool:
        """Whether any way to the end of that segment will do, so that it can be planned anew."""
        return isinstance(self.segments[index], ToPose | ToJoints)

    @property
    def has_own_scene(self) -> bool:
        """Whether it edits the scene for itself, so that it may end on what the scene forbids."""
        first = self.segments[0]
        return isinstance(first, GivenTrajectory) and bool(first.backdrop.overlay)

    def end_poses(self, index: int, choice: int = 0) -> Mapping[str, WxyzXyz]:
        """Returns the tools' poses at the end of a segment, if it states them."""
        segment = self.segments[index]
        if not isinstance(segment, ToPose | Line | Arc) or segment.part:
            return {}
        if segment.position_axes is not None or segment.orientation_axes is not None:
            return {}
        poses = segment.poses if isinstance(segment, ToPose) else segment.pose or {}
        return {frame: tuple(np.reshape(rows, (-1, 7))[choice]) for frame, rows in poses.items()}

    def stages(self, commanded: Collection[str]) -> list[Stage]:
        """Returns the goal cut at its steps. A `Grip` of `commanded` joints counts as motion."""
        stages, first, stop = [], 0, None
        for index, segment in enumerate(self.segments):
            is_sent = isinstance(segment, Grip) and not set(segment.positions) <= set(commanded)
            if is_sent or isinstance(segment, Attach | Detach | Wait):
                stop = index if stop is None else stop
            elif stop is not None:
                stages.append(Stage(range(first, stop), range(stop, index)))
                first, stop = index, None
        end = len(self.segments)
        stop = end if stop is None else stop
        return [*stages, Stage(range(first, stop), range(stop, end))]

    def with_segment(self, segment: Segment) -> "Goal":
        """Returns the goal with the same options, and only that segment."""
        return replace(self, segments=[segment])

    def shifted(self, shift: WxyzXyz) -> "Goal":
        """Returns the goal with every pose transformed by `shift`."""
        return replace(self, segments=[relocated(segment, shift) for segment in self.segments])


def straight_lines(poses: Iterable[Mapping[str, WxyzXyz]], speed: float) -> list[Line]:
    """Returns the segments of a straight move, which stops only where a corner demands it."""
    return [Line(row, speed=speed, blend=_SHARP) for row in poses]


def check_count(segments: int) -> None:
    """Raises `InvalidArgument` unless a goal may have that many segments."""
    if not 1 <= segments <= MAX_SEGMENTS:
        raise InvalidArgument(f"it has {segments:,} segments, and must have 1 to {MAX_SEGMENTS:,}")


@contextmanager
def blaming(index: int) -> Iterator[None]:
    """Opens a block whose refusals name the segment of that index, as the planner's do."""
    try:
        yield
    except MinkWarpError as error:
        error.args, error.segment = (f"segment {index}: {error}",), index
        raise
