"""What the features of `ik_node` share. Each part is built when it is first asked for."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property, partial

import numpy as np
import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.service import Service
from rclpy.validate_topic_name import validate_topic_name

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.moves.manager import PREVIEW_THREADS, Moves
from mink_warp_ros.control.scene.editor import SceneEditor
from mink_warp_ros.control.scene.joint_history import JointHistory
from mink_warp_ros.control.scene.placement import Placement
from mink_warp_ros.exceptions import InvalidArgument, MinkWarpError, choices
from mink_warp_ros.model import units
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.config.robot import check_units, declare_bases
from mink_warp_ros.nodes.config.scene import SceneSetup, declare_obstacles, set_up_scene
from mink_warp_ros.nodes.core.command_publisher import CommandPublisher
from mink_warp_ros.nodes.core.frames import FrameLocator
from mink_warp_ros.nodes.core.loop import Loop
from mink_warp_ros.nodes.core.obstacle_frames import ObstacleFrames
from mink_warp_ros.nodes.core.rclpy_workarounds import DeferredService
from mink_warp_ros.nodes.core.robot_description import describe
from mink_warp_ros.nodes.core.status_publisher import StatusPublisher
from mink_warp_ros.nodes.messages.geometry import topic
from mink_warp_ros.nodes.parameters import Parameters, Values
from mink_warp_ros.runtime.workers import Builder, Workers
from mink_warp_ros.trajectory import Trajectory

_MOST_PLANNERS = 16


class Context:
    """The robot's description, and the parts that are built from it.

    Attributes:
        robots: The namespace of each robot; "" for a lone one.
        frames: The frames that take targets.
        reach: A bound on how far the robot gets from its model's origin, in metres.
        joint_limits: What the file of that parameter states, if one is given.
        workers: One thread for work that would delay a tick. Submit long work in slices.
        builder: Compiles kernels in the background, once the node spins.
        warnings: Per robot, the sentences that apply now, by their kind.
        counts: Events so far, by name. `/diagnostics` reports their rates.
        previews: Per robot, the plan of the last `plan_only` goal.
        cleanup: What is to be done when the node is destroyed.
    """

    def __init__(
        self,
        node: Node,
        parameters: Parameters,
        stand_ins: dict[Service, Service],
        cleanup: ExitStack,
    ) -> None:
        self.node = node
        self.parameters = parameters
        self.cleanup = cleanup
        self._stand_ins = stand_ins
        self.workers = self._threads(1, "worker")
        self.builder = Builder()
        cleanup.callback(self.builder.close)
        self.counts: dict[str, int] = {}
        self.previews: dict[int, Trajectory] = {}
        self._no_moves = "'moves' is off"
        self.simulated = node.get_parameter("use_sim_time").value
        self.steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self.robots = list(parameters["robots"] or [""])
        for robot in filter(None, self.robots):
            validate_topic_name(topic(robot, "ik_status"))
        declare_bases(parameters)
        status_topics = {node.resolve_topic_name(topic(r, "ik_status")) for r in self.robots}
        if len(status_topics) < len(self.robots):
            raise InvalidArgument(f"two of 'robots' are the same namespace: {choices(self.robots)}")
        self.warnings: list[dict[str, str]] = [{} for _ in self.robots]
        declare_obstacles(parameters)
        self.robot_model, self.joint_limits = describe(node, parameters)
        self.frames = self.robot_model.frames
        self.reach = units.reach(self.robot_model.tree, range(self.robot_model.model.nbody))

    @cached_property
    def _scene_setup(self) -> SceneSetup:
        return set_up_scene(self.robot_model, self.parameters)

    @property
    def scene(self) -> CollisionScene | None:
        return self._scene_setup.scene

    @property
    def no_scene(self) -> str:
        """A sentence that says why `scene` is None, with the remedy. Otherwise it is empty."""
        return self._scene_setup.no_scene

    @cached_property
    def history(self) -> JointHistory:
        history = JointHistory(self.controller, self.ros_time)
        self.loop.after_tick.append(history.record)
        return history

    @cached_property
    def placement(self) -> Placement | None:
        """Puts obstacles into the scene, through its `editor`. None where there is no scene."""
        if self.scene is None:
            return None
        editor = SceneEditor(self.scene, self.controller)
        self.cleanup.callback(editor.close)
        self.parameters.watch(lambda values: partial(editor.set_margin, values["collision_margin"]))
        frames = ObstacleFrames(self.locator, self.history, self.ros_time)
        placement = Placement(editor, frames.find, self.locator.locate)
        self.loop.after_tick += [editor.wake_robots, placement.follow_anchors]
        return placement

    @cached_property
    def controller(self) -> Controller:
        values = self.parameters
        controller = Controller(
            self.robot_model,
            len(self.robots),
            ik_parameters.settings(values, self.frames, self.joint_limits),
            self.ros_time if self.simulated else time.monotonic,
            period=1 / values["rate"],
            step_duration=values["step_duration"],
            window=values["delivery_window"] if values["trajectory_stamp"] != "zero" else 0.0,
            follows_tail=values["output"] == "trajectory",
            device=values["device"],
            backends=ik_parameters.backend_options(values),
            scene=self.scene,
            builder=self.builder,
        )
        values.watch(self._prepare_change)
        return controller

    @cached_property
    def planners(self) -> Workers:
        """The threads that plan. There are enough that one robot's hard plan delays no other's."""
        for_robots = min(3 + len(self.robots), _MOST_PLANNERS)
        return self._threads(for_robots + PREVIEW_THREADS, "planner")

    @cached_property
    def moves(self) -> Moves | None:
        try:
            if self._scene_setup.no_moves:
                raise MinkWarpError(self._scene_setup.no_moves)
            if self.parameters["moves"]:
                return self.controller.enable_moves(self.planners, self.loop.wake)
        except MinkWarpError as error:
            self._no_moves = str(error)
        return None

    def require_moves(self) -> Moves:
        """Raises `MinkWarpError`, with the cause, where no move can be made."""
        if self.moves is None or self.loop.is_leaving:
            raise MinkWarpError("the node is shutting down" if self.moves else self._no_moves)
        return self.moves

    @cached_property
    def locator(self) -> FrameLocator:
        return self.create_locator(self.node, self.controller.measured_qpos)

    def create_locator(
        self, node: Node, measured: Callable[[int, int], np.ndarray | None]
    ) -> FrameLocator:
        """Returns a locator for the robots, which listens to TF through `node`."""
        values = self.parameters
        given = [values.get(f"base_poses.{robot}") for robot in self.robots]
        return FrameLocator(
            node,
            self.robot_model.model,
            self.robots,
            [values["base_pose"] if pose is None else pose for pose in given],
            values["world_frame"].lstrip("/"),
            measured,
            values["use_tf"],
        )

    @cached_property
    def statuses(self) -> StatusPublisher:
        aims, rate = self.frames + ["com"] * self.robot_model.com, self.parameters["status_rate"]
        return StatusPublisher(
            self.node, self.controller, self.robots, aims, rate, self.steady_clock
        )

    @cached_property
    def commands(self) -> CommandPublisher:
        output, stamp = self.parameters["output"], self.parameters["trajectory_stamp"]
        return CommandPublisher(
            self.node, self.controller, self.robots, self.locator, output, stamp
        )

    @cached_property
    def loop(self) -> Loop:
        period = 1 / self.parameters["rate"]
        return Loop(
            self.node, self.controller, self.commands, self.statuses, period, self.steady_clock
        )

    def ros_time(self) -> float:
        """Returns the time that messages are stamped with, in seconds."""
        if self.simulated:
            return float(self.node.get_clock().now().nanoseconds * 1e-9)
        return time.time()

    def create_hidden_node(self, name: str, shared_topics: Sequence[str] = ()) -> Node:
        """Returns a node for the caller to spin and destroy, apart from the main one.

        Each of `shared_topics` means the same to it as to the main node, remapping included.
        """
        rules = (("-r", f"{each}:={self.node.resolve_topic_name(each)}") for each in shared_topics)
        return rclpy.create_node(
            f"_{name}_{os.getpid()}",
            context=self.node.context,
            cli_args=["--ros-args", *(word for rule in rules for word in rule)],
            use_global_arguments=False,
            enable_rosout=False,
            start_parameter_services=False,
        )

    def create_deferred_service(self, kind: type, name: str, handle: Callable[..., None]) -> None:
        """Offers a service that calls `handle(request, reply)`. Any thread may `reply`, later."""
        plain = self.node.create_service(kind, name, lambda request, _: request)
        self._stand_ins[plain] = DeferredService(plain, handle)

    def _threads(self, count: int, name: str) -> Workers:
        threads = Workers(count, name)
        self.cleanup.callback(threads.close)
        return threads

    def _prepare_change(self, values: Values) -> Callable[[], None]:
        settings = ik_parameters.settings(values, self.frames, self.joint_limits)
        check_units(self.robot_model.group, values)
        self.controller.check(settings)
        return lambda: self.controller.configure(settings)
