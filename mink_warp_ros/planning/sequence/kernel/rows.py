"""Kernels that take many rows at once: forward kinematics, attempts of pose IK, and collisions.

Each is a function from a row's numbers, and from those that all rows share, to more numbers.
"""

import enum
from collections.abc import Callable

from glass_kernels import jit
from glass_kernels.jit import FLOAT32, INT, Points

from ....collision import CollisionScene
from ....collision.kernel.is_free import Clearances
from ....collision.kernel.sphere_pass import SpherePass
from ....model.kinematics import Kinematics, Pose, Vector
from ....pose.descent import Descent
from ...ik.posture import Posture
from ...ik.solutions import Problem, attempted
from ...kernel.layout import Movable, single
from ...space import Space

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
    """Returns the fields of `Attempts`, for one attempt.

    Args:
        row: The attempt's number, q0, each frame's pose, and each one's offset as wxyz_xyz.
        shared: Whether to find the weight, the `settings` of `SolutionLayout`, and the `held` and
            `offsets` of `Conditions`.
    """
    (number, *rest), (weighs, *others), frames = row, shared, len(space.tools)
    q0, poses = rest[: space.nq], [rest[space.nq + 7 * i :][:7] for i in range(2 * frames)]
    settings, held, tools = others[:6], others[6 : 6 + space.n], others[6 + space.n :]
    movable = Movable(space.group, held, space.group.positions(q0))
    offsets = [jit.flatten(Pose.from_wxyz_xyz(pose)) for pose in poses[frames:]]
    problem = Problem(settings, q0, poses[:frames], offsets, movable)
    x, attempt = attempted(space, descent, problem, jit.cast(number, INT))
    weight = jit.Variable(jit.varying(1.0), FLOAT32)
    with jit.when(weighs != 0.0):
        weight.value = Posture(space, descent, movable, single(q0)).weight(single(x))
    met, q = jit.select(attempt.fit.met & attempt.ended, 1.0, 0.0), space.group.configuration(x, q0)
    return [met, weight.value, *attempt.fit[:3], *q, *tool_poses(space, q, tools)]


class Room(enum.IntEnum):
    """How far apart the pairs are that the planned joints move."""

    NONE = 0  # one touches
    SOME = 1
    MARGINS = 2  # all have their margins


def room(space: Space, scene: CollisionScene, q: Vector, _: Vector) -> Vector:
    """Returns the `Room` of a configuration."""
    found = jit.Variable(jit.varying(0.0), FLOAT32)
    for second in jit.span(2):
        at = scene.at(Kinematics(space.group.tree, single(q)), moved_by=set(space.group.source))
        margins = jit.varying(jit.select(second == 0, 1.0, 0.0))
        has_it = SpherePass(at, Clearances(at, margins)).is_free()
        found.value = jit.maximum(found.value, jit.select(has_it, margins + 1.0, 0.0))
        jit.leave_if(jit.lane_minimum(found.value) > 0.0)
    return [found.value]
