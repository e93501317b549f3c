"""`sim_node`: stands in for robots under joint_trajectory_controller. It has no dynamics."""

import warnings
from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import Any

import mujoco
import numpy as np
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.time import Time
from sensor_msgs.msg import JointState

from mink_warp_ros.control.drivers.wiring import Wiring
from mink_warp_ros.exceptions import ModelWarning
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.config import controllers
from mink_warp_ros.nodes.config.groups import declare_groups, read_groups
from mink_warp_ros.nodes.config.moveit.configuration import is_moveits
from mink_warp_ros.nodes.config.moveit.controllers import assumed
from mink_warp_ros.nodes.config.robot import namespaces
from mink_warp_ros.nodes.config.scene import declare_obstacles
from mink_warp_ros.nodes.core.process import run
from mink_warp_ros.nodes.messages.geometry import topic
from mink_warp_ros.nodes.move_group.startup import read_config
from mink_warp_ros.nodes.parameters import Parameters, Values, overrides
from mink_warp_ros.nodes.sim.controller import SimulatedArm
from mink_warp_ros.nodes.sim.driver import SimulatedDriver
from mink_warp_ros.nodes.sim.manager import offer_list
from mink_warp_ros.nodes.sim.start import START, load_model, start_state
from mink_warp_ros.ros_parameters.specs import FLAG, NAMES, NUMBERS, POSITIVE, TEXT, Spec, number
from mink_warp_ros.ros_parameters.typos import refuse_typos

# These mean what they do to `ik_node`. All but the first four only decide where the robot starts.
_AS_FOR_IK = (
    *("controllers", "groups", "package_dirs", "xacro_args", "frames", "joint_limits"),
    *("srdf", "collision_margin", "obstacles"),
)
PARAMETERS = (
    Spec("model", "", TEXT, "A URDF, xacro or MJCF file. Empty: the built-in arm."),
    Spec("robot_description", "", TEXT, "The model as text, used if `model` is empty."),
    *(spec._replace(live=False) for spec in ik_parameters.SHARED if spec.name in _AS_FOR_IK),
    Spec("robots", None, NAMES, "One namespace per robot. Unset: this node's own."),
    Spec("joints", None, NAMES, "The controller's joints. Unset: any that a message names."),
    Spec("start", None, START, "A state of the SRDF, a keyframe, or a position for each joint."),
    Spec("start_joints", None, NAMES, "Joints that do not start at their default."),
    Spec("start_positions", None, NUMBERS, "Where those start, in rad or m."),
    Spec("lag", 0.0, number(0, 600), "Seconds by which the robot trails its commands."),
    Spec("update_rate", 500.0, number(1, 10_000), "The controller's cycles per second."),
    Spec("interpolate_from_desired_state", False, FLAG, "The controller's setting of that name."),
    Spec(
        "delivery_jitter", 0.0, number(0, 1), "The most seconds, at random, that a message waits."
    ),
    Spec("parallel_grippers", False, FLAG, "Offer ParallelGripperCommand, not GripperCommand."),
    Spec("report_mimics", False, FLAG, "List mimic joints in `joint_states` too."),
    Spec("rate", 100.0, POSITIVE, "How often `joint_states` goes out, in Hz."),
)


