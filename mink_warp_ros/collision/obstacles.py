"""The kinds of obstacle: how a caller describes each, and how a kernel measures it."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import add, dot, scale, sub

from ..exceptions import InvalidArgument, choices
from ..lie import SE3
from ..model.kinematics import ZERO, Pose, Vector
from ..parameter import numbers
from .convex import UP, Gap
from .world import SOLID_WIDTH, World

MAX_OBSTACLES = 256
MAX_LENGTH = 1e3
"""The largest size or coordinate, in metres. Beyond it float32 would blur a margin."""
LEAST_MARGIN, MAX_MARGIN = 1e-3, 10.0  # metres


class Obstacle(NamedTuple):
    """What was added: `pose` is wxyz_xyz, and `size` holds the lengths given to `add_<shape>`."""

    shape: str
    pose: tuple[float, ...]
    size: tuple[float, ...]


class Solid(NamedTuple):
    """All points within `radius` of a box, or below a plane. Its methods work in its own frame."""

    pose: Pose
    half_extents: Vector = ZERO
    radius: Scalar = 0.0
    is_plane: Scalar = False

    def row(self) -> list[float]:
        """As a row of `World.solids`."""
        (x, y, z), position = self.pose
        return [*x, *y, *z, *position, *self.half_extents, self.radius, self.is_plane]

    @staticmethod
    def read(world: jit.Tables, row: Scalar) -> "Solid":
        """In a trace: the reverse of `row`."""
        table = world.table("solids", jit.FLOAT32)
        x = [jit.cast(table[row * SOLID_WIDTH + i], jit.precision()) for i in range(SOLID_WIDTH)]
        return Solid(Pose([x[0:3], x[3:6], x[6:9]], x[9:12]), x[12:15], x[15], x[16] != 0.0)

    def bound(self, p: Vector, q: Vector, radius: Scalar) -> Scalar:
        """A lower bound of a capsule's distance, from the axis-aligned box around its segment."""
        halves = [half + 0.5 * abs(y - x) for half, x, y in zip(self.half_extents, p, q)]
        distance = glass.sphere_box_dist(scale(0.5, add(p, q)), 0.0, halves)
        return jit.select(self.is_plane, jit.minimum(p[2], q[2]), distance) - radius - self.radius

    def capsule_gap(self, p: Vector, q: Vector, radius: Scalar) -> Gap:
        """A tighter bound: the separation along the normal at about the segment's nearest point."""
        halves, way, point = self.half_extents, sub(q, p), scale(0.5, add(p, q))
        inverse = 1.0 / (dot(way, way) + 1e-20)
        for _ in range(2):
            on_box = [jit.clip(x, -half, half) for x, half in zip(point, halves)]
            point = add(p, scale(jit.clip(dot(sub(on_box, p), way) * inverse, 0.0, 1.0), way))
        normal = self.point_gap(point)[1]
        lowest = jit.minimum(dot(normal, p), dot(normal, q)) - dot([abs(x) for x in normal], halves)
        return Gap(lowest - radius - self.radius, normal, point)

    def point_gap(self, point: Vector) -> tuple[Scalar, Vector]:
        """A point's signed distance, and the outward normal there."""
        on_box = glass.sphere_box_dist(point, self.radius, self.half_extents, gradient=True)
        return jit.choose(self.is_plane, (point[2], UP), on_box)

    def support(self, direction: Vector) -> Vector:
        """Its furthest point along a direction, leaving out `radius`."""
        return [jit.copysign(half, x) for half, x in zip(self.half_extents, direction)]


