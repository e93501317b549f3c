"""Depth images in the forms that drivers send. `struct` writes them, and SciPy inverts lenses."""

import struct

import numpy as np
import pytest
from scipy.optimize import fsolve
from sensor_msgs.msg import CameraInfo, Image, RegionOfInterest

from mink_warp_ros.control.scene.depth_images import read_depth
from mink_warp_ros.exceptions import InvalidArgument

K = [100.0, 0, 1.0, 0, 110.0, 0.5, 0, 0, 1]
P = [90.0, 0, 1.2, 0, 0, 95.0, 0.4, 0, 0, 0, 1, 0]
MILLIMETRES, METRES = [[500, 0, 1234], [65535, 258, 9]], [[0.5, 0, 1.234], [0, 0.258, 0.009]]


def image(rows=MILLIMETRES, encoding="16UC1", order="<", padding=0):
    code = order + ("f" if encoding == "32FC1" else "H") * len(rows[0])
    data = b"".join(struct.pack(code, *row) + b"\xff" * padding for row in rows)
    size = {"height": len(rows), "width": len(rows[0]), "step": len(data) // len(rows)}
    return Image(encoding=encoding, is_bigendian=order == ">", data=data, **size)


def info(**fields):
    return CameraInfo(**{"width": 3, "height": 2, "k": K} | fields)


@pytest.mark.parametrize("padding", [0, 3, 8])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("encoding", ["16UC1", "mono16", "32FC1"])
def test_every_layout_gives_metres(encoding, order, padding):
    rows = METRES if encoding == "32FC1" else MILLIMETRES
    found = read_depth(image(rows, encoding, order, padding), info())
    np.testing.assert_allclose(found.depth, METRES, rtol=1e-6)
    assert found.depth.dtype == np.float32 and found.intrinsics == (100, 110, 1, 0.5)


def test_only_a_measured_depth_is_a_point():
    found = read_depth(image([[np.nan, np.inf, -np.inf], [0.0, -1.0, 2.0]], "32FC1"), info())
    np.testing.assert_allclose(found.points(), [[2 * 1 / 100, 2 * 0.5 / 110, 2]], rtol=1e-6)
    assert found.depth[0, 1] == np.inf  # The map clears in front of it.


def test_p_describes_a_rectified_image_and_one_that_has_no_k():
    distorted = info(p=P, d=[0.3, 0, 0, 0, 0], distortion_model="plumb_bob")
    for found in read_depth(image(), distorted, True), read_depth(image(), info(k=[0.0] * 9, p=P)):
        assert found.intrinsics == pytest.approx((90, 95, 1.2, 0.4)) and found.depth.shape == (2, 3)


def test_a_binned_region_has_the_rays_of_the_pixels_that_it_joins():
    region = RegionOfInterest(x_offset=10, y_offset=20, width=6, height=8)
    full = info(width=64, height=48, roi=region, binning_x=2, binning_y=4)
    first = read_depth(image([[1000, 0, 0], [0, 0, 0]]), full).points()
    np.testing.assert_allclose(first, [[(10.5 - 1) / 100, (21.5 - 0.5) / 110, 1]], rtol=1e-6)


def brown(x, y, k1, k2, p1, p2, k3, k4=0, k5=0, k6=0):
    r2 = x * x + y * y
    s = (1 + k1 * r2 + k2 * r2**2 + k3 * r2**3) / (1 + k4 * r2 + k5 * r2**2 + k6 * r2**3)
    return x * s + 2 * p1 * x * y + p2 * (r2 + 2 * x * x), y * s + p1 * (
        r2 + 2 * y * y
    ) + 2 * p2 * x * y


def fisheye(x, y, *k):
    angle = np.arctan(r := np.hypot(x, y))
    s = angle / r * (1 + sum(each * angle ** (2 * i + 2) for i, each in enumerate(k)))
    return x * s, y * s


@pytest.mark.parametrize(
    ("model", "bend", "d"),
    [
        ("plumb_bob", brown, [-0.2, 0.01, 0.01, -0.02, 0.0]),  # It folds back further out.
        ("rational_polynomial", brown, [0.5, -0.02, 0.0, 0.0, 0.0, 0.85, 0.08, -0.01]),
        ("equidistant", fisheye, [0.02, -0.01, 0.0, 0.0]),
    ],
)
def test_a_distorted_reading_lies_on_its_true_ray_and_none_is_cropped(model, bend, d):
    lens = info(width=160, height=120, k=[150.0, 0, 80.5, 0, 150.0, 60.5, 0, 0, 1], d=d)
    lens.distortion_model = model
    for u, v in [(1, 1), (158, 118), (80, 2), (30, 70)]:
        rows = np.zeros((120, 160), int)
        rows[v - 1 : v + 2, u - 1 : u + 2] = 2000
        seen = (u - 80.5) / 150, (v - 60.5) / 150
        ray = fsolve(lambda xy, seen=seen: np.subtract(bend(*xy, *d), seen), seen)
        points = read_depth(image(rows.tolist()), lens).points()
        assert len(points) >= 6 and abs(points - 2 * np.r_[ray, 1]).max() < 2 * 3 / 150
        np.testing.assert_allclose(points.mean(axis=0), 2 * np.r_[ray, 1], atol=2 * 0.6 / 150)


@pytest.mark.parametrize(
    ("in_image", "in_info", "words"),
    [
        ({"encoding": "rgb8"}, {}, "'rgb8', not"),
        ({"step": 5}, {}, "too short"),
        ({"height": 3}, {}, "too short"),
        ({"height": 0}, {}, "0 pixels"),
        ({"height": 2**31}, {}, "4,000,000"),
        ({}, {"width": 6, "height": 4}, "3 x 2, but its camera_info is for 6 x 4"),
        ({}, {"k": [0.0] * 9}, "calibrate"),
        ({}, {"d": [np.nan] * 5}, "calibrate"),
        ({}, {"k": [100.0, 5.0, *K[2:]]}, "skew"),
        ({}, {"d": [0.1] * 5, "distortion_model": "omni"}, "'omni'"),
        ({}, {"d": [0.1] * 12, "distortion_model": "rational_polynomial"}, "12 coefficients"),
    ],
)
def test_what_cannot_be_used_is_refused_with_the_cause(in_image, in_info, words):
    message = image()
    for field, value in in_image.items():
        setattr(message, field, value)
    with pytest.raises(InvalidArgument, match=words):
        read_depth(message, info(**in_info))
