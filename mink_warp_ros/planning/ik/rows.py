"""Kernels that take many rows at once, for a sequence: forward kinematics, and attempts of pose IK.

Each is a function from a row's numbers, and from those that all rows share, to more numbers.
"""

from collections.abc import Callable

from glass_kernels import jit
from glass_kernels.jit import INT, Points, Scalar

from ...model.kinematics import Kinematics, Pose, Vector
from ...pose.descent import Descent
from ..kernel.layout import Movable, single
from ..space import Space
from .posture import Posture
from .solutions import Problem, attempted

MAX_ROWS = 512  # in one launch

RowFunction = Callable[[Vector, Vector], Vector]


class RowLayout:
    """The arrays that the host and a kernel share. Each row is a column of theirs."""

    def __init__(self, given: int, shared: int, found: int) -> None:
        self.shared = Points(1, 1 + shared)  # The number of rows comes first.
        self.given, self.found = Points(given, MAX_ROWS), Points(found, MAX_ROWS)


def trace_rows(layout: RowLayout, function: RowFunction) -> None:
    """Applies a function to all rows, one in each lane."""
    (count, *shared), lanes = layout.shared[0], jit.lane_count()
    for batch in jit.span((jit.cast(count, INT) + lanes - 1) // lanes):
        first = batch * lanes
        row = [layout.given.array.lanes(i * MAX_ROWS + first) for i in range(layout.given.count)]
        for i, value in enumerate(function(row, shared)):
            layout.found.array.set_lanes(i * MAX_ROWS + first, value)


def tool_poses(space: Space, q: Vector, offsets: Vector) -> Vector:
    """Returns each tool's wxyz_xyz. `offsets` has twelve numbers for each."""
    at = Kinematics(space.group.tree, q)
    tools = [
        at.pose(frame).compose(Pose.from_rows(offsets[12 * i :][:12]))
        for i, frame in enumerate(space.tools)
    ]
    return jit.flatten([tool.wxyz_xyz() for tool in tools])


def body_poses(space: Space, q: Vector, _: Vector) -> Vector:
    """Returns each body's wxyz_xyz."""
    at = Kinematics(space.group.tree, q)
    return jit.flatten([at.body_pose(body).wxyz_xyz() for body in range(at.model.nbody)])


def attempt_row(space: Space, descent: Descent, row: Vector, shared: Vector) -> Vector:
    """Returns whether an attempt met its poses, its weight, its `Fit`'s first three, and its point.

    Args:
        row: The attempt's number, q0, and for each frame a pose and an offset.
        shared: Whether to find the weight, the `settings` of `SolutionLayout`, and `held`.
    """
    (number, *rest), (weighs, *settings) = row, shared
    q0, frames = rest[: space.nq], [rest[space.nq + 19 * i :][:19] for i in range(len(space.tools))]
    movable = Movable(space.group, settings[-space.n :], space.group.positions(q0))
    poses, offsets = [frame[:7] for frame in frames], [frame[7:] for frame in frames]
    problem = Problem(settings[: -space.n], q0, poses, offsets, movable)
    x, attempt = attempted(space, descent, problem, jit.cast(number, INT))
    weight = jit.Variable(jit.varying(1.0), jit.FLOAT32)
    with jit.when(weighs != 0.0):
        weight.value = Posture(space, descent, movable, single(q0)).weight(single(x))
    met: Scalar = jit.select(attempt.fit.met & attempt.ended, 1.0, 0.0)
    return [met, weight.value, *attempt.fit[:3], *x]
