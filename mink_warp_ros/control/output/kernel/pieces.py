"""The kernels that lay out the cubic pieces of commands as rows, and prove each clear.

A row has the five numbers that are named below. Then come the piece's first and last knot, each a
position and a velocity of the commanded coordinates. Last is its *reference*, a whole q whose
clearance the piece must keep. A floating base's displacement is counted from there.
"""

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

ROBOT = 0
SAMPLES = 1  # its budget; with 0 it is passed over, and counts as proved
NOTICE = 2  # margins up to which its last knot's nearness is measured: 1 costs least
IS_PLANNED = 3  # whether the reference lies on a proved path, or is the command's start
DURATION = 4
KNOTS = 5


def row_width(robot_model: RobotModel) -> int:
    """Returns the length of a row."""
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
        row = jit.flatten([robot, samples, notice, 0.0, duration, points[i], last, start.q])
        jit.rows(("piece", i), len(row)).store(row)
    return ()


def trace_proof(robot_model: RobotModel, scene: CollisionScene) -> None:
    """Writes, for each row, whether it is proved and the share of its margins that it keeps."""
    count = len(robot_model.dofs)
    row = jit.rows("pieces", row_width(robot_model), FLOAT64).load()
    knots, reference = (
        [row[KNOTS + i * count :][:count] for i in range(4)],
        row[KNOTS + 4 * count :],
    )
    moved = robot_model.whole

    def prove() -> tuple[Scalar, Scalar]:
        origin = robot_model.coordinates(reference)
        q = _single(robot_model.qpos(reference, reference, robot_model.wrapped(origin)))
        kinematics, robot = Kinematics(robot_model.tree, q), jit.cast(row[ROBOT], INT)
        query = scene.at(kinematics, moved_by=set(moved.source), world=robot)
        cubics = [_single(_from_the_end(row[DURATION], *ends)) for ends in zip(*knots, origin)]
        polynomials = list(zip(*map(moved.expand, zip(*cubics))))
        effort = _single([row[SAMPLES], row[NOTICE]])
        return tuple(query.prove_piece(polynomials, row[IS_PLANNED] != 0.0, *effort))

    is_proved, share = jit.branch(row[SAMPLES] > 0.0, prove, (True, 0.0))
    jit.rows("verdicts", 2).store([jit.select(is_proved, 1.0, 0.0), share])


def _from_the_end(span: Scalar, *ends: Scalar) -> Vector:
    """Returns one coordinate's cubic, from the last knot back: a fault is likeliest there."""
    x0, v0, x1, v1, origin = ends
    way, leaving, arriving = x0 - x1, -span * v1, -span * v0
    square, cube = 3.0 * way - 2.0 * leaving - arriving, leaving + arriving - 2.0 * way
    return x1 - origin, leaving, square, cube


def _single(values: Vector) -> list[Scalar]:
    return [jit.cast(value, FLOAT32) for value in values]
