"""What `ik_node` shows in rviz: markers, and handles to drag."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from rclpy.clock import Clock, ClockType

from mink_warp_ros.control.status import Code, Reason
from mink_warp_ros.nodes.config.robot import named_states
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.parameters import FLAG, Spec
from mink_warp_ros.nodes.rviz.captions import Troubles
from mink_warp_ros.nodes.rviz.handles import Handles, make_server
from mink_warp_ros.nodes.rviz.plans import Plans
from mink_warp_ros.nodes.rviz.robot_markers import Remarks, RobotMarkers, RobotView

_HANDLE_PERIOD = 0.1  # Seconds between two updates of the handles.


class RvizFeature:
    """Connects the markers and the handles to the controllers.

    The groups of a model are drawn as one robot, which has the frames of them all.
    """

    ONCE = True
    PARAMETERS = (
        Spec("interactive_markers", True, FLAG, "Offer handles to drag, where that is installed."),
        Spec("show_collision_shapes", False, FLAG, "Draw the robot's fitted shapes.", True),
    )

    def __init__(self, context: Context) -> None:
        self._context = context
        node, locator = context.node, context.locator
        self._plans = {each: Plans(each) for each in context.groups}
        self._troubles = {each: Troubles() for each in context.groups}
        markers = RobotMarkers(node, locator, self._snapshot, context.scene, context.workers)
        context.cleanup.callback(markers.close)
        context.cleanup.callback(markers.wipe)
        if context.parameters["interactive_markers"] and (server := make_server(node)):
            self._offer_handles(server)

    def _offer_handles(self, server: Any) -> None:
        context = self._context
        states = named_states(context.robot_model.model, context.parameters)
        handles = {
            each: [
                Handles(server, each, robot, plans.proposals.get(robot), states)
                for robot in range(len(each.robots))
            ]
            for each, plans in self._plans.items()
        }

        clock = Clock(clock_type=ClockType.STEADY_TIME)
        context.node.create_timer(_HANDLE_PERIOD, lambda: _follow(server, handles), clock=clock)

    def _snapshot(self) -> RobotView:
        groups = self._context.groups
        q = self._context.controller.q.copy()
        for each in sorted(groups, key=lambda each: each.controller.is_moving()):
            q[:, each.robot_model.addresses] = each.controller.q[:, each.robot_model.addresses]
        tips = np.hstack([*map(_known_tips, groups)])
        targets = np.hstack([each.controller.targets()[:, : len(each.frames)] for each in groups])
        statuses = {each: [*map(each.statuses.current, range(len(q)))] for each in groups}
        by_frame = [statuses[each] for each in groups for _ in each.frames]
        codes = [[code for code, _ in row] for row in zip(*by_frame)]
        for plans in self._plans.values():
            plans.update()

        def remarks(robot: int) -> Remarks:
            own = {each: statuses[each][robot] for each in groups}
            paths = [line for plans in self._plans.values() for line in plans.lines(robot)]
            sentences = list(self._sentences(robot, own))
            return Remarks(sentences, self._pair(robot, own), paths, self._ghosts(robot, q[robot]))

        shows_capsules = self._context.parameters["show_collision_shapes"]
        return RobotView(q, tips, targets, codes, remarks, shows_capsules)

    def _sentences(self, robot: int, statuses: dict[Context, tuple[Code, str]]) -> Iterator[str]:
        """Yields each sentence once, after the groups that say it, unless they all do."""
        speakers: dict[str, dict[str, None]] = {}
        for each, status in statuses.items():
            troubles = self._troubles[each].sentences(robot, *status)
            for sentence in (*troubles, *self._plans[each].sentences(robot)):
                speakers.setdefault(sentence, {})[each.group] = None
        for sentence, names in speakers.items():
            yield sentence if len(names) == len(statuses) else f"{', '.join(names)}: {sentence}"

    def _pair(self, robot: int, statuses: dict[Context, tuple[Code, str]]) -> tuple[str, ...]:
        """Returns the two things that block tracking. A move may be blocked far from the robot."""
        for each, (code, _) in statuses.items():
            if code == Code.BLOCKED and each.controller.reasons()[robot] == Reason.BLOCKED:
                return each.controller.blocking_pair(robot)
        return ()

    def _ghosts(self, robot: int, q: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the configuration of each ghost. The groups of a model share one."""
        ghosts: dict[str, np.ndarray] = {}
        for each, plans in self._plans.items():
            for name, positions in plans.ghosts(robot):
                others = ghosts.get(name, q).tolist()
                ghosts[name] = np.array(each.robot_model.qpos(others, others, positions.tolist()))
        return ghosts


def _known_tips(context: Context) -> np.ndarray:
    """Returns the frames' poses. They are NaN before joint states, so no trail begins there."""
    controller = context.controller
    is_unknown = np.array(controller.reasons())[:, None, None] == Reason.NO_STATE
    return np.where(is_unknown, np.nan, controller.tips[:, : len(context.frames)])


def _follow(server: Any, handles: dict[Context, list[Handles]]) -> None:
    is_shown = server.update_pub.get_subscription_count()
    for context, robots in handles.items():
        if is_shown:
            targets = context.controller.targets()
            poses = np.where(np.isnan(targets), context.controller.tips, targets)
            for own, rows in zip(robots, poses.tolist()):
                own.follow(rows)
        else:
            for own in robots:
                own.leave()
    server.applyChanges()
