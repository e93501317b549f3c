"""What `ik_node` has once, however many groups it drives: the scene, the frames and the threads."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial

from rclpy.node import Node

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.cell.cell import Cell
from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.groups.layout import Layout
from mink_warp_ros.control.groups.team import Team
from mink_warp_ros.control.scene.editor import SceneEditor
from mink_warp_ros.control.scene.joint_history import JointHistory
from mink_warp_ros.control.scene.placement import Placement
from mink_warp_ros.model.files.joint_limits_yaml import JointLimits
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.config.controllers import wiring
from mink_warp_ros.nodes.config.robot import check_units, namespaces
from mink_warp_ros.nodes.config.scene import set_up_scene
from mink_warp_ros.nodes.core.cell import join_cell
from mink_warp_ros.nodes.core.frames import FrameLocator
from mink_warp_ros.nodes.core.obstacle_frames import find_places
from mink_warp_ros.nodes.core.robot_description import Part
from mink_warp_ros.nodes.parameters import Parameters, Values
from mink_warp_ros.runtime.workers import Builder, Workers


class Commons:
    """Builds a controller for each part, and what they share. `Context` explains the attributes.

    Every controller hears every joint, so the first one says where the whole robot is.
    """

    def __init__(
        self,
        node: Node,
        parameters: Parameters,
        parts: Sequence[Part],
        joint_limits: JointLimits | None,
        cleanup: ExitStack,
    ) -> None:
        self.node = node
        self.parameters = parameters
        self.parts = parts
        self.joint_limits = joint_limits
        self.cleanup = cleanup
        self.simulated = node.get_parameter("use_sim_time").value
        self.workers = self.threads(1, "worker")
        self.builder = Builder()
        cleanup.callback(self.builder.close)

        robot_models = [part.robot_model for part in parts]
        self.scene, self.no_scene, self.no_moves = set_up_scene(robot_models, parameters)
        self.controllers = [self._create_controller(part) for part in parts]
        first, *others = self.controllers
        self.locator = FrameLocator(node, first.robot_model.model, parameters, first.measured_qpos)
        self.history = JointHistory(first, self.ros_time, others)
        locator = self.locator
        self.cell = join_cell(first, self.scene, locator.robots, locator.base_poses, parameters)
        self.placement = self._create_placement(self.scene) if self.scene else None
        self.team = self._create_team() if parameters["groups"] else None

    def ros_time(self) -> float:
        """Returns the time that messages are stamped with, in seconds."""
        if self.simulated:
            return float(self.node.get_clock().now().nanoseconds * 1e-9)
        return time.time()

    def threads(self, count: int, name: str) -> Workers:
        """Returns a pool that ends with the node."""
        threads = Workers(count, name)
        self.cleanup.callback(threads.shutdown, cancel_futures=True)
        return threads

    def after_tick(self, part: int) -> Iterator[Callable[[], object]]:
        """Yields what that part's loop must call after each tick. The first tends the scene."""
        if self.team:
            yield self.team.update
        if (placement := self.placement) and part == 0:
            yield from (self.history.record, placement.editor.wake_robots, placement.follow_anchors)

    def _create_controller(self, part: Part) -> Controller:
        values = part.group.values(self.parameters)
        is_stamped = values["trajectory_stamp"] != "zero"
        controller = Controller(
            part.robot_model,
            len(namespaces(values)),
            ik_parameters.settings(values, part.robot_model.frames, self.joint_limits),
            self.ros_time if self.simulated else time.monotonic,
            period=1 / values["rate"],
            step_duration=values["step_duration"],
            window=values["delivery_window"] if is_stamped else 0.0,
            follows_tail=values["output"] == "trajectory",
            wiring=wiring(values),
            move_output=values["move_output"],
            device=values["device"],
            backends=ik_parameters.backend_options(values),
            scene=self.scene,
            builder=self.builder,
        )
        self.parameters.watch(partial(self._prepare_change, part, controller))
        return controller

    def _create_placement(self, scene: CollisionScene) -> Placement:
        first, *others = self.controllers
        editor = SceneEditor(scene, first, self.threads(1, "scene"), others)
        self.parameters.watch(lambda values: partial(editor.set_margin, values["collision_margin"]))
        find = partial(find_places, self.locator, self.history)
        shared = self.locator.base_poses if self.cell else None
        return Placement(editor, find, self.locator.locate, shared)

    def _create_team(self) -> Team:
        controllers = {part.group.name: each for part, each in zip(self.parts, self.controllers)}
        joints = {name: each.robot_model.joints for name, each in controllers.items()}
        layout = Layout(self.parts[0].robot_model.tree, joints)
        self.cell = Cell() if self.scene and len(controllers) > 1 else None
        return Team(layout, controllers, self.placement, self.cell, self.locator.base_poses)

    def _prepare_change(
        self, part: Part, controller: Controller, shared: Values
    ) -> Callable[[], None]:
        values = part.group.values(shared)
        settings = ik_parameters.settings(values, part.robot_model.frames, self.joint_limits)
        check_units(part.robot_model.group, values)
        controller.check(settings)
        return lambda: controller.configure(settings)
