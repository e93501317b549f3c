"""What clients say about a planning scene, and are told, as plain values.

Poses are wxyz_xyz, and lengths are in metres. Nothing here has been checked yet.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from mink_warp_ros.transforms import IDENTITY, WxyzXyz

Colour = tuple[float, ...]  # red, green, blue and alpha


@dataclass(frozen=True, eq=False)
class Mesh:
    """(n, 3) vertices, and (m, 3) indices of them."""

    vertices: np.ndarray
    faces: np.ndarray


class Shape(NamedTuple):
    """One part of an object, at a `pose` in the object's frame.

    `size` is as in MoveIt. A box has its three full lengths, and a sphere its radius. A cylinder
    and a cone have their height and radius. A plane has a, b, c and d of ax + by + cz + d = 0.
    """

    kind: str
    size: tuple[float, ...] = ()
    pose: WxyzXyz = IDENTITY
    mesh: Mesh | None = None


class SceneObject(NamedTuple):
    """An object, with its `pose` in the `link` that holds it or else in the model's coordinates.

    Attributes:
        shapes: The primitives, then the meshes, then the planes.
        touching: The other links that a held object may touch.
        labels: What clients attach to it and read back, such as its type. It has no effect.
    """

    name: str
    pose: WxyzXyz
    shapes: tuple[Shape, ...]
    subframes: Mapping[str, WxyzXyz] = {}
    link: str = ""
    touching: frozenset[str] = frozenset()
    labels: Mapping[str, Any] = {}


class Operation(IntEnum):
    ADD = 0
    REMOVE = 1
    APPEND = 2
    MOVE = 3


class ObjectEdit(NamedTuple):
    """An operation on an object of the world or, in `State.attached`, on a held one.

    Attributes:
        pose: The object's, in `frame`.
        shape_poses: Those that a MOVE gives to the shapes.
        touching: Links, or groups of links.
        fault: Why the message makes no sense, if its reader found that.
    """

    name: str
    operation: int = Operation.ADD
    frame: str = ""
    pose: WxyzXyz = IDENTITY
    shapes: tuple[Shape, ...] = ()
    shape_poses: tuple[WxyzXyz, ...] = ()
    subframes: Mapping[str, WxyzXyz] = {}
    link: str = ""
    touching: Sequence[str] = ()
    labels: Mapping[str, Any] = {}
    fault: str = ""


class State(NamedTuple):
    """A robot's state. `base` is a frame, and the pose of the robot's root link in it."""

    names: Sequence[str] = ()
    positions: Sequence[float] = ()
    attached: Sequence[ObjectEdit] = ()
    is_diff: bool = True
    base: tuple[str, WxyzXyz] | None = None

    @property
    def is_complete(self) -> bool:
        """Whether `attached` is all that the robot holds. An empty message says nothing."""
        return not self.is_diff and bool(self.names or self.base)


class Table(NamedTuple):
    """An allowed collision matrix. True lets a pair touch; `defaults` is for unlisted pairs."""

    names: Sequence[str] = ()
    rows: Sequence[Sequence[bool]] = ()
    default_names: Sequence[str] = ()
    default_values: Sequence[bool] = ()


class FixedFrame(NamedTuple):
    """A named frame, at a `pose` in its `parent`."""

    name: str
    parent: str
    pose: WxyzXyz


class SceneEdit(NamedTuple):
    """One message. None of its parts changes anything while it has its default.

    Attributes:
        replaces_world: `objects` are all that clients have put into the world.
        padding, scale: By link.
    """

    objects: Sequence[ObjectEdit] = ()
    state: State = State()
    matrix: Table | None = None
    replaces_world: bool = False
    name: str = ""
    colours: Mapping[str, Colour] = {}
    frames: Sequence[FixedFrame] = ()
    padding: Mapping[str, float] = {}
    scale: Mapping[str, float] = {}
    has_octomap: bool = False
