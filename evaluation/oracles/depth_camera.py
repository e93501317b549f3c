"""A simulated depth camera, with the faults of a real one. It shares no code with the product.

A pose is (qw, qx, qy, qz, x, y, z) of the optical frame: x to the right, y down and z ahead.
"""

import math
from collections.abc import Iterable, Sequence

import mujoco
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

Vector = Sequence[float] | np.ndarray


def look_at(eye: Vector, target: Vector, up: Vector = (0, 0, 1)) -> np.ndarray:
    """Returns the pose of a camera at `eye` that looks at `target`."""
    ahead = np.subtract(target, eye, dtype=float)
    right = np.cross(ahead, up if np.cross(ahead, up).any() else (1, 0, 0))
    axes = np.column_stack([right, np.cross(ahead, right), ahead])
    turn = Rotation.from_matrix(axes / np.linalg.norm(axes, axis=0))
    return np.array([*np.roll(turn.as_quat(), 1), *eye])


class DepthCamera:
    """A pinhole camera whose image spans `fov` degrees from left to right. A miss has depth 0."""

    def __init__(self, width: int = 640, height: int = 480, fov: float = 60.0) -> None:
        focal = 0.5 * width / math.tan(math.radians(0.5 * fov))
        self.shape = height, width
        self.intrinsics = focal, focal, 0.5 * (width - 1), 0.5 * (height - 1)
        rows, columns = np.indices(self.shape)
        x, y = (columns - self.intrinsics[2]) / focal, (rows - self.intrinsics[3]) / focal
        self._rays = np.stack([x, y, np.ones(self.shape)], axis=-1)

    def rays(self, pose: Vector) -> np.ndarray:
        """Returns the (height, width, 3) directions in the world, each to a depth of 1."""
        return self._rays @ Rotation.from_quat(np.roll(pose[:4], -1)).as_matrix().T

    def points(self, depth: np.ndarray, pose: Vector) -> np.ndarray:
        """Returns an image's (height, width, 3) points in the world, with NaN for its holes."""
        depth = np.where((depth > 0) & np.isfinite(depth), depth, np.nan)
        return self.rays(pose) * depth[..., None] + pose[4:]

    def render(
        self, model: mujoco.MjModel, data: mujoco.MjData, pose: Vector
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the depth of MuJoCo's geoms, and the id of each pixel's geom, or -1."""
        rays = self.rays(pose).reshape(-1, 3)
        lengths = np.linalg.norm(rays, axis=1)
        geoms, ranges = np.empty(len(rays), np.int32), np.empty(len(rays))
        eye, units = np.array(pose[4:], float), (rays / lengths[:, None]).ravel()
        mujoco.mj_multiRay(
            model, data, eye, units, None, True, -1, geoms, ranges, None, len(rays), 1e3
        )
        depth = np.where(geoms >= 0, ranges / lengths, 0.0)
        return depth.reshape(self.shape).astype(np.float32), geoms.reshape(self.shape)

    def render_solids(
        self,
        pose: Vector,
        boxes: Iterable[tuple[Vector, Vector]] = (),
        spheres: Iterable[tuple[Vector, float]] = (),
    ) -> np.ndarray:
        """Returns the depth of upright (centre, half extents) boxes and (centre, radius) balls."""
        rays = np.moveaxis(self.rays(pose), -1, 0).copy()
        depth = np.full(self.shape, np.inf)
        with np.errstate(divide="ignore", invalid="ignore"):
            for centre, halves in boxes:
                offset = np.subtract(centre, pose[4:])
                a, b = ((offset + s * np.array(halves))[:, None, None] / rays for s in (-1, 1))
                enters, leaves = np.minimum(a, b).max(axis=0), np.maximum(a, b).min(axis=0)
                depth = np.where((enters > 0) & (enters <= leaves), np.fmin(depth, enters), depth)
            for centre, radius in spheres:
                offset = np.subtract(centre, pose[4:])
                a, b = (rays * rays).sum(axis=0), np.tensordot(offset, rays, 1)
                enters = (b - np.sqrt(b * b - a * (offset @ offset - radius * radius))) / a
                depth = np.where(enters > 0, np.fmin(depth, enters), depth)
        return np.where(depth < np.inf, depth, 0.0).astype(np.float32)


def spoil(
    depth: np.ndarray,
    rng: np.random.Generator,
    noise: float = 0.002,
    holes: float = 0.05,
    flying: float = 0.3,
    strays: float = 0.0,
) -> np.ndarray:
    """Returns an image as a real camera would give it.

    Args:
        noise: The standard deviation at a depth of 1 m. It grows with the square of the depth.
        holes: The fraction of the pixels that are lost: half of them singly, and half in patches.
        flying: The fraction of the pixels behind an edge that get a depth between its two sides.
        strays: The fraction of all pixels that get any nearer depth.
    """
    nearest = ndimage.minimum_filter(np.where(depth > 0, depth, np.inf), 3)
    is_flying = (depth > 1.05 * nearest) & (rng.random(depth.shape) < flying)
    spoiled = depth.astype(float)
    spoiled[is_flying] = rng.uniform(nearest[is_flying], depth[is_flying])
    is_stray = rng.random(depth.shape) < strays
    spoiled[is_stray] *= rng.uniform(0.3, 1.0, is_stray.sum())
    spoiled += noise * spoiled**2 * rng.standard_normal(depth.shape)
    spoiled[rng.random(depth.shape) < 0.5 * holes] = 0.0
    side = max(depth.shape[1] // 40, 2)
    for _ in range(round(0.5 * holes * depth.size / side**2)):
        row, column = rng.integers(depth.shape)
        spoiled[row : row + side, column : column + side] = 0.0
    return spoiled.astype(np.float32)
