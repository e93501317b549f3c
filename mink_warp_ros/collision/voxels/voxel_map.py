"""`VoxelMap`: the places that depth sensors have seen occupied, and have not since seen through."""

import threading
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from ...exceptions import InvalidArgument
from ..launch import compile_all
from ..snapshot import bvh
from . import arguments, clearing, cloud_views, keys, nearness, pinhole, pixels, readings
from .arguments import Test, read_mask
from .clearing import View
from .keys import CUT, NEW, Grid
from .pixels import Image

TRACES = (
    pixels.trace_signed,
    pixels.trace_filter,
    readings.trace_pixel_cells,
    readings.trace_pixel_keys,
    readings.trace_point_cells,
    readings.trace_point_keys,
    cloud_views.trace_ranges,
    cloud_views.trace_filtered,
    cloud_views.trace_drawn,
    keys.trace_firsts,
    keys.trace_positions,
    keys.trace_regridded,
    clearing.trace_blocks,
    clearing.trace_clear,
    nearness.trace_near,
    pinhole.trace_projected,
)

_RADIUS = 0.87  # of a voxel's edge: half its diagonal, and a little for rounding
_SHIFT = 0.01  # metres, beyond a voxel's edge, by which two views of one surface may disagree
_BYTES_PER_VOXEL = 20  # its key and its centre
_KEPT_IMAGES = 4  # sizes of image whose working memory is kept