class SimNode(Node):
    """Runs each robot's controllers, follows `joint_commands`, and publishes `joint_states`."""

    def __init__(self, **options: Any) -> None:
        super().__init__("sim", **options)
        written: Values = overrides(self)
        model = None
        if is_moveits(written):
            with warnings.catch_warnings(action="ignore", category=ModelWarning):
                written, model = _for_moveit(self)
        given = Parameters(self, written)
        given.declare(*PARAMETERS)
        refuse_typos(given.given, [*given, *ik_parameters.names(), "use_sim_time"])
        declare_groups(given)
        declare_obstacles(given)
        controllers.declare_controllers(given)
        # `ik_node` logs the same warnings.
        with warnings.catch_warnings(action="ignore", category=ModelWarning):
            model = model or load_model(given)
            groups = read_groups(model, given) if given["groups"] else []
            commanded = dict.fromkeys(joint for each in groups for joint in each.own["joints"])
            state = start_state(given | {"joints": given["joints"] or tuple(commanded)}, model)
        self._names, listed = list(state), controllers.wiring(given)
        tree = Joints(model)
        mimics = tree.followers if given["report_mimics"] else []
        self._mimics = [(j, self._names.index(j.leader.name)) for j in mimics if j.leader]
        timing = 1 / given["update_rate"], given["lag"], given["interpolate_from_desired_state"]

        self._robots: list[tuple[list[SimulatedDriver], Publisher]] = []
        for robot in namespaces(given):
            parts = {each.name: each.own["joints"] for each in groups} or {robot: given["joints"]}
            wiring = [(robot, each) for each in listed]
            if all(each.is_gripper for each in listed):
                wiring += [(name, Wiring("", joints or ())) for name, joints in parts.items()]
            wiring.sort(key=lambda x: x[1].is_gripper)  # A gripper has the last word on its joint.
            drivers, now = [], self._now()
            for name, each in wiring:
                arm = SimulatedArm(np.array(list(state.values())), now, *timing)
                drivers.append(
                    SimulatedDriver(self, given, name, each, tree, self._names, arm, self._now)
                )
            on_commands = partial(_on_commands, drivers)
            for name in dict.fromkeys([robot, *parts]):
                self.create_subscription(JointState, topic(name, "joint_commands"), on_commands, 10)
            publisher = self.create_publisher(JointState, topic(robot, "joint_states"), 10)
            self._robots.append((drivers, publisher))
        self.create_timer(1 / given["rate"], self._publish)
        start = ", ".join(f"{name} at {position:.3g}" for name, position in state.items())
        self.get_logger().info(f"Simulating {start}.")

    def _now(self) -> float:
        return float(1e-9 * self.get_clock().now().nanoseconds)

    def _publish(self) -> None:
        now = self._now()
        for drivers, publisher in self._robots:
            first = drivers[0].arm
            for driver in drivers:
                driver.arm.advance(now)
            _share_joints(drivers)
            merged = first.state.copy()
            for driver in drivers[1:]:
                merged[:, driver.columns] = driver.arm.state[:, driver.columns]
            state = JointState(name=list(self._names))
            state.header.stamp = Time(nanoseconds=round(first.time * 1e9)).to_msg()
            state.position.frombytes(merged[0].tobytes())
            state.velocity.frombytes(merged[1].tobytes())
            for joint, leader in self._mimics:
                state.name.append(joint.name)
                state.position.append(joint.offset + joint.ratio * merged.item(0, leader))
                state.velocity.append(joint.ratio * merged.item(1, leader))
            publisher.publish(state)
            for driver in drivers:
                driver.report()

    def destroy_node(self) -> None:
        for drivers, _ in self._robots:
            for driver in drivers:
                driver.destroy()
        super().destroy_node()


def _for_moveit(node: Node) -> tuple[Values, mujoco.MjModel]:
    """Returns the parameters that simulate the node's MoveIt configuration, and its model."""
    config = read_config(node)
    found = assumed(config.semantics) if config.manager else []
    if config.manager:
        offer_list(node, config.manager, found)
        namespace, slash, _ = config.manager.rpartition("/")  # They lie beside their manager.
        found = [each._replace(name=namespace + slash + each.name) for each in found]
    is_parallel = any(each.type == "ParallelGripperCommand" for each in config.controllers)
    usual = {"parallel_grippers": is_parallel, "report_mimics": True}
    return usual | config.parameters(found), config.model


def _share_joints(drivers: Sequence[SimulatedDriver]) -> None:
    """A joint that the controllers of two groups run obeys the one that was commanded last."""
    arms = sorted((d for d in drivers if not d.wiring.is_gripper), key=lambda d: d.commanded_at)
    for earlier, later in combinations(arms, 2):
        if shared := [column for column in later.columns if column in earlier.columns]:
            earlier.arm.give_way(shared, later.arm.state[0, shared])


def _on_commands(drivers: Sequence[SimulatedDriver], message: JointState) -> None:
    for driver in drivers:
        driver.place(message.name, message.position)


def main(args: Sequence[str] | None = None) -> int:
    return run(SimNode, args)
