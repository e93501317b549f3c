"""Each file of config/makers runs the nodes, on a small arm that has the maker's names.

`sim_node` stands in for the driver. It is given the driver's names from `DRIVERS`, so a wrong name
in a file leaves the two nodes unconnected.
"""

import re
import time
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import String

import mink_warp_ros as mw
from evaluation.rigs.ik_client import UNCHECKED, MoveClient, malformed
from mink_warp_ros.action import Move
from mink_warp_ros.control.drivers.wiring import completed
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.config import controllers, parameter_file, robot
from mink_warp_ros.ros_parameters.specs import ParameterValues

FOLDER = Path(__file__).parents[2] / "config" / "makers"
STOCK = "joint_trajectory_controller"
PATIENCE = 30.0  # Seconds for a move, once the node runs.


class Driver(NamedTuple):
    """What a maker's driver offers, as read from its source.

    Attributes:
        controller: Empty if it takes `JointState` commands.
        action: The only way to command it, if it takes no stream.
        gripper: The joint and the action of its gripper.
        state_rate: Of `joint_states` in Hz, if that is below `sim_node`'s.
        clock_rate: Of a simulator's `/clock`, in Hz.
    """

    joints: list[str]
    frame: str
    controller: str = STOCK
    action: str = ""
    gripper: tuple[str, ...] = ()
    state_rate: float = 100.0
    clock_rate: float = 0.0
    publishes_urdf: bool = True


def numbered(prefix, count):
    return [f"{prefix}{index + 1}" for index in range(count)]


UR = [
    f"{name}_joint"
    for name in ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")
]
PASSTHROUGH = "passthrough_trajectory_controller"
DRIVERS = {
    "universal_robots": Driver(UR, "tool0", "scaled_joint_trajectory_controller"),
    "universal_robots_passthrough": Driver(
        UR, "tool0", PASSTHROUGH, f"{PASSTHROUGH}/follow_joint_trajectory"
    ),
    "yaskawa": Driver(
        numbered("joint_", 6), "tool0", "motoros2", "follow_joint_trajectory", publishes_urdf=False
    ),
    "fanuc": Driver(numbered("J", 6), "flange"),
    "xarm": Driver(
        numbered("joint", 6),
        "link_tcp",
        "xarm6_traj_controller",
        gripper=("drive_joint", "xarm_gripper/gripper_action"),
        state_rate=5.0,
    ),
    "franka": Driver(
        numbered("fr3_joint", 7),
        "fr3_hand_tcp",
        "fr3_arm_controller",
        gripper=("fr3_finger_joint1", "franka_gripper/gripper_action"),
        state_rate=30.0,
    ),
    "kinova": Driver(
        numbered("joint_", 7),
        "end_effector_link",
        gripper=("robotiq_85_left_knuckle_joint", "robotiq_gripper_controller/gripper_cmd"),
    ),
    "abb": Driver(numbered("joint_", 6), "tool0"),
    "kuka": Driver(numbered("joint_", 7), "tool0"),
    "gazebo": Driver(UR, "tool0", "arm_controller", clock_rate=200.0),
    "isaac_sim": Driver(
        numbered("panda_joint", 7), "panda_hand", "", clock_rate=60.0, publishes_urdf=False
    ),
}


def urdf(driver):
    """Returns an arm with a finger. Arms with equally many joints differ only in their names."""

    def joint(name, kind, parent, child, axis, limits):
        return (
            f'<link name="{child}"/><joint name="{name}" type="{kind}"><parent link="{parent}"/>'
            f'<child link="{child}"/><origin xyz="0.02 0 0.15"/><axis xyz="{axis}"/>'
            f'<limit {limits} velocity="3" effort="10"/></joint>'
        )

    links = ["base_link", *numbered("link", len(driver.joints) - 1), driver.frame]
    parts = [
        joint(name, "revolute", *links[i : i + 2], f"0 {i % 2} {1 - i % 2}", 'lower="-3" upper="3"')
        for i, name in enumerate(driver.joints)
    ]
    finger = driver.gripper[0] if driver.gripper else "finger_joint"
    parts.append(joint(finger, "prismatic", links[-1], "finger", "0 1 0", 'lower="0" upper="0.04"'))
    return f'<robot name="arm"><link name="base_link"/>{"".join(parts)}</robot>'


def command(path):
    """Returns the command in a file's first comment that starts the node."""
    return re.search(r"ros2 \w+ mink_warp_ros .*", path.read_text().replace("\\\n#", ""))[0]


