"""Markers and clouds reach the scene, at the right place, whenever and however they are sent."""

import numpy as np
import pytest
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from evaluation.rigs.control_rig import shifted
from evaluation.rigs.ik_client import QUICK, UNCHECKED, Client, pose_message
from evaluation.rigs.ros_graph import ARM
from mink_warp_ros.action import Move
from mink_warp_ros.control.scene import camera_feed
from mink_warp_ros.msg import IKStatus
from mink_warp_ros.nodes import context
from mink_warp_ros.nodes.core import obstacle_frames
from mink_warp_ros.nodes.ik_node import IKNode
from mink_warp_ros.nodes.messages.point_cloud import points_to_msg
from mink_warp_ros.srv import AllowContact, Attach

HOME = ARM.key("home").qpos  # The tool is at (0.307, 0, 0.590), and points down.
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
FAR_CLOUD = points_to_msg([[3.0, 0.0, 0.0]], Header(frame_id="world"))


def cube(centre, frame="world", stamp=None, number=0, **fields):
    marker = Marker(ns="cell", id=number, type=Marker.CUBE, **fields)
    marker.header.frame_id, marker.header.stamp = frame, stamp or marker.header.stamp
    marker.pose = pose_message([1, 0, 0, 0, *centre]).pose
    marker.scale.x = marker.scale.y = marker.scale.z = 0.04
    return marker


def send(arm, *markers):
    arm.publish("/ik/obstacles", MarkerArray(markers=markers))


@pytest.fixture
def start(ros, monkeypatch):
    """Starts a node in this process, so that its scene can be read. Gives a client and that."""
    contexts, build = [], context.Context.__init__
    monkeypatch.setattr(context.Context, "__init__", lambda *a: contexts.append(a[0]) or build(*a))

    def start(parameters=QUICK, simulate=True):
        if simulate:
            ros.start("sim_node")
        overrides = [Parameter(name, value=value) for name, value in parameters.items()]
        ros.add(IKNode(context=ros.context, parameter_overrides=overrides))
        arm = Client(ros, ARM)
        if simulate:
            arm.watch_states().reach(HOME)
        return arm, contexts[0].scene

    return start


def centre(ros, scene, name="cell/0"):
    ros.wait(lambda: name in scene.obstacles)
    return np.array(scene.obstacles[name].pose[4:])


def test_a_new_node_reads_a_latched_cell_and_cloud_once_it_can_place_them(ros, start):
    markers = MarkerArray(markers=[cube((0.3, 0.2, 0.59)), cube((0, 0, 0.3), "tool", number=1)])
    ros.node.create_publisher(MarkerArray, "/ik/obstacles", LATCHED).publish(markers)
    ros.node.create_publisher(PointCloud2, "/ik/points", LATCHED).publish(FAR_CLOUD)
    arm, scene = start(simulate=False)
    arm.until(IKStatus.REJECTED, words="before its joint states")
    ros.start("sim_node")
    np.testing.assert_allclose(centre(ros, scene, "cell/1"), [0.307, 0, 0.29], atol=1e-3)
    arm.send(shifted(arm.pose(HOME), 0, 0.2, 0))
    arm.until(IKStatus.BLOCKED, words="'cell/0'")
    assert "~/points" in scene.obstacles


def test_a_marker_on_a_link_is_placed_as_at_its_stamp_or_carried_if_locked(ros, start):
    arm, scene = start()
    then = ros.node.get_clock().now().to_msg()
    arm.outlast(0.05)
    arm.send(away := shifted(arm.pose(HOME), 0, 0.2, 0))
    arm.arrives(away)
    locked = cube((0, 0, 0.1), "tool", then, 2, frame_locked=True)
    send(arm, cube((0, 0, 0.3), "tool", then), cube((0, 0, 0.4), "tool", number=1), locked)
    np.testing.assert_allclose(centre(ros, scene), [0.307, 0, 0.29], atol=2e-3)
    np.testing.assert_allclose(centre(ros, scene, "cell/1"), [0.307, 0.2, 0.19], atol=2e-3)

    locked.pose.position.z = 0.15
    send(arm, locked)
    ros.wait(lambda: centre(ros, scene, "cell/2") == pytest.approx([0, 0, 0.15], abs=1e-6))
    arm.send(shifted(away, 0, 0, -0.3))
    message = arm.until(IKStatus.BLOCKED).message
    assert "'cell/1'" in message and "'cell/2'" in message

    send(arm, Marker(action=Marker.DELETEALL))
    ros.wait(lambda: not scene.obstacles)
    long_ago = Time(seconds=then.sec - 60).to_msg()
    send(arm, cube((3, 0, 0), "link0", long_ago), cube((0, 0, 0.3), "tool", long_ago, 1))
    arm.until(IKStatus.REJECTED, words="'cell/1' was refused: it is not known where frame 'tool'")
    assert list(scene.obstacles) == ["cell/0"]


