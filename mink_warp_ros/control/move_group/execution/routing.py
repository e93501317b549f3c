"""Finds the controller that runs a trajectory, by the joints that it moves."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.moves.given.reading import check_points, moved_joints, read_given
from mink_warp_ros.control.moves.goal import GivenTrajectory
from mink_warp_ros.exceptions import InvalidJoint, MinkWarpError, choices
from mink_warp_ros.trajectory import Trajectory


def route(
    controllers: Sequence[Controller],
    names: Sequence[str],
    points: Trajectory,
    allowed: Collection[str] = (),
) -> tuple[Controller, GivenTrajectory]:
    """Returns the controller with the fewest joints that can run the points, and its segment.

    Args:
        allowed: The names of the robot's controllers that may be used. If empty, all may.

    Raises:
        Refusal: The points are malformed, or nothing can run them.
    """
    try:
        check_points(names, points)
        first = controllers[0]
        moved = moved_joints(first.robot_model.tree, first.reported_q[0], names, points)
        controller = _fewest(controllers, moved, names)
        _check_allowed(controllers, moved, allowed)
        grippers, q = controller.roster.grippers[0], controller.reported_q[0]
        given = read_given(controller.robot_model, grippers, q, names, points)
    except MinkWarpError as error:
        is_unrun = isinstance(error, InvalidJoint)
        code = ErrorCode.CONTROL_FAILED if is_unrun else ErrorCode.INVALID_MOTION_PLAN
        raise Refusal(code, f"The trajectory was refused: {error}.") from None
    return controller, replace(given, is_foreign=True)


def driver_joints(controllers: Sequence[Controller]) -> dict[str, Sequence[str]]:
    """Returns the joints of each of the robot's controllers, by its name."""
    return {
        driver.wiring.name.lstrip("/"): driver.wiring.joints
        for each in controllers
        for driver in (*each.roster.arms[0], *each.roster.grippers[0].values())
    }


def _runnable(controller: Controller) -> set[str]:
    return {*controller.robot_model.joints, *controller.roster.grippers[0]}


def _fewest(
    controllers: Sequence[Controller], moved: list[str], named: Sequence[str]
) -> Controller:
    if unrun := [name for name in moved if not any(name in _runnable(c) for c in controllers)]:
        raise InvalidJoint(f"no controller runs {choices(unrun)}")
    able = [each for each in controllers if _runnable(each).issuperset(moved)]
    if not able:
        raise InvalidJoint(f"no group of the SRDF has the controllers of all of {choices(moved)}")
    return min(able, key=lambda c: (_runnable(c).isdisjoint(named), len(c.robot_model.joints)))


def _check_allowed(
    controllers: Sequence[Controller], moved: list[str], allowed: Collection[str]
) -> None:
    joints = driver_joints(controllers)
    wanted = [name.lstrip("/") for name in allowed]
    if unknown := [name for name in wanted if name not in joints]:
        raise InvalidJoint(
            f"the node uses the controllers {choices(joints)}, not {choices(unknown)}"
        )
    if wanted and (unrun := [j for j in moved if not any(j in joints[name] for name in wanted)]):
        raise InvalidJoint(f"none of its controller_names runs {choices(unrun)}")
