"""Mistakes in parameters are refused by name, alike by `ik_node` and by the command line."""

import math
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import yaml
from rcl_interfaces.msg import ParameterType
from rclpy.node import Node

import mink_warp_ros as mw
from evaluation.rigs.ik_client import QUICK
from mink_warp_ros import spelling
from mink_warp_ros.cli import main, problem
from mink_warp_ros.nodes import ik_node, ik_parameters, sim_node
from mink_warp_ros.nodes.config import parameter_file, robot
from mink_warp_ros.nodes.config.scene import add_obstacles
from mink_warp_ros.ros_parameters.typos import refuse_typos

ARM = mw.load_model()
STORED = Path(__file__).with_name("stored_ik.yaml")
KNOWN = [*(spec.name for spec in ik_node.PARAMETERS), *ik_parameters.names(), "use_sim_time"]
RAIL = """<mujoco><worldbody><body name="carriage"><geom size="0.1"/>
  <joint name="rail" type="slide" axis="1 0 0" range="0 30"/>
  <body name="tool" pos="0 0 0.5"><joint name="spin"/><geom size="0.1"/></body>
</body></worldbody></mujoco>"""


def wall(**fields):
    fields = {"size": [0.4, 0.02, 0.4], "pose": [0.5, 0.0, 0.2]} | fields
    return {"obstacles": ["wall"], "obstacle": {"wall": fields}}


def write(folder, parameters, node="/**"):
    (file := folder / "ik.yaml").write_text(yaml.safe_dump({node: {"ros__parameters": parameters}}))
    return str(file)


def start(ros, file, *ros_args):
    """The node in this process, with the file read by ROS."""
    words = ["--ros-args", "--params-file", str(file), *ros_args]
    return ros.add(ik_node.IKNode([str(file)], context=ros.context, cli_args=words))


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"max_velocty": 0.2}, ["'max_velocity'"]),
        ({"avoid_collision": True}, ["'avoid_collisions'"]),
        ({"modle": "arm.urdf", "frames": ["tool0"]}, ["'model'"]),
        ({"frame": {"tool": {"ofset": [0.0, 0.0, 0.1]}}}, ["'frame.tool.offset'"]),
        ({"frames": {"tool": {"offset": [0.0, 0.0, 0.1]}}}, ["'frame.tool.offset'"]),
        ({"frame": {"tool": {"length": 0.1}}}, ["frame.tool.length", "offset"]),
        ({"frame": {"offset": [0.0, 0.0, 0.1]}}, ["frame.<name>.<field>"]),
        ({"frame": {"tool0": {"offset": [0.0, 0.0, 0.1]}}}, ["'tool0'", "frames: tool"]),
        ({"frames": ["tool"], "frame": {"link7": {"position_cost": 2.0}}}, ["'link7'"]),
        (wall(pos=[0.5, 0.0, 0.0]), ["'obstacle.wall.pose'"]),
        (wall(radius=0.1), ["obstacle.wall.radius", "size"]),
        ({"obstacle": wall()["obstacle"]}, ["'wall'", "does not list"]),
        (wall() | {"obstacles": ["wal"]}, ["'wall'", "does not list"]),
        ({"obstacles": wall()["obstacle"]}, ["'obstacle.wall.pose'"]),
        ({"robots": ["left"], "base_poses": {"letf": [0.0] * 3}}, ["letf", "'robots': left"]),
        ({"robots": ["left"], "base_pose": {"left": [0.0] * 3}}, ["'base_poses.left'"]),
        (wall(pose=[0.5, 0.0, 0.2, 0.0, 0.0, 90.0]), ["obstacle.wall.pose", "1.5708"]),
        (wall(pose=[500.0, 0.0, 200.0]), ["obstacle.wall.pose", "500 mm is 0.5"]),
        (wall(size=[400.0, 20.0, 400.0]), ["size of 'wall'", "metres"]),
        (wall(shape="sphere", size=[50.0]), ["size of 'wall'", "metres"]),
        (wall(size=[40.0, 2.0, 40.0], link="tool"), ["obstacle.wall.size", "metres"]),
        ({"frame": {"tool": {"offset": [0.0, 0.0, 150.0]}}}, ["frame.tool.offset", "0.15"]),
        ({"base_pose": [0.0, 0.0, 0.0, 0.0, 0.0, -45.0]}, ["base_pose", "radians"]),
        ({"base_pose": [0.0, 0.0, 800.0]}, ["base_pose", "0.8"]),
        ({"collision_margin": 20}, ["collision_margin", "metres"]),
        ({"position_tolerance": 1}, ["position_tolerance", "metres"]),
        ({"orientation_tolerance": 5}, ["orientation_tolerance", "radians"]),
        ({"max_tracking_error": 10}, ["max_tracking_error", "rad"]),
        ({"max_target_speed": 3000}, ["max_target_speed", "m/s"]),
        ({"max_base_linear_velocity": 250}, ["max_base_linear_velocity", "m/s"]),
        ({"max_velocity": 90}, ["max_velocity", "1.5708"]),
        ({"posture": [0.0, -45.0, 0.0, -135.0, 0.0, 90.0, 45.0]}, ["posture", "joint2", "radians"]),
    ],
    ids=lambda value: "-".join(value)[:40] if isinstance(value, list) else "",
)
def test_the_node_and_plan_refuse_alike(ros_module, tmp_path, capsys, parameters, words):
    file = write(tmp_path, parameters)
    with pytest.raises(mw.InvalidArgument) as caught:
        start(ros_module, file)
    assert all(word in str(caught.value) for word in words)

    (poses := tmp_path / "poses.csv").write_text("x,y,z\n0.4,0.2,0.4\n")
    assert main(["plan", "builtin", str(poses), "--obstacles", file]) == 2
    assert str(caught.value) in capsys.readouterr().err