class Obstacles:
    """Edits a `World`. Each kind of obstacle is one `add_` method. Any thread may call them."""

    def __init__(self, world: jit.Tables, checks: range, capacity: int) -> None:
        self._world, self._checks, self._capacity = world, checks, capacity
        self._most = len(world.latest.obstacles) + capacity
        self._lock, self._drafts = threading.RLock(), dict[int, World]()  # by the editing thread

    def add_sphere(self, name: str, pose: Any, radius: float) -> None:
        """Add a sphere, in place of any obstacle of that name."""
        size = lengths(name, "radius", [radius], 1)
        self._add(name, "sphere", pose, size, radius=size[0])

    def add_capsule(self, name: str, pose: Any, radius: float, half_length: float) -> None:
        """Add a capsule along the z axis of `pose`. `half_length` leaves out the caps."""
        size = lengths(name, "radius and half length", [radius, half_length], 2)
        self._add(name, "capsule", pose, size, radius=size[0], half_extents=(0.0, 0.0, size[1]))

    def add_box(self, name: str, pose: Any, half_extents: Any) -> None:
        """Add a box around `pose`."""
        size = lengths(name, "half extents", half_extents, 3)
        self._add(name, "box", pose, size, half_extents=size)

    def add_plane(self, name: str, pose: Any) -> None:
        """Add everything below the xy plane of `pose`."""
        self._add(name, "plane", pose, (), is_plane=True)

    def remove(self, name: str) -> None:
        """Remove an obstacle."""
        with self.edit():
            if not isinstance(name, str) or name not in self._current().obstacles:
                names = choices(self.obstacles)
                raise InvalidArgument(f"there is no obstacle {name!r}; names: {names}")
            self._drafts[threading.get_ident()] = self._current().without(name)

    @property
    def obstacles(self) -> dict[str, Obstacle]:
        """The present obstacles, by name."""
        return {k: value for k, value in self._current().obstacles.items() if isinstance(k, str)}

    @property
    def margin(self) -> Scalar:
        """The distance that solvers keep, in metres. A kernel reads it at each launch."""
        if jit.is_tracing():
            return jit.cast(self._world.table("margin", jit.FLOAT64)[0], jit.precision())
        return float(self._current().margin[0])

    @margin.setter
    def margin(self, margin: float) -> None:
        value = numbers(margin, "the margin", InvalidArgument)
        if value.shape or not LEAST_MARGIN <= value <= MAX_MARGIN:
            raise InvalidArgument(f"margin must be {LEAST_MARGIN} to {MAX_MARGIN} m, not {margin}")
        with self.edit():
            self._drafts[threading.get_ident()] = self._current()._replace(margin=value[None])

    @contextmanager
    def edit(self) -> Iterator[None]:
        """Queries and solvers see all edits of this block at its end, or none if it raises."""
        with self._lock:
            thread = threading.get_ident()
            outermost = thread not in self._drafts
            before = self._drafts.setdefault(thread, self._world.latest)
            try:
                yield
                if outermost:
                    self._world.publish(self._drafts[thread])
            except BaseException:
                self._drafts[thread] = before
                raise
            finally:
                if outermost:
                    del self._drafts[thread]

    def _current(self) -> World:
        return self._drafts.get(threading.get_ident()) or self._world.snapshot

    def _add(self, name: str, shape: str, pose: Any, size: tuple[float, ...], **solid: Any) -> None:
        """Add an obstacle whose geometry is given by the fields of `Solid`."""
        if not isinstance(name, str) or not name:
            raise InvalidArgument(f"an obstacle's name must be text, not {name!r}")
        pose = _unit_pose(name, pose)
        row = Solid(Pose.from_wxyz_xyz(pose), **solid).row()
        with self.edit():
            world = self._current().put(name, Obstacle(shape, pose, size), row, self._checks)
            if len(world.obstacles) > self._most:
                raise InvalidArgument(f"no room for {name!r}: max_obstacles is {self._capacity}")
            self._drafts[threading.get_ident()] = world


def _unit_pose(name: str, pose: Any) -> tuple[float, ...]:
    """A caller's pose, or position alone, as wxyz_xyz with a unit quaternion."""
    pose = pose.wxyz_xyz if isinstance(pose, SE3) else pose
    given = numbers(pose, f"the pose of {name!r}", InvalidArgument)
    x = [1.0, 0.0, 0.0, 0.0, *given.tolist()][-7:] if given.shape in ((3,), (7,)) else []
    if not all(abs(value) <= MAX_LENGTH for value in x) or (length := math.hypot(*x[:4])) < 1e-6:
        raise InvalidArgument(
            f"the pose of {name!r} must be (x, y, z) or (qw, qx, qy, qz, x, y, z), within "
            f"{MAX_LENGTH:g} m and with a quaternion that is not zero, not {given.tolist()}"
        )
    return *(value / length for value in x[:4]), *x[4:]


def lengths(name: str, what: str, values: Sequence[float], count: int) -> tuple[float, ...]:
    """A caller's `count` sizes for the obstacle `name`, once they are seen to be valid."""
    size = numbers(values, f"the {what} of {name!r}", InvalidArgument)
    if size.shape != (count,) or not all(0 <= x <= MAX_LENGTH for x in size.tolist()):
        raise InvalidArgument(
            f"the {what} of {name!r} must be {count} of the numbers from 0 to {MAX_LENGTH:g}, "
            f"not {size.tolist()}"
        )
    return tuple(size.tolist())
