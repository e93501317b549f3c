"""What `ik_node` shows in rviz: markers, and handles to drag."""

from functools import partial

import numpy as np

from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.inputs import aim_at_pose
from mink_warp_ros.nodes.interactive import attach_handles
from mink_warp_ros.nodes.markers import MarkerView, Snapshot
from mink_warp_ros.nodes.parameters import FLAG, Spec, Values


class Visuals:
    PARAMETERS = (
        Spec("interactive_markers", True, FLAG, "Offer handles to drag, where that is installed."),
        Spec(
            "show_collision_shapes", False, FLAG, "Draw the shapes that stand for the robot.", True
        ),
    )

    def __init__(self, context: Context) -> None:
        self._context, node, robots = context, context.node, context.robots
        place = context.locator.base_poses, context.locator.world_frame, self._snapshot
        self._markers = MarkerView(
            node, context.mechanism.model, robots, *place, context.scene, context.jobs
        )
        self._show(context.parameters)
        context.parameters.watch(lambda values: partial(self._show, values))
        if context.parameters["interactive_markers"]:
            on_drag = partial(aim_at_pose, context)
            self._handles = attach_handles(node, robots, context.frames, *place, on_drag)

    def _show(self, values: Values) -> None:
        self._markers.show_collision_shapes = values["show_collision_shapes"]

    def _snapshot(self) -> Snapshot:
        controller, frames = self._context.controller, len(self._context.frames)
        tips, targets = controller.tips[:, :frames], controller.targets()[:, :frames]
        codes = np.array(self._context.statuses.codes())
        return Snapshot(controller.q, tips, targets, codes, controller.blocking_pair)