class VoxelMap:
    """The voxels that depth sensors have seen occupied, for `CollisionScene.add_points`.

    A voxel stays until a sensor sees through all of it. Hidden, out of view, or under a hole in the
    image, it stays. Lengths are in metres, in the world. Any thread may call the map, and a call
    that is refused raises `InvalidArgument` and leaves it as it was.

    Args:
        resolution: The edge of a voxel.
        bounds: The lower and the upper corner of the box in which readings are kept. It may be
            16,382 voxels long. By default it is that long, and moves to keep the sensors inside.
        max_voxels: The most voxels that it holds. Rather than drop any, it then doubles their size
            with a `RuntimeWarning`, until `clear` is called.
    """

    _points: np.ndarray | None  # None until `points` is read again

    def __init__(
        self, resolution: float = 0.01, *, bounds: Any = None, max_voxels: int = 1_000_000
    ) -> None:
        self._finest = arguments.read_resolution(resolution)
        self._bounds = arguments.read_bounds(bounds, self._finest)
        self._follows_sensors = bounds is None
        self._capacity = arguments.read_capacity(max_voxels)
        self._lock = threading.RLock()
        self._images = dict[tuple[int, ...], Image]()
        self.clear()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return vars(self) | {"_lock": None, "_images": {}, "_points": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def __len__(self) -> int:
        return len(self._keys)

    @staticmethod
    def compile() -> None:
        """Compiles the kernels of all maps now, so that no frame waits for one."""
        compile_all(TRACES)
        bvh.prepare()

    @property
    def points(self) -> np.ndarray:
        """The read-only (n, 3) centres of the occupied voxels: one object until those change."""
        with self._lock:
            if self._points is None:
                self._points = keys.positions(self._keys, self._grid)
                self._points.flags.writeable = False
            return self._points

    @property
    def radius(self) -> float:
        """The radius of a ball that covers a voxel."""
        return _RADIUS * self._grid.size + 2.0**-22 * float(abs(self._bounds).max())

    @property
    def resolution(self) -> float:
        """The present edge of a voxel. See `max_voxels`."""
        return self._grid.size

    @property
    def bounds(self) -> np.ndarray:
        """The (2, 3) corners of the map. Assigning others forgets the voxels outside them."""
        return self._bounds.copy()

    @bounds.setter
    def bounds(self, bounds: Any) -> None:
        box = arguments.read_bounds(bounds, self._finest)
        with self._lock:
            grid = Grid.around(box, self._grid.size, self._finest)
            self._set(keys.regridded(self._keys, self._grid, grid), grid)
            self._bounds, self._follows_sensors = box, False

    @property
    def nbytes(self) -> int:
        """The most memory that its voxels ever take. A frame needs working memory besides."""
        return _BYTES_PER_VOXEL * self._capacity

    def add_depth(
        self,
        depth: Any,
        intrinsics: Any,
        pose: Any,
        ignore: np.ndarray | Test | None = None,
        *,
        max_range: float | None = None,
    ) -> None:
        """Marks what a depth image shows, but for stray pixels, and clears what it sees through.

        Args:
            depth: (height, width) floats, along the optical axis of a pinhole camera. 0 and NaN are
                holes, -inf is too near to measure, and +inf is nothing within range.
            intrinsics: (fx, fy, cx, cy) in pixels. The first pixel's centre is at (0, 0).
            pose: The wxyz_xyz of the optical frame: x to the right, y down and z ahead.
            ignore: The readings that lie on the robot, which clear the space before them and mark
                nothing. It is a mask of the image, or a function that returns a mask for (n, 3)
                points. That is far quicker: it gets one reading for each voxel that would be new.
            max_range: Readings beyond this depth, and +inf, clear up to it and mark nothing. By
                default it is the image's furthest finite reading.
        """
        depth = arguments.read_depth(depth)
        intrinsics = arguments.read_intrinsics(intrinsics, depth.shape)
        rotation, position = arguments.read_pose(pose, self._widest)
        limit = None if max_range is None else arguments.read_range(max_range)
        mask, test = _either(ignore, depth.shape)
        self._add_image(depth, intrinsics, rotation, position, mask, test, limit)

    def add_points(self, points: Any, origin: Any, ignore: np.ndarray | Test | None = None) -> None:
        """Marks the voxels of a cloud, and clears those that its rays see through.

        Args:
            points: (n, 3) or (height, width, 3) points. One with a NaN or an infinity, or at
                `origin`, is a hole. Stray points mark nothing if the cloud has the second shape, or
                lists a pinhole camera's pixels row by row. Otherwise every point counts.
            origin: The sensor's position. With None, the cloud clears nothing.
            ignore: As in `add_depth`.
        """
        points = arguments.read_points(points)
        mask, test = _either(ignore, points.shape[:-1])
        if origin is not None:
            origin = arguments.read_origin(origin, self._widest)
            arguments.check_distance(points.reshape(-1, 3), origin)
            if found := pinhole.picture(points.reshape(-1, 3), origin):
                mask = None if mask is None else found.mask(mask)
                self._add_image(found.depth, found.intrinsics, found.rotation, origin, mask, test)
                return
        self._add_cloud(points, origin, mask, test)

    def erase(self, where: np.ndarray | Test) -> None:
        """Forgets some voxels: by a mask of `points`, or by a function that returns one."""
        with self._lock:
            mask = read_mask(
                where(self.points) if callable(where) else where, (len(self),), "where"
            )
            if mask.any():
                self._set(self._keys.compress(~mask), self._grid)

    def clear(self) -> None:
        """Forgets every voxel."""
        with self._lock:
            self._set(np.zeros(0, np.uint64), Grid.around(self._bounds, self._finest, self._finest))

    def _set(self, voxels: np.ndarray, grid: Grid) -> None:
        self._keys, self._grid = voxels, grid
        self._points = None

    @property
    def _widest(self) -> np.ndarray:
        """The box that the bounds never leave."""
        return arguments.WORLD if self._follows_sensors else self._bounds

    def _follow(self, sensor: np.ndarray) -> None:
        """Moves default bounds away from a sensor that nears their edge, and keeps every voxel."""
        side = self._bounds[1, 0] - self._bounds[0, 0]
        if not self._follows_sensors or abs(sensor - self._bounds.mean(axis=0)).max() < 0.4 * side:
            return
        held = np.vstack([sensor - 0.1 * side, sensor + 0.1 * side, self.points])
        lower, upper = held.min(axis=0), held.max(axis=0)
        if (span := (upper - lower).max()) > side - 4.0 * self._grid.size:
            raise InvalidArgument(
                f"the sensor and the map's voxels would span {span:.4g} m, and a map of this "
                f"resolution spans {side:.4g} m: clear it, or assign its bounds"
            )
        corner = (0.5 * (lower + upper - side)).clip(arguments.WORLD[0], arguments.WORLD[1] - side)
        self.bounds, self._follows_sensors = (corner, corner + side), True

    def _image(self, shape: tuple[int, ...]) -> Image:
        """Returns the working memory for an image."""
        image = self._images.pop(shape) if shape in self._images else Image(*shape)
        self._images[shape] = image  # The least recently used comes first.
        if len(self._images) > _KEPT_IMAGES:
            del self._images[next(iter(self._images))]
        return image

    def _add_image(
        self,
        depth: np.ndarray,
        intrinsics: np.ndarray,
        rotation: np.ndarray,
        position: np.ndarray,
        mask: np.ndarray | None,
        test: Test | None,
        max_range: float | None = None,
    ) -> None:
        with self._lock:
            image = self._image(depth.shape)
            with np.errstate(over="ignore"):
                image.inside(image.raw)[:] = depth
            furthest = arguments.furthest_reading(image.raw)
            self._follow(position)
            into = self._grid.into(rotation, position)
            image.prepare(mask, max_range or furthest, self._grid.size, 1.0 / intrinsics[:2].min())
            marked = readings.image_keys(image, intrinsics, into)
            view, masked = clearing.image_view(image, rotation, position, intrinsics), None
            if mask is not None:
                masked = partial(readings.masked_keys, image, mask, intrinsics, into)
            self._update(marked, [view], test, masked)

    def _add_cloud(
        self,
        points: np.ndarray,
        origin: np.ndarray | None,
        mask: np.ndarray | None,
        test: Test | None,
    ) -> None:
        views = () if origin is None else cloud_views.cloud_views(points.reshape(-1, 3), origin)
        with self._lock:
            if origin is not None:
                self._follow(origin)
            into, masked = self._grid.into(np.eye(3), np.zeros(3)), None
            if mask is not None:
                masked = partial(readings.cloud_keys, points, origin, ~mask, into)
            if origin is not None and points.ndim == 3 and min(points.shape[:2]) > 1:
                image = self._image(points.shape[:2])
                points = cloud_views.filtered(image, points, mask, origin, self._grid.size)
            marked = readings.cloud_keys(points, origin, mask, into)
            if origin is None:  # No view has cut them.
                marked ^= np.uint64(CUT)
            self._update(marked, views, test, masked)

    def _update(
        self,
        marked: np.ndarray,
        views: Iterable[View],
        is_ignored: Test | None,
        masked: Callable[[], np.ndarray] | None,
    ) -> None:
        """Adds the keys of some readings, and then clears what the views see through.

        A voxel beside an ignored reading stays. A small error of depth or pose may have shifted its
        surface there, where it is not marked again, and the robot would dig a hole ahead of itself.

        Args:
            masked: Returns the keys of the readings that a mask has kept out of `marked`.
        """
        grid = self._grid
        voxels, ignored = keys.merged(self._keys, marked), np.zeros((0, 3), np.float32)
        if is_ignored and len(new := np.flatnonzero(voxels & np.uint64(NEW) != 0)):
            witnesses = keys.positions(voxels[new], grid, witnesses=True)
            answer = read_mask(is_ignored(witnesses), new.shape, "the result of ignore")
            voxels, ignored = np.delete(voxels, new[answer]), witnesses.compress(answer, axis=0)
        most, stays = len(voxels), np.ones(len(voxels), bool)
        for view in views:
            stays &= clearing.staying(voxels, grid, view)
        if len(gone := np.flatnonzero(~stays)):
            if masked:
                ignored = keys.positions(keys.merged(masked()), grid, witnesses=True)
            witnesses = keys.positions(voxels[gone], grid, witnesses=True)
            stays[gone] = nearness.near(witnesses, ignored, grid.size + _SHIFT)
            voxels = voxels.compress(stays)
        voxels &= ~np.uint64(NEW)
        if len(self._keys) == most == len(voxels):
            self._keys = voxels  # Only flags have changed.
            return
        while len(voxels) > self._capacity:
            coarser = Grid.around(self._bounds, 2.0 * grid.size, self._finest)
            voxels, grid = keys.regridded(voxels, grid, coarser), coarser
        has_grown = grid.size > self._grid.size
        self._set(voxels, grid)
        if has_grown:
            message = (
                f"the map passed {self._capacity:,} voxels, so they are now {grid.size:g} m wide: "
                "give it smaller bounds, a max_range or a coarser resolution"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=3)


def _either(ignore: Any, shape: tuple[int, ...]) -> tuple[np.ndarray | None, Test | None]:
    """Returns the argument `ignore` as a mask or as a function, and None for the other."""
    if ignore is None or callable(ignore):
        return None, ignore
    return read_mask(ignore, shape, "ignore"), None