def start_driver(ros, path, driver):
    """Starts `sim_node` with the file, but with the driver's own controllers."""
    names, described, hidden = [], {}, []
    if driver.controller:
        names.append(driver.controller)
        described[driver.controller] = {"joints": driver.joints, "action": driver.action}
    else:  # `sim_node` has a topic of another type under Isaac Sim's name.
        hidden = ["-r", "joint_command:=unused", "-r", "joint_commands:=joint_command"]
    if driver.action:  # Its `controller_state` moves along.
        hidden = ["-r", f"{driver.controller}/joint_trajectory:=unused/joint_trajectory"]
    if driver.gripper:
        joint, action = driver.gripper
        names.append(action.partition("/")[0])
        described[names[-1]] = {"type": "gripper", "joints": [joint], "action": action}
    wiring = {"controllers": names, "controller": described} if names else {}
    given = {"robot_description": urdf(driver), "rate": driver.state_rate, **wiring}
    return ros.start("sim_node", "--params-file", path, *hidden, **given)


def list_controllers(ros, driver):
    """Answers as the driver's controller manager does."""
    from controller_manager_msgs.msg import ControllerState
    from controller_manager_msgs.srv import ListControllers

    active = [(driver.controller, f"{STOCK}/JointTrajectoryController", driver.joints)]
    if driver.gripper:
        kind = "parallel_gripper_action_controller/GripperActionController"
        active.append((driver.gripper[1].partition("/")[0], kind, driver.gripper[:1]))
    answer = ListControllers.Response()
    for name, kind, joints in active:
        state = ControllerState(name=name, type=kind, state="active")
        state.required_state_interfaces = [f"{joint}/position" for joint in joints]
        answer.controller.append(state)
    service = "controller_manager/list_controllers"
    ros.node.create_service(ListControllers, service, lambda _request, _response: answer)


def run_clock(ros, rate):
    publisher, start = ros.node.create_publisher(Clock, "/clock", 1), time.monotonic()

    def step():
        message, now = Clock(), 1.0 + time.monotonic() - start
        message.clock.sec, message.clock.nanosec = divmod(round(now * 1e9), 10**9)
        publisher.publish(message)

    ros.node.create_timer(1 / rate, step)


def test_every_file_is_tested():
    assert {path.stem for path in FOLDER.iterdir()} == set(DRIVERS)


@pytest.mark.parametrize("maker", DRIVERS)
def test_a_file_is_valid_for_its_arm(maker):
    path, driver = FOLDER / f"{maker}.yaml", DRIVERS[maker]
    parameter_file.check(path, "/ik")
    values = ParameterValues(parameter_file.read(path))
    values.declare(*ik_parameters.SHARED)
    controllers.declare_controllers(values)
    assert set(values.given) <= {*values, "use_sim_time"}
    assert values["speed_scale"] <= 0.25
    assert values.given.get("use_sim_time", False) == bool(driver.clock_rate)
    assert bool(values["robot_description_topic"]) == driver.publishes_urdf
    assert ("model:=" in command(path)) != driver.publishes_urdf
    assert command(path).endswith(f"/config/makers/{path.name}")

    model = mw.load_model(urdf(driver))
    assert robot.read_frames(model, values) == [driver.frame]
    arm, *grippers = completed(controllers.wiring(values), driver.joints, Joints(model))
    if arm.name:
        action = driver.action or f"{driver.controller}/follow_joint_trajectory"
        assert controllers.action(values, "", arm) == action
        named = [(*each.joints, controllers.action(values, "", each)) for each in grippers]
        assert named == [driver.gripper] * bool(driver.gripper)


@pytest.mark.parametrize("maker", DRIVERS)
def test_the_nodes_make_a_move_with_a_file(ros, tmp_path, maker):
    path, driver = FOLDER / f"{maker}.yaml", DRIVERS[maker]
    if (driver.action or driver.gripper) and not find_spec("control_msgs"):
        pytest.skip("needs control_msgs")
    given = UNCHECKED | {"moves": True}
    if "ros2_control.launch.py" in command(path):
        given["controller_manager"] = "controller_manager"  # As that launch file sets it.
        if find_spec("controller_manager_msgs"):
            list_controllers(ros, driver)
        elif "controllers" not in parameter_file.read(path):
            pytest.skip("needs controller_manager_msgs")
    if driver.publishes_urdf:
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        publisher = ros.node.create_publisher(String, "robot_description", latched)
        publisher.publish(String(data=urdf(driver)))
    else:
        given["model"] = tmp_path / "arm.urdf"
        given["model"].write_text(urdf(driver))
    if driver.clock_rate:
        run_clock(ros, driver.clock_rate)
    remaps = [word for rule in re.findall(r" -r (\S+)", command(path)) for word in ("-r", rule)]
    ik = ros.start("ik_node", "--params-file", path, *remaps, **given)
    sim = start_driver(ros, path, driver)

    arm = MoveClient(ros, mw.load_model(urdf(driver)), driver.frame).watch_states()
    names = [*driver.joints, *driver.gripper[:1]]
    target = [0.05] * len(driver.joints) + [0.02] * bool(driver.gripper)
    result = arm.move(joints=JointState(name=names, position=target))
    assert result.code == Move.Result.SUCCEEDED, f"{result.message}\n{ik.output}"
    ros.wait(lambda: np.allclose(arm.qpos()[: len(names)], target, atol=1e-3), PATIENCE)
    assert "Unknown parameters" not in ik.output
    assert not malformed(sim)
