"""`move_group`: `ik_node`, started from a MoveIt configuration, with MoveIt's interfaces too."""

from collections.abc import Callable, Sequence

import mujoco

from mink_warp_ros.nodes.config.moveit.configuration import MoveItConfig
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.ik_node import IKNode
from mink_warp_ros.nodes.move_group.actions import Actions
from mink_warp_ros.nodes.move_group.context import MoveGroupContext
from mink_warp_ros.nodes.move_group.monitored_scene import MonitoredScene
from mink_warp_ros.nodes.move_group.scene_endpoints import SceneEndpoints
from mink_warp_ros.nodes.move_group.servo import ServoTopics
from mink_warp_ros.nodes.parameters import Parameters, overrides

# Each is built once, from the `MoveGroupContext` alone, and creates its own topics and services.
FEATURES: list[Callable[[MoveGroupContext], object]] = [
    SceneEndpoints,
    MonitoredScene,
    Actions,
    ServoTopics,
]


class MoveGroupNode(IKNode):
    """The stand-in for MoveIt's `move_group`. docs/moveit.md is its reference."""

    NAME = "move_group"

    def _configure(self) -> tuple[Parameters, mujoco.MjModel]:
        self._config = config = MoveItConfig(overrides(self))
        return Parameters(self, config.for_node()), config.model

    def _create_features(self, contexts: Sequence[Context]) -> list[object]:
        own = super()._create_features(contexts)
        context = MoveGroupContext(contexts, self._config)
        return [*own, *(feature(context) for feature in FEATURES)]
