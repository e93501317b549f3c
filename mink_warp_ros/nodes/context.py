"""What the features of `ik_node` share."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.moves.manager import PREVIEW_THREADS, Moves
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.scene.editor import SceneEditor
from mink_warp_ros.control.scene.holding import change_hold
from mink_warp_ros.control.scene.joint_history import JointHistory
from mink_warp_ros.control.scene.placement import Placement
from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.model import units
from mink_warp_ros.model.files.joint_limits_yaml import JointLimits
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.config.controllers import wiring
from mink_warp_ros.nodes.config.robot import check_units, namespaces
from mink_warp_ros.nodes.config.scene import set_up_scene
from mink_warp_ros.nodes.core.cell import join_cell
from mink_warp_ros.nodes.core.command_publisher import CommandPublisher
from mink_warp_ros.nodes.core.frames import FrameLocator
from mink_warp_ros.nodes.core.loop import Loop
from mink_warp_ros.nodes.core.obstacle_frames import find_places
from mink_warp_ros.nodes.core.status_publisher import StatusPublisher
from mink_warp_ros.nodes.parameters import Parameters, Values
from mink_warp_ros.runtime.workers import Builder, Workers
from mink_warp_ros.trajectory import Trajectory

_MOST_PLANNERS = 16  # Threads. Up to that, one robot's hard plan delays no other's.


class Context:
    """The robot's description, and the parts that are built from it.

    Attributes:
        robots: The namespace of each robot; "" for a lone one.
        frames: The frames that take targets.
        reach: A bound on how far the robot gets from its model's origin, in metres.
        joint_limits: What the file of that parameter states, if one is given.
        scene: None where collisions are not checked. `no_scene` then gives the cause and remedy.
        cell: Keeps the robots apart. None for one robot, and where that is not checked.
        placement: Puts obstacles into the scene, through its `editor`. None without a scene.
        moves: None where no move can be made.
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
        robot_model: RobotModel,
        joint_limits: JointLimits | None,
        cleanup: ExitStack,
    ) -> None:
        self.node = node
        self.parameters = parameters
        self.robot_model = robot_model
        self.joint_limits = joint_limits
        self.cleanup = cleanup
        self.robots = robots = namespaces(parameters)
        self.frames = robot_model.frames
        self.reach = units.reach(robot_model.tree, range(robot_model.model.nbody))
        self.simulated = node.get_parameter("use_sim_time").value
        self.steady_clock = clock = Clock(clock_type=ClockType.STEADY_TIME)
        self.warnings: list[dict[str, str]] = [{} for _ in robots]
        self.counts: dict[str, int] = {}
        self.previews: dict[int, Trajectory] = {}
        self.workers = self._threads(1, "worker")
        self.builder = Builder()
        cleanup.callback(self.builder.close)

        self.scene, self.no_scene, self._no_moves = set_up_scene(robot_model, parameters)
        period = 1 / parameters["rate"]
        is_stamped = parameters["trajectory_stamp"] != "zero"
        self.controller = controller = Controller(
            robot_model,
            len(robots),
            ik_parameters.settings(parameters, self.frames, joint_limits),
            self.ros_time if self.simulated else time.monotonic,
            period=period,
            step_duration=parameters["step_duration"],
            window=parameters["delivery_window"] if is_stamped else 0.0,
            follows_tail=parameters["output"] == "trajectory",
            wiring=wiring(parameters),
            move_output=parameters["move_output"],
            device=parameters["device"],
            backends=ik_parameters.backend_options(parameters),
            scene=self.scene,
            builder=self.builder,
        )
        parameters.watch(self._prepare_change)
        self.locator = FrameLocator(node, robot_model.model, parameters, controller.measured_qpos)
        self.commands = CommandPublisher(node, controller, self.locator, parameters)
        self.statuses = StatusPublisher(node, controller, robots, parameters["status_rate"], clock)
        self.loop = Loop(node, controller, self.commands, self.statuses, period, clock)
        self.history = JointHistory(controller, self.ros_time)
        self.cell = join_cell(controller, self.scene, robots, self.locator.base_poses, parameters)
        self.placement = self._create_placement(self.scene) if self.scene else None
        self.moves = self._enable_moves() if parameters["moves"] and not self._no_moves else None

    def require_moves(self) -> Moves:
        """Raises `MinkWarpError`, with the cause, where no move can be made."""
        if self.moves is None:
            raise MinkWarpError(self._no_moves or "'moves' is off")
        if self.loop.is_leaving:
            raise MinkWarpError("the node is shutting down")
        return self.moves

    def ros_time(self) -> float:
        """Returns the time that messages are stamped with, in seconds."""
        if self.simulated:
            return float(self.node.get_clock().now().nanoseconds * 1e-9)
        return time.time()

    def _create_placement(self, scene: CollisionScene) -> Placement:
        editor = SceneEditor(scene, self.controller, self._threads(1, "scene"))
        self.parameters.watch(lambda values: partial(editor.set_margin, values["collision_margin"]))
        find = partial(find_places, self.locator, self.history)
        shared = self.locator.base_poses if self.cell else None
        placement = Placement(editor, find, self.locator.locate, shared)
        self.loop.after_tick += [self.history.record, editor.wake_robots, placement.follow_anchors]
        return placement

    def _enable_moves(self) -> Moves | None:
        count = min(3 + len(self.robots), _MOST_PLANNERS) + PREVIEW_THREADS
        planners = self._threads(count, "planner")
        try:
            moves = self.controller.enable_moves(planners, self.loop.wake)
        except MinkWarpError as error:
            self._no_moves = str(error)
            return None
        if self.placement:
            moves.edit_scene = partial(change_hold, self.placement)
        return moves

    def _threads(self, count: int, name: str) -> Workers:
        threads = Workers(count, name)
        self.cleanup.callback(threads.shutdown, cancel_futures=True)
        return threads

    def _prepare_change(self, values: Values) -> Callable[[], None]:
        settings = ik_parameters.settings(values, self.frames, self.joint_limits)
        check_units(self.robot_model.group, values)
        self.controller.check(settings)
        return lambda: self.controller.configure(settings)
