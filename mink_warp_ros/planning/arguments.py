"""Checks a planner's arguments, and converts them to points: arrays over the planned joints."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..exceptions import InvalidArgument, InvalidFrame, InvalidJoint, InvalidTarget, choices
from ..lie.se3 import pose_values
from ..pose import PoseSolver
from ..pose.inputs import on_host, read_number, read_targets
from ..runtime.inputs import numbers
from ..trajectory import Trajectory
from .space import Space
from .stretches import Planned, stretches_of

ANY_TILT = 3.0  # a chord of the unit sphere is at most 2
_LEAST_TILT, _MOST_TILT = 1e-3, 3.15  # rad; 3.15 admits π however the caller has rounded it
_FURTHEST = 1e6  # rad or m; the largest coordinate that is accepted
_SAME = 1e-4  # rad or m by which a joint that is not planned may differ between start and goal
_CUBIC = 1e-4  # rad or m by which a piece may differ from the cubic that the proof covers


def read_scale(scale: Any, name: str) -> float:
    """Returns a share of some limits."""
    return read_number(scale, name, 1e-3, 1.0)


def read_level(keep_level: Any) -> float:
    """Returns `keep_level` as `Conditions.level`."""
    angle = math.pi if keep_level is None else read_tilt(keep_level)
    return 2.0 * math.sin(0.5 * angle) if angle < math.pi else ANY_TILT


def read_tilt(keep_level: Any) -> float:
    """Returns `keep_level` in radians. A value above π is refused, since it must be in degrees."""
    angle = read_number(keep_level, "keep_level", _LEAST_TILT)
    if angle > _MOST_TILT:
        raise InvalidArgument(
            f"keep_level is {angle:g}, more than any tilt: angles are in radians, so {angle:g} "
            f"degrees is {math.radians(angle):.5g}"
        )
    return angle


def read_q(space: Space, q: Any, name: str) -> np.ndarray:
    """Returns q as a finite (nq,) array. A batch of one row is accepted too."""
    nq = space.nq
    array = numbers(q, name, InvalidArgument)
    if array.shape not in ((nq,), (1, nq)):
        raise InvalidArgument(f"{name} must have shape ({nq},), not {array.shape}")
    array = array.reshape(nq)
    if not math.hypot(*array.tolist()) <= _FURTHEST:
        raise InvalidArgument(f"{name} must be finite, within ±{_FURTHEST:g}, not {array.tolist()}")
    return array


def read_direction(vector: Any, name: str) -> list[float]:
    """Returns three numbers as a unit vector."""
    array = numbers(vector, name, InvalidArgument)
    length = math.hypot(*array.tolist()) if array.shape == (3,) else 0.0
    if not 1e-9 < length < math.inf:
        raise InvalidArgument(f"{name} must be three finite numbers, not all zero, not {vector!r}")
    return (array / length).tolist()


def read_goal(space: Space, q0: np.ndarray, q1: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns the goal's point, and (n,) flags for the joints that must stay still on the way.

    q1 is a configuration that differs from q0 only in planned joints, or positions by joint name.
    """
    if isinstance(q1, Mapping):
        named = _flags(q1, space.group.names, "planned joint", InvalidJoint)
        x1 = q0[space.entries]
        for name, value in q1.items():
            position = read_number(value, f"the goal of joint {name!r}", -_FURTHEST, _FURTHEST)
            x1[space.group.names.index(name)] = position
        return x1, space.limbs.held_for_joints(named)
    q1 = read_q(space, q1, "q1")
    for entry, name in space.held:
        if abs(q1[entry] - q0[entry]) > _SAME:
            raise InvalidArgument(
                f"q0 and q1 differ in joint {name!r}, which is not planned: "
                "add it to 'joints', or give it the same value in both"
            )
    return q1[space.entries], np.zeros(space.n, bool)


def named_frames(given: Mapping, frames: Sequence[str]) -> np.ndarray:
    """Returns flags for the frames that are keys of `given`, which may have no others."""
    return _flags(given, frames, "frame of this planner", InvalidFrame)


def _flags(given: Mapping, names: Sequence[str], kind: str, error: type[Exception]) -> np.ndarray:
    """Returns for each name whether it is a key of `given`. Raises `error` for any other key."""
    if not given:
        raise error(f"the goal must name at least one {kind}: {choices(names)}")
    for key in given:
        if key not in names:
            raise error(f"{key!r} is not a {kind}; valid names: {choices(names)}")
    return np.array([name in given for name in names])


def read_rates(space: Space, velocity: Any, acceleration: Any) -> np.ndarray | None:
    """Returns the start's (2, n) velocities and accelerations, or None for a start at rest.

    Each is None, or has a value for each entry of q or for each planned joint.
    """
    if velocity is None and acceleration is None:
        return None
    rates, shapes = np.zeros((2, space.n)), [(space.nq,), (1, space.nq), (space.n,)]
    for row, name, value in zip(rates, ("velocity", "acceleration"), (velocity, acceleration)):
        array = row if value is None else numbers(value, name, InvalidArgument)
        if array.shape not in shapes or not np.isfinite(array).all():
            sizes = " or ".join(map(str, {space.nq: 0, space.n: 0}))
            raise InvalidArgument(f"{name} must be {sizes} finite numbers, not {array.tolist()}")
        row[:] = array.ravel()[space.entries] if array.size == space.nq else array
    return rates if rates.any() else None


