"""Points between `sensor_msgs/PointCloud2` and (n, 3) arrays."""

import numpy as np
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from mink_warp_ros.control.scene.depth_images import MAX_PIXELS
from mink_warp_ros.control.scene.sightings import points_of
from mink_warp_ros.exceptions import InvalidArgument, choices

_TYPES = {PointField.FLOAT32: "f4", PointField.FLOAT64: "f8"}


def points_from_msg(cloud: PointCloud2) -> np.ndarray:
    """Returns the (n, 3) valid points."""
    return points_of(grid_from_msg(cloud))


def grid_from_msg(cloud: PointCloud2) -> np.ndarray:
    """Returns the points as (h, w, 3) if the cloud is organised, or else as (n, 3).

    Cameras mark an invalid point with NaN, infinity or three zeros. Here it is NaN.
    """
    shape = cloud.height, cloud.width
    fields = {field.name: field for field in cloud.fields}
    count = cloud.height * cloud.width
    if count > MAX_PIXELS:
        raise InvalidArgument(f"it has {count:,} points; the limit is {MAX_PIXELS:,}")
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
    np.copyto(columns, np.nan, where=~(np.isfinite(columns).all(0) & columns.any(0)))
    return np.moveaxis(columns, 0, -1) if min(shape) > 1 else columns.reshape(3, count).T


def check_axes(points: np.ndarray, frame: str) -> np.ndarray:
    """Returns the points, unless many are behind the optical frame that they claim to be in."""
    if (
        "optical" in frame
        and len(some := points_of(points, 1000))
        and (some[:, 2] < 0).mean() > 0.1
    ):
        raise InvalidArgument(
            f"its points lie behind '{frame:.100}', so they look along x, as Gazebo's do: "
            "send the depth image, or set the camera's 'frame' to its link"
        )
    return points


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