@pytest.mark.parametrize("is_locked_first", [False, True])
def test_a_grasp_outlasts_a_marker_that_is_locked_to_the_same_link(ros, start, is_locked_first):
    arm, scene = start()
    send(arm, cube((0, 0, 0.3), "link7", frame_locked=is_locked_first))
    centre(ros, scene)
    assert ros.call(Attach, "/attach", Attach.Request(name="cell/0", link="link7")).success
    held, elsewhere = centre(ros, scene), cube((0, 0, 0.4), "link7", frame_locked=True)
    send(arm, elsewhere, elsewhere, Marker(action=Marker.DELETEALL), cube((3, 0, 0), number=1))
    centre(ros, scene, "cell/1")
    assert scene.obstacles["cell/0"].pose[4:] == pytest.approx(held)


def test_a_pair_keeps_the_margin_that_it_is_given(ros, start):
    arm, scene = start()
    send(arm, cube((0.307, 0, 0.42)))
    centre(ros, scene)
    arm.send(shifted(arm.pose(HOME), 0, 0, -0.2))
    for fields, gap in [({"margin": 0.005}, 0.005), ({"margin": 0.05}, 0.05), ({}, 0.02)]:
        request = AllowContact.Request(a="link7", b="cell/0", allow=bool(fields), **fields)
        assert ros.call(AllowContact, "/allow_contact", request).success
        ros.wait(lambda gap=gap: abs(arm.pose()[6] - 0.44 - gap) < 0.2 * gap)
        arm.until(IKStatus.BLOCKED)
        assert arm.pose()[6] - 0.44 == pytest.approx(gap, rel=0.2)
    for margin, words in [(-1.0, "margin must be"), (5.0, "5 mm is 0.005")]:
        request = AllowContact.Request(a="link7", b="cell/0", margin=margin)
        assert words in ros.call(AllowContact, "/allow_contact", request).message


def test_by_default_a_camera_is_awaited_one_cloud_lasts_and_a_dead_stream_stops(ros, start):
    arm, _ = start()
    camera = ros.publisher(PointCloud2, "/ik/points")
    arm.until(IKStatus.WAITING, words="cloud")
    wall = np.linspace([800.0, -500.0, 300.0], [800.0, 500.0, 300.0], 200)
    camera.publish(points_to_msg(wall, Header(frame_id="world")))
    arm.until(IKStatus.REJECTED, words="lengths are in metres")
    camera.publish(points_to_msg([*wall, *wall / 1000], Header(frame_id="world")))
    arm.until(IKStatus.REACHED)
    arm.outlast(1.2)  # Longer than any stream's least time-out.
    arm.reach(HOME + 0.05)
    sent = []
    stream = ros.node.create_timer(0.05, lambda: sent.append(camera.publish(FAR_CLOUD)))
    ros.wait(lambda: len(sent) >= 10)
    arm.reach(HOME)
    stream.cancel()
    arm.until(IKStatus.STALE, words="cloud")


def test_a_node_that_checks_nothing_stops_for_an_obstacle_until_that_is_gone(ros, start):
    arm, _ = start(UNCHECKED)
    camera = ros.publisher(PointCloud2, "/ik/points")
    for give, take_back in [
        (lambda: send(arm, cube((3, 0, 0))), lambda: send(arm, Marker(action=Marker.DELETEALL))),
        (lambda: camera.publish(FAR_CLOUD), lambda: camera.publish(PointCloud2())),
    ]:
        give()
        arm.until(IKStatus.REJECTED, words="avoid_collisions")
        before = arm.qpos()
        arm.send(target := shifted(arm.pose(), 0.03, 0, 0))
        arm.outlast(0.5)
        np.testing.assert_allclose(arm.qpos(), before, atol=1e-4)
        take_back()
        arm.arrives(target)


