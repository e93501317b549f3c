"""The edits of a scene that add, move and remove obstacles, and how edits are published."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ..exceptions import InvalidArgument, choices
from ..model import units
from ..model.files.packages import Packages
from ..runtime.inputs import numbers
from . import geometry
from .arguments import (
    MAX_POINTS,
    MAX_TRIANGLES,
    MeshLibrary,
    finite_columns,
    lengths,
    plain_pose,
    unit_poses,
    world_numbers,
)
from .geometry import Geometry, solid
from .kernel.rows import margin_in
from .snapshot import bvh
from .snapshot.contents import Contents, Stock
from .snapshot.items import Item, Obstacle

__all__ = ["LEAST_MARGIN", "MAX_OBSTACLES", "Obstacle", "Obstacles", "lengths"]

MAX_OBSTACLES = 4096
LEAST_MARGIN, MAX_MARGIN = 1e-3, 10.0  # metres


def read_margin(margin: Any) -> float:
    """Returns a margin in metres as a float, or raises `InvalidArgument`.

    Booleans are refused: True would be read as 1 m.
    """
    value = numbers(margin, "the margin", InvalidArgument)
    is_flag = isinstance(margin, bool | np.bool_)
    if value.shape or is_flag or not LEAST_MARGIN <= value <= MAX_MARGIN:
        raise InvalidArgument(f"margin must be {LEAST_MARGIN} to {MAX_MARGIN} m, not {margin}")
    return float(value)


class Obstacles:
    """The base class of `CollisionScene` that holds its obstacles. Any thread may edit them.

    An edit works on a draft of the `Contents`, and publishes a `Snapshot` when it is complete.
    Adding a name again replaces that obstacle; if it is attached, it keeps its link and pose. Poses
    are wxyz_xyz or a position alone, and lengths are in metres. The robot's `reach` shows which
    lengths can only have been meant as millimetres.
    """

    def __init__(
        self, snapshots: jit.Tables, capacity: int, packages: Packages, reach: float
    ) -> None:
        self._snapshots, self._capacity, self._reach = snapshots, capacity, reach
        self._meshes = MeshLibrary(packages)
        self._lock = threading.RLock()
        self._drafts = dict[int, Contents]()  # by the id of the editing thread
        bvh.prepare()

    def __getstate__(self) -> dict[str, Any]:
        """Returns the published state. Compiled programs are left out, and load again on use."""
        state = {k: v for k, v in vars(self).items() if not isinstance(v, jit.Program)}
        return state | {"_lock": None, "_drafts": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())
        bvh.prepare()

    def add_sphere(self, name: str, pose: Any, radius: float) -> None:
        """Adds a sphere centred on `pose`."""
        size = lengths(name, "radius", [radius], 1)
        self._add(name, "sphere", pose, size, solid(radius=size[0]))

    def add_capsule(self, name: str, pose: Any, radius: float, half_length: float) -> None:
        """Adds a capsule along the z axis of `pose`. `half_length` leaves out the caps."""
        size = lengths(name, "radius and half length", [radius, half_length], 2)
        self._add(name, "capsule", pose, size, solid((0.0, 0.0, size[1]), radius=size[0]))

    def add_cylinder(self, name: str, pose: Any, radius: float, half_length: float) -> None:
        """Adds a cylinder with flat ends, along the z axis of `pose`."""
        size = lengths(name, "radius and half length", [radius, half_length], 2)
        self._add(name, "cylinder", pose, size, solid((0.0, 0.0, size[1]), disc=size[0]))

    def add_box(self, name: str, pose: Any, half_extents: Any) -> None:
        """Adds a box centred on `pose`."""
        size = lengths(name, "half extents", half_extents, 3)
        self._add(name, "box", pose, size, solid(size))

    def add_plane(self, name: str, pose: Any) -> None:
        """Adds the half-space below the xy plane of `pose`."""
        self._add(name, "plane", pose, (), solid(is_plane=True))

    def add_mesh(self, name: str, pose: Any, mesh: Any, scale: Any = 1.0) -> None:
        """Adds a triangle mesh. A closed one is a solid, and an open one is a surface.

        The triangles themselves are measured, so hollows stay open.

        Args:
            mesh: A path, a `package://` or `file://` URI, or (vertices, faces).
            scale: One factor, or one for each axis.
        """
        unit_poses(name, pose)  # A mistake here should not wait for a large file.
        self._add(name, "mesh", pose, (), self._meshes.load(name, mesh, scale))

    def add_points(self, name: str, points: Any, radius: float = 0.01) -> None:
        """Adds a ball around each of (n, 3) points, except those with a NaN or an infinity."""
        size, columns = lengths(name, "radius", [radius], 1), finite_columns(name, points)
        shape = geometry.cloud(columns, size[0]) if columns.size else None
        self._add(name, "points", (0.0, 0.0, 0.0), size, shape)

    def move(self, name: str, pose: Any, world: Any = None) -> None:
        """Gives an obstacle another pose, except in the worlds where it is attached.

        Args:
            pose: One pose, or a row for each world.
            world: A row of the batch, or a list of rows. By default all, or as many as there are
                poses.
        """
        one = plain_pose(pose)
        self._apply(_move, name, [one] if one else unit_poses(name, pose, many=True), world)

    def remove(self, name: str) -> None:
        """Removes an obstacle, and what `allow`, `forbid` and `set_margin` said about it."""
        self._apply(_remove, name)

    @property
    def obstacles(self) -> dict[str, Obstacle]:
        """The present obstacles, by name."""
        return {name: item.obstacle for name, item in self._current().items.merged().items()}

    @property
    def margin(self) -> Scalar:
        """The distance that solvers keep, in metres. A kernel reads it at each launch."""
        if jit.is_tracing():
            return margin_in(self._snapshots)
        return self._current().margin

    @margin.setter
    def margin(self, margin: float) -> None:
        self._apply(Contents.set_margin, read_margin(margin))

    @property
    def least_margin(self) -> Scalar:
        """The smallest of `margin` and those that `set_margin` gave to pairs, in any world."""
        if jit.is_tracing():
            return margin_in(self._snapshots, "least_margin")
        return self._current().least_margin

    @contextmanager
    def edit(self) -> Iterator[None]:
        """Opens a block of edits. Queries see them all at its end, or none if it raises."""
        snapshots, drafts, thread = self._snapshots, self._drafts, threading.get_ident()
        with self._lock:
            outer = drafts.get(thread)
            try:
                drafts[thread] = outer.draft(nested=True) if outer else snapshots.latest.draft()
                yield
                if not outer and drafts[thread].is_edited:
                    snapshots.publish(snapshots.latest.after(drafts[thread]))
            except BaseException:
                if outer:
                    drafts[thread] = outer
                raise
            finally:
                if not outer:
                    drafts.pop(thread, None)

    def _apply(self, change: Callable[..., None], *arguments: Any) -> None:
        """Makes the edit ``change(draft, *arguments)``, more quickly than an `edit` block does.

        `change` must leave the draft as it was if it raises.
        """
        if draft := self._drafts.get(threading.get_ident()):
            return change(draft, *arguments)
        with self._lock:
            latest = self._snapshots.latest
            change(draft := latest.draft(), *arguments)
            self._snapshots.publish(latest.after(draft))

    def _current(self) -> Contents:
        """Returns this thread's draft inside an edit, and otherwise the contents that it sees."""
        return self._drafts.get(threading.get_ident()) or self._snapshots.snapshot.contents

    def _add(
        self, name: str, kind: str, pose: Any, size: tuple[float, ...], shape: Geometry | None
    ) -> None:
        """Adds or replaces an obstacle. `shape` is None for an empty cloud."""
        if not isinstance(name, str) or not name:
            raise InvalidArgument(f"an obstacle's name must be text, not {name!r}")
        pose = plain_pose(pose) or tuple(unit_poses(name, pose)[0].tolist())
        if shape and kind == "mesh":
            units.check_mesh(f"the mesh of {name!r}", shape.box, math.hypot(*pose[4:]), self._reach)
        elif shape and units.is_thick(shape.box) and kind not in ("plane", "points"):
            units.check_size(f"the size of {name!r}", shape.box, math.hypot(*pose[4:]), self._reach)
        self._apply(_insert, name, Item(kind, size, shape, pose), self._capacity)


