"""What `ik_node` shows in rviz: markers, and handles to drag."""

from functools import partial
from itertools import product

import numpy as np
from geometry_msgs.msg import Point

from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.features.move_action import move_to_pose
from mink_warp_ros.nodes.features.targets import aim_at_pose
from mink_warp_ros.nodes.parameters import FLAG, Spec
from mink_warp_ros.nodes.rviz.handles import Handles, make_server
from mink_warp_ros.nodes.rviz.robot_markers import RobotMarkers, RobotView
from mink_warp_ros.trajectory import Trajectory

_PATH_POINTS = 60


class RvizFeature:
    """Connects the markers and the handles to the controller."""

    PARAMETERS = (
        Spec("interactive_markers", True, FLAG, "Offer handles to drag, where that is installed."),
        Spec("show_collision_shapes", False, FLAG, "Draw the robot's fitted shapes.", True),
    )

    def __init__(self, context: Context) -> None:
        self._context = context
        node, robots, locator = context.node, context.robots, context.locator
        self._paths: dict[int, tuple[Trajectory, list[list[Point]]]] = {}  # A plan, and its lines.
        markers = RobotMarkers(node, locator, self._snapshot, context.scene, context.workers)
        context.cleanup.callback(markers.close)
        if context.parameters["interactive_markers"] and (server := make_server(node)):
            on_drag = partial(aim_at_pose, context)
            on_move = partial(move_to_pose, context) if context.moves else None
            names = {
                (r, f): f"{robot}/{frame}".lstrip("/")
                for (r, robot), (f, frame) in product(enumerate(robots), enumerate(context.frames))
            }
            Handles(node, server, names, locator, self._snapshot, on_drag, on_move)

    def _snapshot(self) -> RobotView:
        controller, frames = self._context.controller, len(self._context.frames)
        tips, targets = controller.tips[:, :frames], controller.targets()[:, :frames]
        codes, pair = self._context.statuses.codes(), controller.blocking_pair
        shows_capsules = self._context.parameters["show_collision_shapes"]
        return RobotView(controller.q, tips, targets, codes, pair, self._lines(), shows_capsules)

    def _lines(self) -> dict[int, list[list[Point]]]:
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