def test_an_empty_result_of_a_move_is_no_success():
    assert Move.Result().code == Move.Result.UNKNOWN != Move.Result.SUCCEEDED


def test_obstacles_follow_tf_as_rviz_draws_them(ros, start):
    tf2_ros = pytest.importorskip("tf2_ros", reason="needs tf2_ros")
    arm, scene = start()

    def transform(parent, child, x):
        made = tf2_ros.TransformStamped(child_frame_id=child)
        made.header = Header(frame_id=parent, stamp=ros.node.get_clock().now().to_msg())
        made.transform.translation.x = x
        return made

    fixed = tf2_ros.StaticTransformBroadcaster(ros.node)
    fixed.sendTransform(transform("link7", "lens", 0.2))
    moving, x = tf2_ros.TransformBroadcaster(ros.node), {"link0": 0.0, "cart": 2.0}
    ros.node.create_timer(
        0.02, lambda: moving.sendTransform([transform("world", *each) for each in x.items()])
    )
    send(arm, cube((0, 0, 0), "cart", frame_locked=True))
    ros.wait(lambda: centre(ros, scene)[0] == 2.0)
    then = ros.node.get_clock().now().to_msg()
    moving.sendTransform(transform("world", "cart", 2.0))  # So that it was still there after that.
    x["cart"] = 3.0
    ros.wait(lambda: centre(ros, scene)[0] == pytest.approx(3.0))
    send(
        arm,
        cube((0, 0, 0), "cart", then, 1),
        cube((4, 0, 0), number=2),
        cube((5, 0, 0), "link0", number=3),
        cube((6, 0, 0), "link0", number=4, frame_locked=True),
        cube((0, 0, 0), "lens", number=5, frame_locked=True),
    )
    assert centre(ros, scene, "cell/5") == pytest.approx([0.2, 0, 0], abs=1e-6)
    assert scene.obstacles["cell/5"].link == "link7"
    x["link0"] = 0.5
    expected = pytest.approx([2.5, 1.5, 3.5, 4.5, 6.0])
    ros.wait(lambda: [centre(ros, scene, f"cell/{i}")[0] for i in range(5)] == expected)

    # A frame that stands still in the world needs no past of the base.
    fixed.sendTransform(transform("world", "table", 7.0))
    long_ago = Time(seconds=then.sec - 60).to_msg()
    send(arm, cube((0, 0, 0), "table", long_ago, 6))
    assert centre(ros, scene, "cell/6")[0] == pytest.approx(6.5)
    send(arm, cube((0, 0, 0), "cart", long_ago, 7))
    arm.until(IKStatus.REJECTED, words="not known where frame 'cart'")


def test_what_overtakes_its_transform_is_placed_by_that(ros, start, monkeypatch):
    tf2_ros = pytest.importorskip("tf2_ros", reason="needs tf2_ros")
    monkeypatch.setattr(obstacle_frames, "_TF_DELAY", 60.0)  # for a busy machine
    monkeypatch.setattr(camera_feed, "_PATIENCE", 60.0)
    arm, scene = start()
    tracker, camera = (
        tf2_ros.TransformBroadcaster(ros.node),
        ros.publisher(PointCloud2, "/ik/points"),
    )

    def sighting(x):
        seen = tf2_ros.TransformStamped(child_frame_id="cart")
        seen.header = Header(frame_id="world", stamp=ros.node.get_clock().now().to_msg())
        seen.transform.translation.x = x
        return seen

    first = sighting(3.0)
    repeat = ros.node.create_timer(0.02, lambda: tracker.sendTransform(first))
    send(arm, cube((0, 0, 0), "cart"))
    assert centre(ros, scene)[0] == 3.0
    repeat.cancel()

    second = sighting(0.307)
    header = Header(frame_id="cart", stamp=second.header.stamp)
    camera.publish(points_to_msg([[0.0, 0.2, 0.59]], header))
    send(arm, cube((0, 2, 0), "cart", header.stamp, 1))
    assert centre(ros, scene, "cell/1")[0] == 3.0
    arm.outlast(0.3)
    tracker.sendTransform(second)
    ros.wait(lambda: centre(ros, scene, "cell/1")[0] == pytest.approx(0.307))
    arm.send(shifted(arm.pose(HOME), 0, 0.2, 0))
    arm.until(IKStatus.BLOCKED, words="~/map")
