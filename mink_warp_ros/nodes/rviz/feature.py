"""What `ik_node` shows in rviz: markers, and handles to drag."""

from collections.abc import Callable
from functools import partial

import numpy as np
from geometry_msgs.msg import Point, PoseStamped

from mink_warp_ros.control.status import Code
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.features.move_action import move_to_pose
from mink_warp_ros.nodes.features.targets import aim_at_pose
from mink_warp_ros.nodes.parameters import FLAG, Spec
from mink_warp_ros.nodes.rviz.handles import Handles, make_server
from mink_warp_ros.nodes.rviz.robot_markers import RobotMarkers, RobotView
from mink_warp_ros.trajectory import Trajectory

_PATH_POINTS = 60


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
        self._frames = [(each, f) for each in context.groups for f in range(len(each.frames))]
        self._paths = [_Paths(each) for each in context.groups]
        markers = RobotMarkers(node, locator, self._snapshot, context.scene, context.workers)
        context.cleanup.callback(markers.close)
        if context.parameters["interactive_markers"] and (server := make_server(node)):
            on_drag = partial(self._send, aim_at_pose)
            on_move = partial(self._send, move_to_pose) if context.moves else None
            names = {
                (r, index): f"{robot}/{each.frames[f]}".lstrip("/")
                for index, (each, f) in enumerate(self._frames)
                for r, robot in enumerate(each.robots)
            }
            Handles(node, server, names, locator, self._snapshot, on_drag, on_move)

    def _send(self, take: Callable[..., None], robot: int, index: int, pose: PoseStamped) -> None:
        context, frame = self._frames[index]
        take(context, robot, frame, pose)

    def _snapshot(self) -> RobotView:
        groups = self._context.groups
        q = self._context.controller.q.copy()
        for each in sorted(groups, key=lambda each: each.controller.is_moving()):
            q[:, each.robot_model.addresses] = each.controller.q[:, each.robot_model.addresses]
        tips = np.hstack([each.controller.tips[:, : len(each.frames)] for each in groups])
        targets = np.hstack([each.controller.targets()[:, : len(each.frames)] for each in groups])
        by_group = {each: each.statuses.codes() for each in groups}
        codes = list(zip(*(by_group[each] for each, _ in self._frames)))

        def pair(robot: int) -> tuple[str, ...]:
            blocked = next(each for each in groups if by_group[each][robot] == Code.BLOCKED)
            return blocked.controller.blocking_pair(robot)

        lines: dict[int, list[list[Point]]] = {}
        for paths in self._paths:
            for robot, own in paths.lines().items():
                lines.setdefault(robot, []).extend(own)
        shows_capsules = self._context.parameters["show_collision_shapes"]
        return RobotView(q, tips, targets, codes, pair, lines, shows_capsules)


class _Paths:
    """The planned paths of one controller's tools."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._paths: dict[int, tuple[Trajectory, list[list[Point]]]] = {}  # A plan, and its lines.

    def lines(self) -> dict[int, list[list[Point]]]:
        """Returns each tool's path by robot: of the move under way, or else of the last preview."""
        context = self._context
        running = context.moves.plans() if context.moves else {}
        for robot in running:
            context.previews.pop(robot, None)
        plans = context.previews | running
        for robot, plan in plans.items():
            if robot not in self._paths or self._paths[robot][0] is not plan:
                self._paths[robot] = plan, []
                q = context.controller.q[robot].tolist()
                context.workers.submit(self._fill_lines, plan, q, self._paths[robot][1])
        return {robot: self._paths[robot][1] for robot in plans}

    def _fill_lines(self, plan: Trajectory, q: list[float], lines: list[list[Point]]) -> None:
        robot_model, offsets = self._context.robot_model, self._context.controller.settings.offsets
        samples = plan.at(np.linspace(0.0, plan.duration, _PATH_POINTS))[0].tolist()
        poses = [robot_model.poses(offsets, robot_model.qpos(q, q, x)) for x in samples]
        paths = list(zip(*poses))[: len(offsets)]
        lines += [[Point(x=x, y=y, z=z) for *_, x, y, z in path] for path in paths]
