"""Points between `sensor_msgs/PointCloud2` and (n, 3) arrays."""

import numpy as np
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from mink_warp_ros.exceptions import InvalidArgument, choices

MAX_POINTS = 4_000_000  # In one message, valid or not. No depth camera has so many pixels.
_TYPES = {PointField.FLOAT32: "f4", PointField.FLOAT64: "f8"}


def points_from_msg(cloud: PointCloud2) -> np.ndarray:
    """Returns the (n, 3) valid points. Cameras mark others with NaN, infinity or three zeros."""
    shape = cloud.height, cloud.width
    fields = {field.name: field for field in cloud.fields}
    count = cloud.height * cloud.width
    if count > MAX_POINTS:
        raise InvalidArgument(f"it has {count:,} points; the limit is {MAX_POINTS:,}")
    if not count:
        if len(cloud.data):
            raise InvalidArgument("it has data, but its height or width is 0")
        return np.empty((0, 3), np.float32)
    if not all(axis in fields and fields[axis].datatype in _TYPES for axis in "xyz"):
        raise InvalidArgument(f"it needs FLOAT32 or FLOAT64 fields x, y, z: {choices(fields)}")
    row = cloud.width * cloud.point_step
    row_step = cloud.row_step if cloud.height > 1 else row
    if row_step < row or len(cloud.data) < row_step * (cloud.height - 1) + row:
        raise InvalidArgument("its data is too short for its height, width and steps")

    columns = np.empty((3, *shape), np.float32)
    for column, field in zip(columns, map(fields.__getitem__, "xyz")):
        kind = np.dtype("<>"[cloud.is_bigendian] + _TYPES[field.datatype])
        if field.offset + kind.itemsize > cloud.point_step:
            raise InvalidArgument(f"its field {field.name} lies outside its point_step")
        with np.errstate(over="ignore", invalid="ignore"):
            strides = row_step, cloud.point_step
            column[:] = np.ndarray(shape, kind, cloud.data, field.offset, strides)
    columns = columns.reshape(3, count)
    return columns.compress(np.isfinite(columns).all(0) & columns.any(0), axis=1).T


def points_to_msg(points: np.ndarray, header: Header) -> PointCloud2:
    """Returns an unorganised cloud of (n, 3) points."""
    fields = [
        PointField(name=axis, offset=4 * i, datatype=PointField.FLOAT32, count=1)
        for i, axis in enumerate("xyz")
    ]
    cloud = PointCloud2(header=header, height=1, width=len(points), fields=fields, is_dense=True)
    cloud.point_step, cloud.row_step = 12, 12 * len(points)
    cloud.data.frombytes(np.asarray(points, "<f4").tobytes())
    return cloud
