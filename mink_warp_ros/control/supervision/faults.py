"""Detects faults: missing or stale joint states, a stopped controller, and following error.

A fault is a `Reason`, or `NO_FAULT`. These functions are traced into a kernel, so they use `select`
in place of `if`. `now` holds one robot's inputs and state on this tick.
"""

from collections.abc import Sequence
from functools import reduce

from glass_kernels import jit
from glass_kernels.jit import Scalar, logical_not, select
from mink_warp_ros.control.output.kernel.profile import Vector, largest
from mink_warp_ros.control.records import HOLD, MOVE, NEVER, Records
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.status import Reason

ALLOWED_LAG = 0.3  # s: the time constant of the slowest arm that counts as following
SILENT_CONTROLLER = 0.1  # s without a report, after which a controller counts as inactive

NO_FAULT = Reason.NO_FAULT


def when(condition: Scalar, fault: Scalar) -> Scalar:
    """Returns `fault` if the condition holds, and otherwise `NO_FAULT`."""
    return select(condition, fault, NO_FAULT)


def first(*faults: Scalar) -> Scalar:
    """Returns the first argument that is not `NO_FAULT`, if there is one."""
    return reduce(lambda a, b: select(a == NO_FAULT, b, a), faults)


def state_fault(robot: RobotModel, now: Records, doubt: Scalar) -> Scalar:
    """Returns the fault of the joint states.

    `doubt` is a defect seen in recent messages, such as late stamps, or `NO_FAULT`. A second
    publisher (`DISPUTED_STATE`) is a fault by itself; any other defect only explains a time-out.
    """
    tick, measured = now.tick, now.measured
    times = [measured.heard_at[address] for address in robot.needed.values()]
    for index, address in enumerate(robot.base_joints.values()):
        for mode, base_depth in zip(now.targets.modes, now.targets.base_depth):
            # A base joint, such as a rail, matters if it moves the arm but not the target. The
            # first `base_depth` of them move both.
            matters = (mode != HOLD) & (base_depth <= index)
            times.append(select(matters, measured.heard_at[address], tick.now))
    oldest, timeout = reduce(jit.minimum, times), now.setup.joint_state_timeout
    is_stale = (timeout > 0) & (tick.now - oldest > timeout)
    return first(
        when(oldest <= NEVER, Reason.NO_STATE),  # a joint has never been reported
        when(is_stale | (doubt == Reason.DISPUTED_STATE), first(doubt, Reason.OLD_STATE)),
    )


def is_delegated(now: Records) -> Scalar:
    """Whether the trajectory controllers get whole moves as goals, in place of streamed commands.

    That holds from the start of such a move until it has ended and there is a target to track.
    """
    # `HOLD` is the lowest mode, and a move sets the mode of every target frame.
    is_tracking = (largest(now.targets.modes) != HOLD) & (now.targets.modes[0] != MOVE)
    return now.path.remote & (now.path.active | logical_not(is_tracking))


def controller_fault(now: Records, is_busy: Scalar) -> Scalar:
    """Returns the fault of the trajectory controllers. `is_busy` says that commands are due.

    There is none while they run a goal: they then report a failure themselves.
    """
    tick, report, delegated = now.tick, now.report, is_delegated(now)
    # Silence is counted up to the last tick, since a report may be queued behind the present tick.
    is_silent = tick.now - tick.elapsed - report.heard_at > SILENT_CONTROLLER
    accepts = select(delegated, report.takes_goals, report.takes_stream) | logical_not(is_busy)
    fault = first(
        when(report.offered & is_silent, Reason.NO_CONTROLLER),  # offered: reports are expected
        when(report.is_frozen, Reason.ZERO_SPEED),  # a speed scaling factor is 0
        when(logical_not(accepts), select(delegated, Reason.NO_CONTROLLER, Reason.NO_STREAM)),
    )
    return when(logical_not(delegated & now.path.active), fault)


def follow_corridor(now: Records, command: Vector) -> list[Vector]:
    """Returns the lowest and highest position that an arm which follows the command can have.

    Each bound widens at once to include the command, and closes in on it with a first-order lag.
    So an arm may trail a fast move by a long way, while one that is blocked is noticed early.
    """
    share = -jit.expm1(-now.tick.elapsed / ALLOWED_LAG)
    return [
        [outer(q, bound + share * (q - bound)) for bound, q in zip(bounds, command)]
        for outer, bounds in zip((jit.minimum, jit.maximum), now.supervision.corridor)
    ]


def distance_from(robot: RobotModel, corridor: Sequence[Vector], actual: Vector) -> Scalar:
    """Returns the following error: the rad or m by which any joint is outside the corridor."""
    excess = []
    for joint, (low, high, _) in enumerate(zip(*corridor, robot.joints)):
        from_centre = robot.difference(joint, actual[joint], 0.5 * (low + high))
        excess.append(jit.maximum(abs(from_centre) - 0.5 * (high - low), 0.0))
    return largest(excess)
