"""`ik_node`: targets and joint states in, joint commands out. docs/ros.md is its reference."""

import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import NameValidationException
from rclpy.node import Node
from rclpy.validate_topic_name import validate_topic_name
from std_srvs.srv import SetBool

from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.fleet import HOLD
from mink_warp_ros.exceptions import InvalidArgument, ModelWarning, choices
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.description import describe, source_name
from mink_warp_ros.nodes.diagnostics import Diagnostics
from mink_warp_ros.nodes.inputs import Inputs
from mink_warp_ros.nodes.interactive import attach_handles
from mink_warp_ros.nodes.locator import Locator
from mink_warp_ros.nodes.markers import MarkerView, Snapshot
from mink_warp_ros.nodes.obstacles import ObstacleTopic, make_scene
from mink_warp_ros.nodes.outputs import Commands, Statuses, topic
from mink_warp_ros.nodes.parameters import Parameters, Values
from mink_warp_ros.nodes.pose_service import PoseServices
from mink_warp_ros.nodes.running import run
from mink_warp_ros.pose import PoseSolver

_EARLY_TICK_GAP = 0.9  # periods between two ticks that targets bring forward
_CLOCK_STOPPED = 0.5  # s of wall time without a tick


class IKNode(Node):
    """Once it is constructed, every kernel is compiled. Spin it on a single-threaded executor."""

    def __init__(self, **options: Any) -> None:
        self._poses: PoseServices | None = None
        super().__init__("ik", **options)
        try:
            self._build()
        except NameValidationException as error:
            raise InvalidArgument(" ".join(str(error).replace("^", "").split())) from None

    def _build(self) -> None:
        values = self._values = Parameters(self)
        values.declare(*ik_parameters.MODEL, *ik_parameters.LOOP, *ik_parameters.COLLISIONS)
        values.declare(*ik_parameters.TUNING, *ik_parameters.BACKENDS)
        robots = self._robots = list(values["robots"] or [""])
        for robot in filter(None, robots):
            validate_topic_name(topic(robot, "ik_status"))
            values.declare(*ik_parameters.of_robot(robot))
        if len({self.resolve_topic_name(topic(r, "ik_status")) for r in robots}) < len(robots):
            raise InvalidArgument(f"two of 'robots' are the same namespace: {choices(robots)}")
        with warnings.catch_warnings(record=True, action="always", category=ModelWarning) as caught:
            self._frames, axes = describe(self, values)
            scene = make_scene(axes.model, values)

        self._simulated = self.get_parameter("use_sim_time").value
        steady, self._period = Clock(clock_type=ClockType.STEADY_TIME), 1 / values["rate"]
        self.controller = controller = Controller(
            axes,
            len(robots),
            ik_parameters.settings(values, values.given, self._frames),
            self._simulated_time if self._simulated else time.monotonic,
            period=self._period,
            step_duration=values["step_duration"],
            follows_tail=values["output"] == "trajectory",
            device=values["device"],
            backends=ik_parameters.backend_options(values),
            scene=scene,
        )

        self._poses = self._offer_poses(scene) if values["pose_services"] else None

        given = [values.get(f"base_poses.{robot}") for robot in robots]
        given = [values["base_pose"] if pose is None else pose for pose in given]
        world, model = values["world_frame"].lstrip("/"), axes.model
        self._locator = Locator(
            self, model, robots, given, world, controller.measured_qpos, values["use_tf"]
        )
        bases = self._locator.base_poses
        self._commands = Commands(self, controller, robots, self._locator, values["output"])
        self._statuses = Statuses(
            self,
            controller,
            robots,
            self._frames + ["com"] * axes.com,
            values["status_rate"],
            steady,
        )
        reject = self._statuses.reject
        inputs = Inputs(
            self, controller, robots, self._frames, self._locator, self._accepted, reject
        )
        ObstacleTopic(self, scene, self._locator, len(robots), controller.wake, reject)
        self._diagnostics = Diagnostics(self, self._period, self._codes, steady)
        self._markers = MarkerView(self, model, robots, bases, world, self._snapshot, scene)
        self._markers.show_collision_shapes = values["show_collision_shapes"]
        if values["interactive_markers"]:
            self._handles = attach_handles(
                self, robots, self._frames, bases, world, self._snapshot, inputs.on_pose
            )

        self.create_service(SetBool, "~/pause", self._on_pause)
        values.watch(self._prepare_change)
        self._ticked_at = self._hurried_at = -np.inf
        self._leaving = False
        clock = self.get_clock() if self._simulated else steady
        self._due = time.monotonic() + self._period
        self._scheduled = len(robots) > 1 and not self._simulated
        on_timer = partial(self._tick_if_due, 0.5 * self._period) if self._scheduled else self._tick
        self._timer = self.create_timer(self._period, on_timer, clock=clock)

        notes = list(dict.fromkeys(str(warning.message) for warning in caught or ()))
        if unknown := values.unknown():
            notes.append(f"Unknown parameters are ignored: {choices(unknown)}")
        for note in notes:
            self.get_logger().warning(note)
        self.get_logger().info(
            f"Ready: {len(robots)} x {source_name(values)}; frames {choices(self._frames)}; "
            f"joints {choices(axes.joints)}; {values['solver']} on {controller.device}."
        )

    def _offer_poses(self, scene: Any) -> PoseServices:
        controller, axes = self.controller, self.controller.axes
        costs = controller.settings.costs
        solver = PoseSolver(
            axes.model,
            axes.frames,
            position_axes=[_counted_axes(each.position) for each in costs],
            orientation_axes=[_counted_axes(each.orientation) for each in costs],
            joints=axes.group,
            collisions=scene,
            device=self._values["device"],
        )
        return PoseServices(
            self,
            solver,
            axes.model,
            len(axes.frames),
            axes.joints,
            self._robots,
            lambda robot: controller.fleet.q[robot].copy(),
            lambda robot, frame_id: np.array(self._locator.locate(robot, frame_id)),
        )

    def destroy_node(self) -> None:
        if self._poses:
            self._poses.close()
        super().destroy_node()

    def wind_down(self) -> bool:
        """Brakes every robot. Call it between spins until it returns true: all are at rest."""
        if not self._leaving:
            self._leaving = True
            self.controller.pause(True)
            self._tick()
        silence = time.monotonic() - self._ticked_at
        stopped = self._simulated and silence > max(_CLOCK_STOPPED, 3 * self._period)
        if self.controller.is_moving() and not stopped:
            return False
        self._commands.flush(0.5)
        return True

    def _simulated_time(self) -> float:
        return float(self.get_clock().now().nanoseconds * 1e-9)

    def _tick(self) -> None:
        controller = self.controller
        controller.tick()
        self._commands.send()
        controller.assess()
        self._statuses.send_changes()
        self._diagnostics.record(controller.elapsed, controller.solve_time)
        self._ticked_at = time.monotonic()

    def _tick_if_due(self, early: float = 0.0) -> None:
        """A fleet's timer queues behind its inputs, so those look at the schedule too."""
        now = time.monotonic()
        if now + early >= self._due:
            self._due = max(self._due + self._period, now + 0.5 * self._period)
            self._tick()

    def _accepted(self, robot: int) -> None:
        """A lone robot's target is served at once, if no other has just been."""
        self._statuses.accept(robot)
        now = self.controller.time
        if self._scheduled:
            self._tick_if_due()
        elif len(self._robots) == 1 and now >= self._hurried_at + _EARLY_TICK_GAP * self._period:
            self._hurried_at = now
            self._tick()
            self._timer.reset()

    def _on_pause(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        response.success = request.data or not self._leaving
        if response.success:
            self.controller.pause(request.data)
            self._tick()
        outcome = "Braking to rest." if request.data else "Resuming from the measured state."
        response.message = outcome if response.success else "The node is shutting down."
        return response

    def _prepare_change(self, values: Values, given: set[str]) -> Callable[[], None]:
        settings = ik_parameters.settings(values, given, self._frames)
        self.controller.check(settings)

        def apply() -> None:
            self.controller.configure(settings)
            self._markers.show_collision_shapes = values["show_collision_shapes"]

        return apply

    def _codes(self) -> list[Any]:
        return [self._statuses.current(robot)[0] for robot in range(len(self._robots))]

    def _snapshot(self) -> Snapshot:
        fleet, frames = self.controller.fleet, len(self._frames)
        targets = np.where((fleet.mode == HOLD)[..., None], np.nan, fleet.target)
        return Snapshot(
            fleet.q, fleet.tips[:, :frames], targets[:, :frames], np.array(self._codes())
        )


def _counted_axes(costs: Sequence[float]) -> str:
    return "".join(axis for axis, cost in zip("xyz", costs) if cost)


def main(args: Sequence[str] | None = None) -> int:
    return run(IKNode, args)
