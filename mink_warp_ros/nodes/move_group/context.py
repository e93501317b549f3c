"""What the features of `move_group` share."""

from collections.abc import Sequence

from mink_warp_ros.control.scene.cameras import Cameras
from mink_warp_ros.nodes.config.moveit.configuration import MoveItConfig
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.move_group.planner import Planner
from mink_warp_ros.nodes.move_group.runner import Runner
from mink_warp_ros.nodes.move_group.world import World


class MoveGroupContext:
    """The node's contexts, and the parts that answer MoveIt's requests with them.

    Attributes:
        contexts: One for each set of trajectory controllers that moves on its own.
        first: The first of those. It has what the node has once: the scene, frames and threads.
        config: The MoveIt configuration that the node was started with.
        given: MoveIt's own parameters as they were given, by dotted name.
        semantics: The SRDF's groups, named states and planning frame.
        cameras: What feeds the map. None without a scene.
        world: The planning scene.
        runner: Runs trajectories, and shows plans.
    """

    def __init__(
        self, contexts: Sequence[Context], config: MoveItConfig, cameras: Cameras | None
    ) -> None:
        self.contexts, self.first = contexts, contexts[0]
        self.node = self.first.node
        self.config = config
        self.given = config.given
        self.semantics = config.semantics
        self.cameras = cameras
        self.world = World(self)
        self.planner = Planner(self)
        self.runner = Runner(self)