def test_every_slip_of_one_letter_is_given_the_right_name(monkeypatch):
    monkeypatch.setattr(spelling, "_words", cache(spelling._words))
    for name in (name for name in KNOWN if len(name) > 7 and "*" not in name):
        for at in range(len(name) - 1):
            head, letter, after, tail = name[:at], name[at], name[at + 1], name[at + 2 :]
            for middle in (after, after + letter, letter * 2 + after, "q" + after):
                if (typo := head + middle + tail) not in KNOWN:
                    with pytest.raises(mw.InvalidArgument, match=f"did you mean '{name}'"):
                        refuse_typos([typo], KNOWN)


@pytest.mark.parametrize(
    ("typo", "right"),
    [
        ("speedScale", "speed_scale"),
        ("Speed-Scale", "speed_scale"),
        ("velocity_max", "max_velocity"),
        ("avoid_colision", "avoid_collisions"),
        ("points_timeout", "points.timeout"),
        ("use_simtime", "use_sim_time"),
        ("frame", "frames"),
        ("sdrf", "srdf"),
    ],
)
def test_other_slips(typo, right):
    with pytest.raises(mw.InvalidArgument, match=f"did you mean '{right}'"):
        refuse_typos([typo], KNOWN)


def test_the_parameters_of_other_nodes_are_no_typos():
    others = """update_rate publish_rate publish_frequency state_publish_rate frame_id frame_prefix
    base_frame map_frame robot_ip robot_name robot_description_semantic joint_names use_tf_static
    robot_description_planning.joint_limits.j1.max_velocity joint_limits.j1.max_velocity gains.j1.p
    min_velocity max_deceleration max_velocity_scaling_factor planning_time planning_frame mode urdf
    date state_rate obstacle_range obstacle_layer.enabled max_angular_velocity output_topic sdf
    qos_overrides./tf.publisher.depth start_type_description_service command_interfaces use_ft"""
    given = [*others.split(), *(spec.name for spec in sim_node.PARAMETERS), "frames", "frame"]
    refuse_typos(given, KNOWN)
    refuse_typos(KNOWN, [spec.name for spec in sim_node.PARAMETERS])


