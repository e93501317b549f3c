"""The edits of a scene that add, move and remove obstacles, and how edits are published."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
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
    unit_poses,
    world_numbers,
)
from .geometry import Geometry, solid
from .kernel.rows import margin_in
from .snapshot.items import Item, Obstacle
from .snapshot.snapshot import Snapshot

__all__ = ["LEAST_MARGIN", "MAX_OBSTACLES", "Obstacle", "Obstacles", "lengths"]

MAX_OBSTACLES = 4096
LEAST_MARGIN, MAX_MARGIN = 1e-3, 10.0  # metres
# Up to this many obstacles, an edit packs the kernels' tables at once, in about 2 ms.
FEW_OBSTACLES = 64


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

    An edit works on a draft of the immutable `Snapshot`, and publishes it when it is complete.
    Adding a name again replaces that obstacle; if it is attached, it keeps its link and pose. Poses
    are wxyz_xyz or a position alone, and lengths are in metres. The robot's `reach` shows which
    lengths can only have been meant as millimetres.
    """

    always_packs = False  # whether an edit packs its tables even with more than `FEW_OBSTACLES`

    def __init__(
        self, snapshots: jit.Tables, capacity: int, packages: Packages, reach: float
    ) -> None:
        self._snapshots, self._capacity, self._reach = snapshots, capacity, reach
        self._meshes = MeshLibrary(packages)
        self._lock = threading.RLock()
        self._drafts = dict[int, Snapshot]()  # by the id of the editing thread
        self._has_new_data = False  # whether the draft has a mesh or cloud that is not yet packed

    def __getstate__(self) -> dict[str, Any]:
        """Returns the published state. Compiled programs are left out, and load again on use."""
        state = {k: v for k, v in vars(self).items() if not isinstance(v, jit.Program)}
        return state | {"_lock": None, "_drafts": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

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
        poses = unit_poses(name, pose, many=True)
        with self.edit():
            item, entries = self._entries(name, world, len(poses))
            self._put(name, item.moved(entries, poses))

    def remove(self, name: str) -> None:
        """Removes an obstacle, and what `allow`, `forbid` and `set_margin` said about it."""
        with self.edit():
            self._item(name)
            now = self._current()
            del (items := dict(now.items))[name]
            rules = {pair: rule for pair, rule in now.rules.items() if name not in pair}
            margins = {pair: own for pair, own in now.pair_margins.items() if name not in pair}
            self._change(items=items, rules=rules, pair_margins=margins)

    @property
    def obstacles(self) -> dict[str, Obstacle]:
        """The present obstacles, by name."""
        return {name: item.obstacle for name, item in self._current().items.items()}

    @property
    def margin(self) -> Scalar:
        """The distance that solvers keep, in metres. A kernel reads it at each launch."""
        if jit.is_tracing():
            return margin_in(self._snapshots)
        return float(self._current().margin[0])

    @margin.setter
    def margin(self, margin: float) -> None:
        value = read_margin(margin)
        with self.edit():
            self._drafts[threading.get_ident()] = self._current().with_margin(np.array([value]))

    @property
    def least_margin(self) -> Scalar:
        """The smallest of `margin` and those that `set_margin` gave to pairs, in any world."""
        if jit.is_tracing():
            return margin_in(self._snapshots, "least_margin")
        return float(self._current().least_margin[0])

    @contextmanager
    def edit(self) -> Iterator[None]:
        """Opens a block of edits. Queries see them all at its end, or none if it raises."""
        with self._lock:
            thread = threading.get_ident()
            outermost = thread not in self._drafts
            before = self._drafts.setdefault(thread, self._snapshots.latest)
            try:
                yield
                if outermost and self._drafts[thread] is not before:
                    self._publish(self._drafts[thread])
            except BaseException:
                self._drafts[thread] = before
                raise
            finally:
                if outermost:
                    del self._drafts[thread]

    def _publish(self, snapshot: Snapshot) -> None:
        # The editing thread packs the tables, so that no solver has to. Adding thousands of
        # primitives one at a time would then take seconds, so those wait for the first launch.
        if self._has_new_data or self.always_packs or len(snapshot.items) <= FEW_OBSTACLES:
            self._has_new_data = False
            _ = snapshot.packed
            self._snapshots.locate(snapshot)
        self._snapshots.publish(snapshot)

    def _current(self) -> Snapshot:
        """Returns this thread's draft inside an edit, and otherwise the snapshot that it sees."""
        return self._drafts.get(threading.get_ident()) or self._snapshots.snapshot

    def _change(self, **fields: Any) -> None:
        """Replaces some fields of the draft."""
        self._drafts[threading.get_ident()] = replace(self._current(), **fields)

    def _put(self, name: str, item: Item) -> None:
        if item.shape == "plane" and any(item.holds):
            raise InvalidArgument(f"{name!r} would be an attached plane: use a box")
        self._change(items={**self._current().items, name: item})

    def _item(self, name: str) -> Item:
        items = self._current().items
        if not isinstance(name, str) or name not in items:
            raise InvalidArgument(f"there is no obstacle {name!r}; names: {choices(items)}")
        return items[name]

    def _entries(self, name: str, world: Any, rows: int) -> tuple[Item, Sequence[int]]:
        """Returns an obstacle with a pose entry for each of the worlds, and those entries.

        `rows` is the number of poses or configurations that the caller gave for them.
        """
        item = self._item(name)
        if world is None and rows == 1:
            return item, range(len(item.holds))
        worlds = world_numbers(range(rows) if world is None else world)
        if rows not in (1, len(worlds)):
            raise InvalidArgument(f"expected one row, or one for each of {len(worlds)} worlds")
        return item.widened(max(worlds) + 2), worlds

    def _add(
        self, name: str, kind: str, pose: Any, size: tuple[float, ...], shape: Geometry | None
    ) -> None:
        """Adds or replaces an obstacle. `shape` is None for an empty cloud."""
        if not isinstance(name, str) or not name:
            raise InvalidArgument(f"an obstacle's name must be text, not {name!r}")
        item = Item(kind, size, shape, unit_poses(name, pose))
        if shape and kind not in ("plane", "points"):
            check, what = (units.check_mesh, kind) if kind == "mesh" else (units.check_size, "size")
            check(f"the {what} of {name!r}", shape.box, math.hypot(*item.poses[0, 4:]), self._reach)
        with self.edit():
            if (old := self._current().items.get(name)) and any(old.holds):
                old = old.moved(range(len(old.holds)), item.poses)
                item = replace(item, poses=old.poses, holds=old.holds)
            self._put(name, item)
            items = self._current().items
            if len(items) > self._capacity:
                raise InvalidArgument(f"no room for {name!r}: max_obstacles is {self._capacity}")
            if shape and shape.block.size:
                shapes = {x.geometry for x in items.values() if x.shape == kind and x.geometry}
                count = sum(len(each.faces) or len(each.vertices) for each in shapes)
                what = "triangles" if len(shape.faces) else kind
                most = MAX_TRIANGLES if len(shape.faces) else MAX_POINTS
                if count > most:
                    raise InvalidArgument(
                        f"no room for {name!r}: the scene would have {count:,} {what}, and the "
                        f"limit is {most:,}"
                    )
                self._has_new_data |= shape not in self._current().store