def read_trajectory(space: Space, trajectory: Any) -> Planned:
    """Returns the planned joints' columns of a trajectory, with its stretches.

    Raises `InvalidArgument` for one that a proof would not cover: its pieces must be cubics, and no
    other joint may move, except in a `Grip`.
    """
    if not isinstance(trajectory, Trajectory):
        raise InvalidArgument(f"expected a Trajectory, not {type(trajectory).__name__}")
    times = numbers(trajectory.times, "the trajectory's times", InvalidArgument)
    knots = numbers(trajectory.knots, "the trajectory's knots", InvalidArgument)
    if times.ndim != 1 or not len(times) or knots.shape != (len(times), 3, space.nq):
        raise InvalidArgument(
            f"the trajectory must have k times and knots of shape (k, 3, {space.nq}), "
            f"not {times.shape} and {knots.shape}"
        )
    if not (np.isfinite(times).all() and (times[1:] > times[:-1]).all()):
        raise InvalidArgument("the trajectory's times must be finite, and must increase")
    own = Trajectory(times, knots[..., space.entries])
    if not own.misses_of_cubics()[0] <= _CUBIC:
        raise InvalidArgument("the trajectory's pieces are not cubics, as a planned one's are")
    whole = trajectory if isinstance(trajectory, Planned) else Trajectory(times, knots)
    gripped = {i for each in stretches_of(whole) if each.assumed for i, _ in each.assumed.joints}
    if held := [(entry, name) for entry, name in space.held if entry not in gripped]:
        others = knots[..., [entry for entry, _ in held]]
        others[:, 0] -= others[0, 0]
        for i in np.flatnonzero(~(abs(others) <= _SAME).all(axis=(0, 1))):
            raise InvalidArgument(
                f"the trajectory moves joint {held[i][1]!r}, which is not planned: "
                "add it to 'joints'"
            )
    stretches = (each.of_entries(space.entries) for each in stretches_of(whole))
    return Planned(own.times, own.knots, tuple(stretches))


def read_interval(between: Any) -> tuple[float, float]:
    """Returns two times in order, or raises `InvalidArgument`."""
    times = numbers(between, "between", InvalidArgument)
    if times.shape != (2,) or not times[0] <= times[1]:
        raise InvalidArgument(f"between must be two times, the earlier first, not {between!r}")
    return float(times[0]), float(times[1])


def read_poses(poses: Any, solver: PoseSolver) -> tuple[np.ndarray, np.ndarray]:
    """Returns (k, frames, 7) poses with unit quaternions, and flags for the frames that have any.

    `poses` is for all frames, or a mapping from the names of some. If no orientation counts,
    positions alone will do.
    """
    frames, width = solver.frames, solver.descent.pose_width
    if not isinstance(poses, Mapping):
        return _pose_rows(pose_values(poses), len(frames), width), np.ones(len(frames), bool)
    given = named_frames(poses, frames)
    own = {name: _pose_rows(pose_values(rows), 1, width) for name, rows in poses.items()}
    if len({len(rows) for rows in own.values()}) > 1:
        counts = ", ".join(f"{len(rows)} for {name!r}" for name, rows in own.items())
        raise InvalidTarget(f"all frames must have the same number of poses, not {counts}")
    unused = next(iter(own.values()))
    return np.concatenate([own.get(name, unused) for name in frames], axis=1), given


def _pose_rows(poses: Any, frames: int, width: int) -> np.ndarray:
    """Returns (k, frames, 7) poses with unit quaternions, or raises `InvalidTarget`."""
    if type(poses) is np.ndarray and poses.shape == (7,) and poses.dtype == float and frames == 1:
        values = poses.tolist()  # The usual case, without the cost of a dozen NumPy calls.
        if abs(math.hypot(*values[:4]) - 1.0) < 1e-12 and math.hypot(*values[4:]) <= _FURTHEST:
            return poses.reshape(1, 1, 7).copy()
    rows = on_host(read_targets(poses, frames, width)).reshape(-1, frames, width)
    if not len(rows):
        raise InvalidTarget("there must be at least one pose")
    result = np.zeros((len(rows), frames, 7))
    result[..., 0], result[..., -width:] = 1.0, rows
    lengths = np.hypot.reduce(result[..., :4], axis=-1, keepdims=True)
    for index in np.nonzero(~((abs(result) <= _FURTHEST) & (lengths > 1e-6)))[0]:
        raise InvalidTarget(
            f"pose {index} must be finite, within ±{_FURTHEST:g}, with a quaternion that is not "
            f"zero, not {rows[index].squeeze().tolist()}"
        )
    result[..., :4] /= lengths
    return result
