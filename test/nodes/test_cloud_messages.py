"""Clouds in the layouts that cameras send. `struct` writes them."""

import struct

import numpy as np
import pytest
from sensor_msgs.msg import PointCloud2, PointField

from mink_warp_ros.exceptions import InvalidArgument
from mink_warp_ros.nodes.messages.point_cloud import points_from_msg

GOOD = [(1.0, 2.0, 3.0), (0.0, 0.0, 0.5), (-4.0, 0.25, 0.0)]
POINTS = [GOOD[0], (np.nan,) * 3, GOOD[1], (0.0, 0.0, 0.0), (np.inf, 1.0, 1.0), GOOD[2]]


def cloud(offsets=(0, 4, 8), step=12, code="<f", height=1, gap=0):
    width = len(POINTS) // height
    data = bytearray(b"\xff" * (height * (width * step + gap)))
    for index, point in enumerate(POINTS):
        for offset, value in zip(offsets, point):
            struct.pack_into(code, data, index * step + index // width * gap + offset, value)
    kind = PointField.FLOAT32 if code[1] == "f" else PointField.FLOAT64
    fields = [
        PointField(name=n, offset=at, datatype=kind, count=1) for n, at in zip("xyz", offsets)
    ]
    return PointCloud2(
        height=height,
        width=width,
        fields=[PointField(name="rgb", datatype=PointField.UINT32, count=1), *fields[::-1]],
        is_bigendian=code[0] == ">",
        point_step=step,
        row_step=width * step + gap,
        data=bytes(data),
    )


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"step": 32, "height": 2},
        {"offsets": (17, 3, 9), "step": 22, "height": 3, "gap": 5},
        {"code": ">f"},
        {"offsets": (0, 8, 16), "step": 28, "code": "<d"},
    ],
)
def test_every_layout_gives_the_measured_points(layout):
    np.testing.assert_array_equal(points_from_msg(cloud(**layout)), GOOD)


def test_a_cloud_of_nothing_is_empty():
    assert points_from_msg(PointCloud2()).shape == (0, 3)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"width": 7}, "too short"),
        ({"height": 0}, "height or width is 0"),
        ({"point_step": 10}, "outside its point_step"),
        ({"fields": [PointField(name="x", datatype=PointField.UINT16)]}, "FLOAT32"),
        ({"width": 2**31, "height": 2**31}, "limit"),
    ],
)
def test_a_broken_cloud_is_refused_with_the_cause(change, words):
    message = cloud()
    for field, value in change.items():
        setattr(message, field, value)
    with pytest.raises(InvalidArgument, match=words):
        points_from_msg(message)
