"""Turns a depth image, as a camera's driver sends it, into metres on an ideal pinhole camera."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mink_warp_ros.exceptions import InvalidArgument, choices

MAX_PIXELS = 4_000_000  # In one message, valid or not. No depth camera has so many.

_ENCODINGS = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}
_SATURATED = 65535  # What some cameras send for a pixel with no reading.
_COEFFICIENTS = {"plumb_bob": 8, "rational_polynomial": 8, "equidistant": 4}  # The most of each.
_WIDEST = 2.0  # Tangent of the angle from the axis up to which a distorted image is used: 63°.

Intrinsics = tuple[float, float, float, float]  # fx, fy, cx and cy, in pixels


class Lens(NamedTuple):
    """How the pixels of an image of this `shape` map to rays. It has no `distortion` if ideal."""

    shape: tuple[int, int]
    intrinsics: Intrinsics
    is_fisheye: bool = False
    distortion: tuple[float, ...] = ()


class DepthImage(NamedTuple):
    """(h, w) float32 metres along the optical axis. 0 and NaN are holes; ±inf is out of range."""

    depth: np.ndarray
    intrinsics: Intrinsics

    def points(self, step: int = 1) -> np.ndarray:
        """Returns the (n, 3) readings of every `step`th row and column, in the optical frame."""
        (fx, fy, cx, cy), depth = self.intrinsics, self.depth[::step, ::step]
        v, u = np.multiply(step, np.nonzero((depth > 0) & (depth < np.inf)))
        z = self.depth[v, u]
        return np.array([z * (u - cx) / fx, z * (v - cy) / fy, z], np.float32).T


def read_depth(image: Any, info: Any, is_rectified: bool = False) -> DepthImage:
    """Decodes the fields of a `sensor_msgs/Image` and its `CameraInfo`.

    Args:
        is_rectified: The image has been undistorted, so the matrix P describes it, and not K and D.

    Raises:
        InvalidArgument: They cannot be used. The message is a clause that says why.
    """
    depth, lens = _metres(image), _lens(info, is_rectified)
    if depth.shape != lens.shape:
        raise InvalidArgument(
            f"it is {image.width} x {image.height}, but its camera_info is for "
            f"{lens.shape[1]} x {lens.shape[0]}"
        )
    if not lens.distortion:
        return DepthImage(depth, lens.intrinsics)
    sources, intrinsics = _undistortion(lens)
    return DepthImage(np.append(depth, np.float32(0.0)).take(sources), intrinsics)


def _metres(image: Any) -> np.ndarray:
    if image.encoding not in _ENCODINGS:
        raise InvalidArgument(f"its encoding is {image.encoding!r:.40}, not {choices(_ENCODINGS)}")
    kind = np.dtype("<>"[bool(image.is_bigendian)] + _ENCODINGS[image.encoding])
    height, width = shape = image.height, image.width
    if not 0 < height * width <= MAX_PIXELS:
        raise InvalidArgument(f"it has {height * width:,} pixels, not 1 to {MAX_PIXELS:,}")
    row = width * kind.itemsize
    if image.step < row or len(image.data) < image.step * (height - 1) + row:
        raise InvalidArgument("its data is too short for its height, width and step")
    sent = np.ndarray(shape, kind, image.data, 0, (image.step, kind.itemsize))
    if kind.kind == "f":
        return sent.astype(np.float32, copy=False)
    depth = np.multiply(sent, 1e-3, dtype=np.float32)
    depth[sent == _SATURATED] = 0.0
    return depth


def _lens(info: Any, is_rectified: bool) -> Lens:
    """Returns the lens of the image as it is sent, after its region of interest and binning."""
    k, p, distortion = (tuple(map(float, each)) for each in (info.k, info.p, info.d))
    fx, skew, cx, _, fy, cy = k[:6]
    if p[0] and (is_rectified or not fx):
        fx, skew, cx, _, _, fy, cy = p[:7]
        distortion = ()
    if not (np.isfinite([fx, fy, cx, cy, *distortion]).all() and fx > 0 and fy > 0):
        raise InvalidArgument("its camera_info has no focal length: calibrate the camera")
    if not abs(skew) < 1e-3 * fx:
        raise InvalidArgument(f"its camera_info has a skew of {skew:g}: rectify the image")
    model, roi = info.distortion_model, info.roi
    is_fisheye = model == "equidistant" and bool(distortion)  # That is no pinhole, even at 0.
    if not (is_fisheye or any(distortion)):
        distortion = ()
    elif model not in _COEFFICIENTS or any(distortion[_COEFFICIENTS[model] :]):
        raise InvalidArgument(
            f"its distortion is {model!r:.40} with {len(distortion)} coefficients: "
            f"rectify the image, or calibrate with {choices(_COEFFICIENTS)}"
        )
    across, down = info.binning_x or 1, info.binning_y or 1
    shape = (roi.height or info.height) // down, (roi.width or info.width) // across
    centre = (cx - roi.x_offset + 0.5) / across - 0.5, (cy - roi.y_offset + 0.5) / down - 0.5
    return Lens(shape, (fx / across, fy / down, *centre), is_fisheye, distortion)


@lru_cache(16)
def _undistortion(lens: Lens) -> tuple[np.ndarray, Intrinsics]:
    """Returns a pinhole camera that sees what the lens does, and each of its pixels' source.

    A source is an index into the flat image, or its size for none. It is the nearest pixel, since
    an average across an edge would be a surface that does not exist.
    """
    (height, width), (fx, fy, cx, cy) = lens.shape, lens.intrinsics
    half_width, half_height = min(_WIDEST * fx, 2 * width), min(_WIDEST * fy, 2 * height)
    columns, rows = (np.arange(-int(n), int(n) + 1, dtype="f4") for n in (half_width, half_height))
    x, y = columns[None] / fx, rows[:, None] / fy
    # Far from the axis a polynomial folds back, and would show the image a second time.
    radii = np.linspace(0.0, 1.5 * _WIDEST, 1000)
    with np.errstate(all="ignore"):
        folds = ~(np.diff(_distorted(lens, radii, 0.0 * radii)[0]) > 0)
        u, v = _distorted(lens, x, y)
        u, v = np.rint(fx * u + cx), np.rint(fy * v + cy)
    is_seen = (u >= 0) & (u < width) & (v >= 0) & (v < height)
    is_seen &= x * x + y * y < (radii[folds.argmax()] if folds.any() else np.inf) ** 2
    if not is_seen.any():
        raise InvalidArgument("its camera_info's distortion leaves nothing of it")
    (top, bottom), (left, right) = (np.flatnonzero(is_seen.any(axis))[[0, -1]] for axis in (1, 0))
    sources = np.where(is_seen, v * width + u, height * width)[top : bottom + 1, left : right + 1]
    return sources.astype(np.intp), (fx, fy, -float(columns[left]), -float(rows[top]))


def _distorted(lens: Lens, x: np.ndarray, y: np.ndarray) -> Sequence[np.ndarray]:
    """Returns where the lens shows the ray (x, y, 1), in focal lengths from the centre."""
    squared = x * x + y * y
    coefficients = (*lens.distortion, *[0.0] * 8)
    if lens.is_fisheye:
        radius = np.sqrt(squared) + 1e-12
        angle = np.arctan(radius)
        scale = angle / radius * np.polyval([*coefficients[3::-1], 1.0], angle * angle)
        return x * scale, y * scale
    k1, k2, p1, p2, k3, k4, k5, k6 = coefficients[:8]
    scale = np.polyval([k3, k2, k1, 1.0], squared) / np.polyval([k6, k5, k4, 1.0], squared)
    return (
        x * scale + 2 * p1 * x * y + p2 * (squared + 2 * x * x),
        y * scale + 2 * p2 * x * y + p1 * (squared + 2 * y * y),
    )