def test_large_numbers_that_are_meant_are_taken(tmp_path):
    model = mw.load_model(RAIL)
    cell = {
        "floor": {"shape": " Box", "size": [1000.0, 1000.0, 0.1], "pose": [0.0, 0.0, -1.0]},
        "shed": {"size": [12.0, 12.0, 10.0], "pose": [60.0, 0.0, 5.0, 0.0, 0.0, math.tau]},
    }
    parameters = {"obstacles": list(cell), "obstacle": cell, "base_pose": [5e5, 4e6, 320.0]}
    parameters |= {"posture": [28.0, 40.0], "max_velocity": 12.0, "frames": ["tool"]}
    values = problem.read_parameters(write(tmp_path, parameters))
    scene = mw.CollisionScene(model)
    add_obstacles(scene, values)
    robot.check_units(mw.PoseSolver(model, "tool").group, values)
    assert scene.obstacles["floor"].shape == "box" and scene.obstacles["shed"].pose[4] == 60


def test_a_file_has_the_values_that_ros_reads(ros, tmp_path):
    (file := tmp_path / "shared.yaml").write_bytes(
        b"\xef\xbb\xbf/**:\r\n  ros__parameters:\r\n    speed_scale: 0.5\r\n    gain:\t1e-1\r\n"
        b"    moves: off\r\n    posture: [-.5, 1E3]\r\n    rate: 50\r\n    rate: 60\r\n"
        b"    world_frame: '010'\r\n    obstacle: {on: {shape: plane}}\r\n"
        b"arm_controller:\r\n  ros__parameters:\r\n    frames: [a]\r\n    max_velocty: 1\r\n"
        b"/**/ik:\r\n  ros__parameters:\r\n    speed_scale: 0.2\r\n"
    )
    words = ["--ros-args", "--params-file", str(file)]
    options = {"automatically_declare_parameters_from_overrides": True}
    node = ros.add(Node("ik", context=ros.context, cli_args=words, **options))
    of_ros = {
        name: list(each.value) if each.type_.value > ParameterType.PARAMETER_STRING else each.value
        for name, each in node.get_parameters_by_prefix("").items()
        if name not in ("use_sim_time", "start_type_description_service")
    }
    assert parameter_file.read(file) == of_ros and len(of_ros) == 7


@pytest.mark.parametrize(
    ("heading", "namespace"), [("ik_node", "/"), ("ik", "/left"), ("/right/ik", "/left")]
)
def test_a_section_that_the_node_would_not_get_is_refused(ros, tmp_path, heading, namespace):
    with pytest.raises(mw.InvalidArgument, match=f"'/{heading.lstrip('/')}', but this node is"):
        start(ros, write(tmp_path, wall(), heading), "-r", f"__ns:={namespace}")


def test_sections_for_other_nodes_are_not_refused(tmp_path):
    sections = {"/**": {"frames": ["tool"]}, "/left/ik": wall(), "camera": {"frames": 30}}
    text = yaml.safe_dump({name: {"ros__parameters": each} for name, each in sections.items()})
    (file := tmp_path / "shared.yaml").write_text(text)
    for node in ("/left/ik", "/right/ik"):
        parameter_file.check(file, node)
    assert parameter_file.read(file)["frames"] == ["tool"]


def test_two_obstacles_of_one_name_are_refused(ros, tmp_path):
    file = write(tmp_path, wall())
    with open(file, "a") as text:
        text.write("    obstacle.wall: {size: [0.1, 0.1, 0.1]}\n")
    with pytest.raises(mw.InvalidArgument, match="'wall' is given twice"):
        start(ros, file)


def test_a_file_stored_with_a_release_opens_whole(ros, monkeypatch):
    """It has `avoid_collisions: false`, which was the default, beside its obstacle."""
    contexts = []
    monkeypatch.setattr(ik_node, "FEATURES", [*ik_node.FEATURES, contexts.append])
    start(ros, STORED, *(word for name in QUICK for word in ("-p", f"{name}:={QUICK[name]}")))
    (context,) = contexts
    assert not context.parameters.unknown()
    np.testing.assert_allclose(context.scene.obstacles["table"].pose, [1, 0, 0, 0, 0.8, 0, 0.1])
    assert problem.read_parameters(STORED)["obstacles"] == ("table",)
