"""The kernels that lay out the cubic pieces of commands as rows, and prove each clear."""

from collections.abc import Sequence
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import FLOAT32, FLOAT64, INT, Scalar, select
from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.output.kernel.profile import WAYPOINTS, Vector, largest
from mink_warp_ros.control.records import Records
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.model.kinematics import Kinematics

SAMPLES_OF_PIECE = 48  # of one piece: enough to brake from 2 rad/s along an obstacle, 10 mm from it
IN_THE_WAY = 1.25  # margins; the solver rests at one margin, give or take its linearisation
PIECES = WAYPOINTS - 1  # of a command of tracking


class Piece(NamedTuple):
    """A cubic between two knots, each a position and a velocity of the commanded coordinates."""

    robot: Scalar
    samples: Scalar  # its budget; with 0 it is passed over, and counts as proved
    notice: Scalar  # margins up to which its last knot's nearness is measured: 1 costs least
    is_planned: Scalar  # whether `reference` lies on a proved path, or is the command's start
    duration: Scalar
    first: Sequence[Vector]
    last: Sequence[Vector]
    reference: Vector  # a whole q. A floating base's displacement is counted from there.


ROBOT, SAMPLES, NOTICE, IS_PLANNED, DURATION, KNOTS = range(6)  # columns of a flattened `Piece`


def row_width(robot_model: RobotModel) -> int:
    """Returns the length of a flattened `Piece`."""
    return int(KNOTS + 4 * len(robot_model.dofs) + robot_model.model.nq)


def store_pieces(_: RobotModel, now: Records) -> tuple[()]:
    """Writes the rows of a robot's command.

    If a move or an average is sent in its place, only the clearance of its start is measured.
    """
    setup, start, escape, command = now.setup, now.start, now.escape, now.command
    (robot,), times, points = jit.rows("robot", 1).load(), command.times, command.points
    replaced = (start.on_path & (command.profile.step_time == 0)) | (setup.smoothing > 0)
    # Only a robot that gets no further needs to know whether an obstacle is the cause.
    notice = select(command.settled | (escape.stalled_for > 0), IN_THE_WAY, 1.0)
    for i in range(PIECES):
        moves = largest([*points[i][1], *points[i + 1][1]]) > 0
        samples = select(moves & jit.logical_not(replaced), SAMPLES_OF_PIECE, float(i == 0))
        duration = select(replaced, 0.0, times[i + 1] - times[i])
        last = jit.choose(replaced, points[i], points[i + 1])
        row = jit.flatten(Piece(robot, samples, notice, 0.0, duration, points[i], last, start.q))
        jit.rows(("piece", i), len(row)).store(row)
    return ()


def trace_proof(robot_model: RobotModel, scene: CollisionScene) -> None:
    """Writes, for each row, whether it is proved and the share of its margins that it keeps."""
    count = len(robot_model.dofs)
    row = jit.rows("pieces", row_width(robot_model), FLOAT64).load()
    x0, v0, x1, v1 = (row[KNOTS + i * count :][:count] for i in range(4))
    piece = Piece._make([*row[:KNOTS], (x0, v0), (x1, v1), row[KNOTS + 4 * count :]])
    moved = robot_model.whole

    def prove() -> tuple[Scalar, Scalar]:
        q, origin = piece.reference, robot_model.coordinates(piece.reference)
        q = _single(robot_model.qpos(q, q, robot_model.wrapped(origin)))
        by_power = zip(*map(_single, _from_the_end(piece, origin)))
        query = scene.at(
            Kinematics(robot_model.tree, q),
            moved_by=set(moved.source),
            world=jit.cast(piece.robot, INT),
        )
        polynomials = list(zip(*map(moved.expand, by_power)))
        effort = _single([piece.samples, piece.notice])
        return tuple(query.prove_piece(polynomials, piece.is_planned != 0.0, *effort))

    is_proved, share = jit.branch(piece.samples > 0.0, prove, (True, 0.0))
    jit.rows("verdicts", 2).store([jit.select(is_proved, 1.0, 0.0), share])


def _from_the_end(piece: Piece, origin: Vector) -> list[Vector]:
    """Returns each coordinate's cubic, from the last knot back: a fault is likeliest there."""
    cubics: list[Vector] = []
    for x0, v0, x1, v1, zero in zip(*piece.first, *piece.last, origin):
        way, leaving, arriving = x0 - x1, -piece.duration * v1, -piece.duration * v0
        square, cube = 3.0 * way - 2.0 * leaving - arriving, leaving + arriving - 2.0 * way
        cubics.append((x1 - zero, leaving, square, cube))
    return cubics


def _single(values: Vector) -> list[Scalar]:
    return [jit.cast(value, FLOAT32) for value in values]
