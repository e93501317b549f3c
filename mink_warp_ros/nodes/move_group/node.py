"""`move_group`: `ik_node`, started from a MoveIt configuration, with MoveIt's interfaces too."""

from collections.abc import Callable, Sequence

import mujoco

from mink_warp_ros.nodes.config.moveit.configuration import PARAMETERS
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.features.cameras import CameraTopics
from mink_warp_ros.nodes.ik_node import IKNode
from mink_warp_ros.nodes.move_group.actions import Actions
from mink_warp_ros.nodes.move_group.clear_octomap import ClearOctomap
from mink_warp_ros.nodes.move_group.context import MoveGroupContext
from mink_warp_ros.nodes.move_group.descriptions import Descriptions
from mink_warp_ros.nodes.move_group.monitored_scene import MonitoredScene
from mink_warp_ros.nodes.move_group.planner_queries import PlannerQueries
from mink_warp_ros.nodes.move_group.planning_services import PlanningServices
from mink_warp_ros.nodes.move_group.scene_endpoints import SceneEndpoints
from mink_warp_ros.nodes.move_group.servo import ServoTopics
from mink_warp_ros.nodes.move_group.startup import active_controllers, read_config
from mink_warp_ros.nodes.parameters import Parameters

# Each is built once, from the `MoveGroupContext` alone, and creates its own topics and services.
FEATURES: list[Callable[[MoveGroupContext], object]] = [
    Descriptions,
    PlannerQueries,
    ClearOctomap,
    SceneEndpoints,
    MonitoredScene,
    Actions,
    PlanningServices,
    ServoTopics,
]


class MoveGroupNode(IKNode):
    """The stand-in for MoveIt's `move_group`. docs/moveit.md is its reference."""

    NAME = "move_group"

    def _configure(self) -> tuple[Parameters, mujoco.MjModel]:
        self._config = config = read_config(self)
        for note in config.notes:
            self.get_logger().info(note)
        values = Parameters(self, config.parameters(active_controllers(self, config)))
        values.declare(*PARAMETERS)
        return values, config.model

    def _create_features(self, contexts: Sequence[Context]) -> list[object]:
        own = super()._create_features(contexts)
        cameras = next(each.cameras for each in own if isinstance(each, CameraTopics))
        context = MoveGroupContext(contexts, self._config, cameras)
        return [*own, *(feature(context) for feature in FEATURES)]
