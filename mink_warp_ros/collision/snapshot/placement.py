"""Where an obstacle is: its pose as kernels read it, and a box around it, in one world or in many.

A *world* is a row of a batch. Where something differs between worlds, it has a sequence of
*entries*: entry i is for world i, and the last also stands for all later worlds. A *frame* is a
pose as twelve numbers: the rotation matrix by rows, then the position. Lengths are in metres.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...model.frames import Frame
from ...model.kinematics import Pose
from ..geometry import ENDLESS, Geometry

Box = tuple[float, ...]
"""The lower and the upper corner of an axis-aligned box: six numbers."""

_ROUNDING = 2.0**-22  # boxes grow by this fraction of their coordinates, to cover float32 error


class Hold(NamedTuple):
    """An attachment: the link that carries an obstacle, and the other bodies that it may touch.

    `offset` is the frame of the link in its *anchor*, the first of the bodies welded to it.
    """

    link: str
    frame: Frame
    touching: frozenset[int]
    offset: tuple[float, ...]


class Presence(NamedTuple):
    """The worlds in which an obstacle has one attachment, or none, and a box around it in those.

    `flags` has a byte for each entry, 1 or 0. It is empty if the obstacle is so in all worlds.
    """

    hold: Hold | None
    box: Box
    flags: bytes = b""


def frame_and_box(shape: Geometry, pose: Sequence[Any], hold: Hold | None) -> tuple[tuple, Box]:
    """Returns a shape's frame and a box around it, in the world or in the anchor of its `hold`.

    `pose` is wxyz_xyz with a unit quaternion, as seven floats or as seven arrays. A quarter turn
    gets exact zeros.
    """
    w, i, j, k, x, y, z = pose
    i2, j2, k2 = i + i, j + j, k + k
    ij, ik, jk, wi, wj, wk = i2 * j, i2 * k, j2 * k, i2 * w, j2 * w, k2 * w
    diagonal = w * w - (i * i + j * j + k * k)
    xx, xy, xz = diagonal + i2 * i, ij - wk, ik + wj
    yx, yy, yz = ij + wk, diagonal + j2 * j, jk - wi
    zx, zy, zz = ik - wj, jk + wi, diagonal + k2 * k
    frame = xx, xy, xz, yx, yy, yz, zx, zy, zz, x, y, z
    if hold:
        rotation, (x, y, z) = Pose.from_rows(hold.offset).compose(Pose.from_rows(frame))
        (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotation
        frame = xx, xy, xz, yx, yy, yz, zx, zy, zz, x, y, z

    cx, cy, cz, hx, hy, hz, radius = shape.box
    if cx or cy or cz:
        x = x + (xx * cx + xy * cy + xz * cz)
        y = y + (yx * cx + yy * cy + yz * cz)
        z = z + (zx * cx + zy * cy + zz * cz)
    dx = abs(xx) * hx + abs(xy) * hy + abs(xz) * hz + radius
    dy = abs(yx) * hx + abs(yy) * hy + abs(yz) * hz + radius
    dz = abs(zx) * hx + abs(zy) * hy + abs(zz) * hz + radius
    dx += _ROUNDING * (dx + abs(x))
    dy += _ROUNDING * (dy + abs(y))
    dz += _ROUNDING * (dz + abs(z))
    box = x - dx, y - dy, z - dz, x + dx, y + dy, z + dz
    return frame, _half_space(box, xz, yz, zz) if shape.is_plane else box


def _half_space(origin: Box, x: Any, y: Any, z: Any) -> Box:
    """Returns the box of a half-space, which ends only along an axis that its normal lies on."""
    alone = (y == 0) & (z == 0), (x == 0) & (z == 0), (x == 0) & (y == 0)
    sides = [
        (sign, only & (sign * normal > 0))
        for sign in (-1, 1)
        for only, normal in zip(alone, (x, y, z))
    ]
    return tuple(at * ends + sign * ENDLESS * (1 - ends) for at, (sign, ends) in zip(origin, sides))


class Entries(NamedTuple):
    """The immutable poses and attachments of an obstacle that differs between worlds.

    Each entry's frame and box are kept, so an edit computes only those of the worlds that it names.
    """

    poses: np.ndarray  # (entries, 7) wxyz_xyz, in the frame of the hold, or else of the world
    frames: np.ndarray  # (entries, 12)
    boxes: np.ndarray  # (6, entries)
    holds: tuple[Hold | None, ...]  # the different ones, in the order of their first worlds
    choices: bytes  # each entry's index in `holds`

    @staticmethod
    def of(shape: Geometry, pose: Sequence[float], hold: Hold | None) -> "Entries":
        """Returns a single entry."""
        frame, box = frame_and_box(shape, pose, hold)
        frames = np.array([frame], np.float32)
        return Entries(np.array([pose]), frames, np.array([box]).T, (hold,), b"\0")

    def hold_in(self, world: int) -> Hold | None:
        return self.holds[self.choices[min(world, len(self.choices) - 1)]]

    def where(self, hold: Hold | None) -> np.ndarray:
        """Returns the indices of the entries that have this attachment."""
        return np.flatnonzero(np.frombuffer(self.choices, np.uint8) == self.holds.index(hold))

    def placed(
        self, shape: Geometry, count: int, worlds: Any, poses: Any, hold: Hold | None
    ) -> "Entries":
        """Returns a copy with at least `count` entries, of which `worlds` have `poses` and `hold`.

        There is one pose, or one for each of those worlds.
        """
        count = max(count, len(self.choices))
        new_poses, frames = _widened(self.poses, count), _widened(self.frames, count)
        boxes = _widened(self.boxes.T, count, "F")
        holds = self.holds if hold in self.holds else (*self.holds, hold)
        choices = bytearray(self.choices.ljust(count, self.choices[-1:]))
        index = worlds[0] if len(worlds) == 1 else np.asarray(worlds)
        columns: Any = [*map(float, poses[0])] if len(poses) == 1 else np.transpose(poses)
        for table, values in zip(
            (new_poses, frames, boxes), (columns, *frame_and_box(shape, columns, hold))
        ):
            table[index] = np.array(values).T
        np.frombuffer(choices, np.uint8)[index] = holds.index(hold)

        used = sorted((i for i in range(len(holds)) if i in choices), key=choices.find)
        renumbered = choices.translate(bytes.maketrans(bytes(used), bytes(range(len(used)))))
        return Entries(new_poses, frames, boxes.T, tuple(holds[i] for i in used), bytes(renumbered))

    def are_alike(self, suspect: int) -> bool:
        """Returns whether all entries are equal. `suspect` is one that is likely to differ."""
        if len(self.holds) > 1 or self.poses[suspect].tolist() != self.poses[-1].tolist():
            return False
        return bool((self.poses == self.poses[-1]).all())

    def presences(self) -> Iterator[Presence]:
        """Yields one for each of `holds`."""
        for number, hold in enumerate(self.holds):
            boxes, flags = self.boxes, b""
            if len(self.holds) > 1:
                mask = np.frombuffer(self.choices, np.uint8) == number
                boxes, flags = boxes.compress(mask, axis=1), mask.tobytes()
            box = *boxes[:3].min(axis=1).tolist(), *boxes[3:].max(axis=1).tolist()
            yield Presence(hold, box, flags)


def _widened(rows: np.ndarray, count: int, order: Any = "C") -> np.ndarray:
    """Returns a copy of `rows` with the last one repeated, up to `count` in all."""
    wide = np.empty((count, rows.shape[1]), rows.dtype, order)
    wide[: len(rows)] = rows
    if count > len(rows):
        wide[len(rows) :] = rows[-1]
    return wide
