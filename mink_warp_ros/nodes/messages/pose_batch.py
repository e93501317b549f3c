"""Requests for joints, checked and cut into slices for a `PoseSolver`.

Both readers take `locate`, which returns a frame's pose in the model's coordinates, and the robot's
configuration `start`, into which they write the request's seed.
"""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
from sensor_msgs.msg import JointState

from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.exceptions import InvalidArgument, InvalidJoint, InvalidTarget
from mink_warp_ros.msg import BatchSolutions, BatchTargets
from mink_warp_ros.nodes.messages.geometry import pose_fields
from mink_warp_ros.srv import Solve
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, compose

MAX_ROWS = 1_000_000
MAX_SERVICE_POSES = 256  # Each is a Python object, and all are read between two ticks.
SLICE_ROWS = 8192  # Other requests get their turn between slices.

# Where (qw, qx, qy, qz, x, y, z) stand in a row of each layout.
_COLUMNS = {BatchTargets.XYZW: [6, 3, 4, 5, 0, 1, 2], BatchTargets.WXYZ: [3, 4, 5, 6, 0, 1, 2]}

Slice = tuple[np.ndarray, np.ndarray]  # (rows, frames, 7) targets, and q0: (nq,) or (rows, nq).
_Locate = Callable[[str], WxyzXyz]


def read_batch(
    message: BatchTargets, robot_model: RobotModel, locate: _Locate, start: np.ndarray
) -> Iterable[Slice]:
    """Checks a batch now. Its rows are copied only as the slices are taken, so this is quick."""
    origin = locate(message.frame_id)
    if not (columns := _COLUMNS.get(message.quaternion_layout)):
        raise InvalidArgument(
            f"quaternion_layout is {message.quaternion_layout}; choose from "
            f"{BatchTargets.XYZW} (XYZW), {BatchTargets.WXYZ} (WXYZ)"
        )
    frames, joints = len(robot_model.frames), len(robot_model.joints)
    rows = _count_rows(len(message.poses), 7 * frames, "poses")
    poses = np.asarray(message.poses, np.float32).reshape(rows, frames, 7)
    seeds = np.asarray(message.seeds, np.float32)
    if len(seeds) not in (0, joints, rows * joints):
        raise InvalidArgument(
            f"the length of seeds is {len(seeds)}; choose from 0, {joints}, {rows * joints}"
        )
    seeds = seeds.reshape(-1, joints)
    if len(seeds) == 1:
        start[robot_model.addresses] = seeds[0]

    def cut(first: int) -> Slice:
        part = slice(first, first + SLICE_ROWS)
        targets, q0 = _transformed(origin, poses[part][..., columns]), start
        if len(seeds) > 1:
            q0 = np.tile(start, (len(targets), 1))
            q0[:, robot_model.addresses] = seeds[part]
        return targets, q0

    return map(cut, range(0, rows, SLICE_ROWS))


def read_request(
    request: Solve.Request, robot_model: RobotModel, locate: _Locate, start: np.ndarray
) -> Iterable[Slice]:
    """Returns a service request as one slice. Each of its poses may have a frame of its own."""
    targets, seed = request.targets, request.seed
    if not 0 < len(targets) <= MAX_SERVICE_POSES:
        raise InvalidTarget(
            f"there are {len(targets)} targets; send 1 to {MAX_SERVICE_POSES}, or use batch_targets"
        )
    rows = _count_rows(len(targets), len(robot_model.frames), "targets")
    origin = cache(locate)
    poses = [
        _transformed(origin(t.header.frame_id), np.array(pose_fields(t.pose))) for t in targets
    ]
    if len(seed.name) != len(seed.position):
        raise InvalidArgument(
            f"the seed has {len(seed.name)} names and {len(seed.position)} positions"
        )
    for name, position in zip(seed.name, seed.position):
        if not (joint := robot_model.tree.named(name)).is_scalar:
            raise InvalidJoint(f"the seed's joint {name!r} is neither a hinge nor a slide")
        if not np.isfinite(position):
            raise InvalidArgument(f"the seed of {name!r} is {position}")
        start[joint.qpos] = position
    return [(np.reshape(poses, (rows, -1, 7)), start)]


def response(answers: BatchSolutions) -> Solve.Response:
    """Returns the same answers in the service's form."""
    names = answers.joint_names
    rows = np.reshape(answers.positions, (len(answers.success), len(names))).tolist()
    return Solve.Response(
        error=answers.error,
        solutions=[JointState(name=names, position=row) for row in rows],
        success=[bool(flag) for flag in answers.success],
        position_error=answers.position_error.tolist(),
        orientation_error=answers.orientation_error.tolist(),
    )


def _count_rows(items: int, per_row: int, what: str) -> int:
    rows, rest = divmod(items, per_row)
    if rest:
        raise InvalidArgument(f"the length of {what} is {items}, not a multiple of {per_row}")
    if rows > MAX_ROWS:
        raise InvalidArgument(f"{what} has {rows:,} rows; the limit is {MAX_ROWS:,}")
    return rows


def _transformed(origin: WxyzXyz, poses: np.ndarray) -> np.ndarray:
    """Returns `origin` composed with each of (..., 7) poses. Quaternions keep their length."""
    if origin == IDENTITY:
        return poses
    with np.errstate(invalid="ignore", over="ignore"):  # Such a row fails alone, later.
        return np.stack(compose(origin, list(poses.T)), axis=0).T
