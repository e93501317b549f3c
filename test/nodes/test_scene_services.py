"""`~/edit_scene` and `~/get_scene`, over real rclpy."""

import numpy as np
import pytest
from geometry_msgs.msg import Point, Vector3
from visualization_msgs.msg import Marker

from evaluation.oracles.judge import frame_pose
from evaluation.rigs.ik_client import QUICK, UNCHECKED, SequenceClient, edit_scene, get_scene
from evaluation.rigs.ros_graph import ARM, pose_message
from mink_warp_ros import SE3
from mink_warp_ros.msg import IKStatus, Segment
from mink_warp_ros.nodes.messages.geometry import pose_fields
from mink_warp_ros.srv import AllowContact, Attach

HOME = ARM.key("home").qpos
POST = {"shape": "capsule", "size": [0.03, 0.4], "pose": [-0.6, 0.0, 0.2]}
CORNERS = [[0.0, 0.0, 0.0], [0.5, 0.0, 0.0], [0.0, 0.25, 0.0]]


def marker(number, kind=Marker.CUBE, position=(0.5, 0.5, 0.2), scale=(0.1, 0.2, 0.3), **fields):
    pose, scale = pose_message([1, 0, 0, 0, *position]).pose, Vector3(**dict(zip("xyz", scale)))
    return Marker(ns="cell", id=number, type=kind, pose=pose, scale=scale, **fields)


def listed(ros, **request):
    return {each.name: each for each in get_scene(ros, **request).obstacles}


@pytest.fixture(scope="module")
def fleet(ros_module):
    robots = {"robots": ["a", "b"]}
    cell = {"obstacles": ["post"], "obstacle": {"post": POST}, "base_poses": {"b": [0.0, 2.0, 0.0]}}
    cell["avoid_each_other"] = False  # Otherwise a part would be one for both.
    ros_module.start(
        "ik_node", **QUICK | {"moves": True, "planning_timeout": 30.0}, **robots, **cell
    )
    ros_module.start("sim_node", **robots)
    arms = [SequenceClient(ros_module, ARM, robot=name) for name in "ab"]
    for arm in arms:
        arm.until(IKStatus.WAITING, words="for a target")
    return arms


@pytest.fixture
def ros(ros_module, fleet):
    yield ros_module
    assert edit_scene(ros_module, Marker(action=Marker.DELETEALL)).success


def test_an_edit_counts_once_it_is_answered_and_the_scene_comes_back(ros):
    points = [Point(x=x, y=y, z=z) for x, y, z in CORNERS]
    sheet = marker(2, Marker.TRIANGLE_LIST, scale=(2.0, 2.0, 2.0), points=points)
    assert edit_scene(ros, marker(0), marker(1, Marker.CYLINDER), sheet).success
    rule = AllowContact.Request(a="cell/0", b="link7")  # It fails for an unknown name.
    assert ros.call(AllowContact, "a/allow_contact", rule).success

    found = listed(ros, robot="b")
    assert {name: (each.shape, list(each.size)) for name, each in found.items()} == {
        "post": ("capsule", POST["size"]),
        "cell/0": ("box", [0.1, 0.2, 0.3]),
        "cell/1": ("cylinder", [0.1, 0.3]),
        "cell/2": ("mesh", []),
    }
    assert {each.pose.header.frame_id for each in found.values()} == {"world"}
    np.testing.assert_allclose(pose_fields(found["cell/0"].pose.pose)[4:], [0.5, 0.5, 0.2])
    np.testing.assert_allclose(pose_fields(found["post"].pose.pose)[4:], [-0.6, 2.0, 0.2])
    assert not found["cell/2"].points
    mesh = listed(ros, with_points=True)["cell/2"]
    corners = np.reshape(mesh.points, (-1, 3))[list(mesh.triangles)]
    assert sorted(corners.tolist()) == sorted((2 * np.array(CORNERS)).tolist())


def test_each_robot_has_its_own_attachments_and_rules(ros):
    place = frame_pose(ARM, "tool", HOME)[4:] - [0, 0, 0.05]
    assert edit_scene(ros, marker(0, position=place, scale=(0.04,) * 3)).success
    grasp = Attach.Request(name="cell/0", link="link7", touching=["link6"])
    assert ros.call(Attach, "a/attach", grasp).success
    for rule in ({"a": "cell/0", "b": "post"}, {"a": "post", "b": "link3", "margin": 0.005}):
        assert ros.call(AllowContact, "a/allow_contact", AllowContact.Request(**rule)).success

    scene, other = get_scene(ros, robot="a"), get_scene(ros, robot="/b")
    part = scene.obstacles[-1]
    assert (part.link, part.touching, part.pose.header.frame_id) == ("link7", ["link6"], "a/link7")
    in_world = SE3(frame_pose(ARM, "link7", HOME)).apply(np.array(pose_fields(part.pose.pose)[4:]))
    np.testing.assert_allclose(in_world, place, atol=1e-6)
    rules = [(rule.a, rule.b, rule.allow, rule.margin) for rule in scene.rules]
    assert rules == [("cell/0", "post", True, 0.0), ("link3", "post", False, 0.005)]
    assert scene.margin == 0.02 and not other.rules and not other.obstacles[-1].link
    assert "the robots are a, b" in get_scene(ros, robot="c").message
    assert ros.call(Attach, "a/attach", Attach.Request(name="cell/0")).success


def test_a_sequence_moves_a_part_only_for_its_own_robot(ros, fleet):
    place = frame_pose(ARM, "tool", HOME)[4:] + [0, 2, -0.04]
    assert edit_scene(ros, marker(0, position=place, scale=(0.04,) * 3)).success
    segments = [
        Segment(type="line", along_tool=Vector3(z=0.02)),
        Segment(type="attach", part="cell/0", link="b/link7", touching=["b/link7"]),
        Segment(type="line", shift=Vector3(x=0.05)),
        Segment(type="detach", part="cell/0"),
    ]
    result = fleet[1].move(segments=segments)
    assert result.code == result.SUCCEEDED, result.message
    for robot, shift in ("a", 0.0), ("b", 0.05):
        pose = pose_fields(listed(ros, robot=robot)["cell/0"].pose.pose)
        np.testing.assert_allclose(pose[4:], place + [shift, 0, 0], atol=2e-3)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (marker(7, Marker.ARROW), "type"),
        (marker(7, scale=(0.1, 0.0, 0.1)), "scale"),
        (marker(7, Marker.MESH_RESOURCE, mesh_resource="file:///no/such.stl"), "such.stl"),
    ],
)
def test_a_refusal_names_the_marker_changes_nothing_and_stops_no_robot(ros, fleet, bad, cause):
    assert edit_scene(ros, marker(0)).success
    before = get_scene(ros)
    response = edit_scene(ros, marker(0, action=Marker.DELETE), marker(1), bad)
    assert not response.success and "'cell/7'" in response.message and cause in response.message
    assert get_scene(ros) == before
    fleet[0].until(IKStatus.WAITING, words="for a target")
    assert all(status.code != IKStatus.REJECTED for status in fleet[0].statuses)


def test_a_node_that_checks_nothing_says_so(ros_module):
    ros_module.start("ik_node", "-r", "__ns:=/other", **UNCHECKED)
    node = "/other/ik"
    for response in edit_scene(ros_module, marker(0), node=node), get_scene(ros_module, node):
        assert not response.success and "'avoid_collisions' is off" in response.message