def named_item(contents: Contents, name: str) -> Item:
    """Returns the obstacle of this name, or raises `InvalidArgument`."""
    if isinstance(name, str) and (item := contents.items.find(name)):
        return item
    raise InvalidArgument(f"there is no obstacle {name!r}; names: {choices(contents.items)}")


def named_worlds(world: Any, rows: int) -> list[int] | None:
    """Returns the worlds that an edit names, or None for all.

    `rows` is the number of poses or configurations that the caller gave for them.
    """
    if world is None and rows == 1:
        return None
    worlds = world_numbers(range(rows) if world is None else world)
    if rows not in (1, len(worlds)):
        raise InvalidArgument(f"expected one row, or one for each of {len(worlds)} worlds")
    return worlds


def refuse_held_plane(name: str, item: Item) -> None:
    if item.shape == "plane" and item.held:
        raise InvalidArgument(f"{name!r} would be an attached plane: use a box")


def _move(draft: Contents, name: str, poses: Any, world: Any) -> None:
    item = named_item(draft, name)
    draft.replace(name, item, item.moved(named_worlds(world, len(poses)), poses))


def _remove(draft: Contents, name: str) -> None:
    draft.replace(name, named_item(draft, name), None)
    if draft.rules or draft.pair_margins:
        for pair in [pair for pair in draft.rules if name in pair]:
            draft.set_rule(pair, None)
        for pair in [pair for pair in draft.pair_margins if name in pair]:
            draft.set_pair_margin(pair, None)


def _insert(draft: Contents, name: str, item: Item, capacity: int) -> None:
    old = draft.items.find(name)
    if old and old.held:
        item = old.moved(None, [item.pose]).reshaped(item)
        refuse_held_plane(name, item)
    if not old and draft.items.count >= capacity:
        raise InvalidArgument(f"no room for {name!r}: max_obstacles is {capacity}")
    if not item.is_plain:
        _check_room(name, draft.stock.exchanged(old, item))
    draft.replace(name, old, item)


def _check_room(name: str, stock: Stock) -> None:
    limits = ("triangles", stock.triangles, MAX_TRIANGLES), ("points", stock.points, MAX_POINTS)
    for what, count, most in limits:
        if count > most:
            raise InvalidArgument(
                f"no room for {name!r}: the scene would have {count:,} {what}, and the "
                f"limit is {most:,}"
            )
