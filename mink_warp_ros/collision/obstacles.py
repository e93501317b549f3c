"""Obstacles by name, and the table that kernels read them from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..exceptions import InvalidArgument, choices
from ..lie import SE3, SO3
from ..parameter import Shared, numbers

MAX_OBSTACLES = 256
MAX_LENGTH = 1e3
"""The largest size or coordinate, in metres. Beyond it float32 would blur a margin."""

_SIZES = {
    "sphere": ("radius", 1),
    "capsule": ("radius and half length", 2),
    "box": ("half extents", 3),
    "plane": ("size", 0),
}


class Obstacle(NamedTuple):
    """A shape at `pose` (wxyz_xyz).

    `size` is (radius,) for a sphere, (radius, half length) for a capsule along z, the half extents
    for a box, and empty for a plane, whose free side is +z.
    """

    shape: str
    pose: tuple[float, ...]
    size: tuple[float, ...]


def checked(name: str, shape: str, pose: Any, size: Any) -> Obstacle:
    """An obstacle from a caller's arguments. A pose may be a position alone."""
    if not isinstance(name, str) or not name:
        raise InvalidArgument(f"an obstacle's name must be text, not {name!r}")
    what, count = _SIZES[shape]
    pose = pose.wxyz_xyz if isinstance(pose, SE3) else pose
    pose = numbers(pose, f"the pose of {name!r}", InvalidArgument)
    size = numbers(size, f"the {what} of {name!r}", InvalidArgument)
    if pose.shape == (3,):
        pose = np.r_[1.0, 0.0, 0.0, 0.0, pose]
    if pose.shape != (7,) or not np.all(abs(pose) <= MAX_LENGTH) or abs(pose[:4]).max() < 1e-6:
        raise InvalidArgument(
            f"the pose of {name!r} must be (x, y, z) or (qw, qx, qy, qz, x, y, z), within "
            f"{MAX_LENGTH:g} m and with a quaternion that is not zero, not {pose.tolist()}"
        )
    if size.shape != (count,) or not np.all((size >= 0) & (size <= MAX_LENGTH)):
        raise InvalidArgument(
            f"the {what} of {name!r} must be {count} of the numbers from 0 to {MAX_LENGTH:g}, "
            f"not {size.tolist()}"
        )
    pose[:4] /= np.linalg.norm(pose[:4])
    return Obstacle(shape, tuple(pose.tolist()), tuple(size.tolist()))


class Solid(NamedTuple):
    """A row of the table: a box with rounded edges, or a plane, and the parts to keep from it."""

    first: Any  # in the list of exposed parts
    count: Any
    is_plane: Any
    radius: Any
    half_extents: Sequence[Any]
    position: Sequence[Any]
    rotation: Sequence[Sequence[Any]]


class Obstacles:
    """`fixed` obstacles, each with its span of exposed parts, then `capacity` named ones.

    An obstacle keeps its row while it exists, so a kernel on another thread never loses sight of
    one because a second was added or removed.
    """

    _WIDTH = 19

    def __init__(
        self, fixed: Sequence[tuple[Obstacle, range]], exposed: range, capacity: int
    ) -> None:
        self.named: dict[str, Obstacle] = {}
        self.rows = len(fixed) + capacity
        self._fixed, self._exposed, self._slots = len(fixed), exposed, dict[str, int]()
        self._values = np.zeros((self.rows + 1, self._WIDTH), np.float32)
        self._table, self._used = Shared(self._values), Shared([len(fixed)])
        for slot, (obstacle, parts) in enumerate(fixed):
            self._values[slot] = _row(obstacle, parts)
        self._table.set(self._values.ravel())

    def put(self, name: str, obstacle: Obstacle) -> None:
        """Add an obstacle, or replace the one of that name."""
        if name not in self._slots:
            free = set(range(self._fixed, self.rows)) - set(self._slots.values())
            if not free:
                raise InvalidArgument(
                    f"no room for obstacle {name!r}: max_obstacles is {self.rows - self._fixed}"
                )
            self._slots[name] = min(free)
        self.named[name] = obstacle
        self._write(self._slots[name], _row(obstacle, self._exposed))

    def remove(self, name: str) -> None:
        """Forget an obstacle."""
        if name not in self.named:
            raise InvalidArgument(f"there is no obstacle {name!r}; names: {choices(self.named)}")
        del self.named[name]
        self._write(self._slots.pop(name), 0.0)

    def name_at(self, slot: int) -> str | None:
        """The name of the obstacle in a row, unless that is a fixed one."""
        return next((name for name, taken in self._slots.items() if taken == slot), None)

    @property
    def used(self) -> Any:
        """In a trace: the number of rows to look at."""
        return self._used[0]

    def solid(self, slot: Any) -> Solid:
        """In a trace: one row."""
        x = [self._table[slot * self._WIDTH + i] for i in range(self._WIDTH)]
        return Solid(x[0], x[1], x[2] != 0.0, x[3], x[4:7], x[7:10], [x[10:13], x[13:16], x[16:]])

    def _write(self, slot: int, row: Any) -> None:
        self._values[slot] = row
        self._table.set(self._values.ravel())
        self._used.set(max(self._slots.values(), default=self._fixed - 1) + 1)


def _row(obstacle: Obstacle, parts: range) -> list[float]:
    shape, pose, size = obstacle
    radius, half_length = (*size, 0.0, 0.0)[:2]
    extent = (0.0, *size) if shape == "box" else (radius, 0.0, 0.0, half_length)
    rotation = SO3(pose[:4]).as_matrix().ravel()
    return [parts.start, len(parts), shape == "plane", *extent, *pose[4:], *rotation]
